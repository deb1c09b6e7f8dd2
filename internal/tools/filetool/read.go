package filetool

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/prompt/attachment"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

//go:embed read.md
var readDescription string

const (
	defaultLineLimit   = 2000
	maxLineSize        = 2000    // maximum bytes shown per line, unless limit is 1
	maxScannedLineSize = 1 << 20 // maximum bytes scanned for the end of a line
)

type readArgs struct {
	FilePath string `json:"file_path"`
	Offset   int    `json:"offset"`
	Limit    int    `json:"limit"`
	file     targetPath
}

// Read returns the Read tool.
func (f *Files) Read() tool.Tool {
	return tool.New(tool.Def[*readArgs]{
		Name:        tools.Read,
		Description: readDescription,
		Schema: `{"type":"object","properties":{"file_path":{"type":"string"},` +
			`"offset":{"type":"integer"},"limit":{"type":"integer"}},"required":["file_path"]}`,
		Concurrent: true,
		Needs:      func(in *readArgs) ([]tool.Access, error) { return f.declareAccess(&in.file, tool.Read, in.FilePath) },
		Run:        f.runRead,
	})
}

func (f *Files) runRead(ctx context.Context, call *tool.Call, in *readArgs) (tool.Result, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return tool.Result{}, fmt.Errorf("offset and limit must be >= 0, got %d and %d; the first line is 1", in.Offset, in.Limit)
	}
	firstLine := max(in.Offset, 1)
	limit := cmp.Or(in.Limit, defaultLineLimit)
	if err := in.file.revalidatePath(ctx, call); err != nil {
		return tool.Result{}, err
	}
	file, info, err := in.file.open(os.O_RDONLY)
	if err != nil {
		return tool.Result{}, f.suggestSimilarPath(ctx, call, in.file, err)
	}
	defer file.Close()
	// Some kernel files are regular files but block on read, so close the file on cancellation.
	defer context.AfterFunc(ctx, func() { file.Close() })()
	if info.IsDir() {
		return listDir(call, in.file, file, firstLine, limit)
	}

	version := fileutil.Fstat(file)
	r := bufio.NewReaderSize(file, int(min(max(info.Size()+1, textfile.SniffSize), maxOutput)))
	media, err := attachment.Read(r, in.file.name)
	if err != nil {
		return tool.Result{}, err
	}
	head, _ := r.Peek(textfile.SniffSize)
	if media != nil || textfile.IsBinary(head) {
		f.tracker.recordRead(in.file.resolvedPath, version, 1, throughEOF)
		if media == nil {
			return tool.Result{}, fmt.Errorf("%s is a binary file of %d bytes; inspect it with Bash", in.file.name, info.Size())
		}
		return tool.Result{Text: in.file.name + " is attached.", Media: []llm.Media{*media}}, nil
	}
	if textfile.HasBOM(head) {
		r = bufio.NewReader(textfile.NewReader(r))
	}
	text, lastComplete, err := readLines(ctx, r, firstLine, limit, info.Size())
	if err != nil {
		return tool.Result{}, in.file.wrapError(err)
	}
	f.tracker.recordRead(in.file.resolvedPath, version, firstLine, lastComplete)
	return tool.Result{Text: text}, nil
}

// readLines returns at most limit numbered lines, starting at firstLine. lastComplete is the last
// line before any omitted text, or throughEOF if nothing was omitted.
func readLines(ctx context.Context, r *bufio.Reader, firstLine, limit int, size int64) (text string, lastComplete int, err error) {
	lastLine, err := skipLines(ctx, r, firstLine-1)
	if err != nil {
		return "", 0, err
	}
	if isAtEOF(r) && lastLine == 0 {
		return "[empty file]", throughEOF, nil
	} else if isAtEOF(r) {
		return "", 0, fmt.Errorf("offset %d is past the end; the file has %s", firstLine, formatCount(lastLine, "line"))
	}
	maxBytes := maxLineSize
	if limit == 1 {
		maxBytes = maxOutput
	}
	out := make([]byte, 0, min(size*5/4, maxOutput))
	var line []byte
	lastComplete = throughEOF
	for length := 0; !isAtEOF(r); out = append(out, '\n') {
		if lastLine-firstLine+1 == limit || len(out) >= maxOutput || length > maxScannedLineSize {
			return fmt.Sprintf("%s[the file (%d bytes) goes on; Read from offset %d]", textfile.ReplaceInvalid(string(out)), size, lastLine+1), min(lastComplete, lastLine), nil
		}
		line, length, err = readLine(r, line[:0], maxBytes+1)
		if err != nil {
			return "", 0, err
		}
		lastLine++
		out = append(strconv.AppendInt(out, int64(lastLine), 10), '\t')
		if length <= maxBytes {
			out = append(out, line...)
			continue
		}
		lastComplete = min(lastComplete, lastLine-1)
		out = append(out, truncateUTF8(string(line), maxBytes)...)
		switch {
		case length > maxScannedLineSize:
			out = append(out, "… [cut: the line is over 1 MiB; search it with Grep]"...)
		case limit == 1:
			out = fmt.Appendf(out, "… [cut: the line has %d bytes; search it with Grep]", length)
		default:
			out = fmt.Appendf(out, "… [cut: the line has %d bytes; limit 1 shows more]", length)
		}
	}
	return textfile.ReplaceInvalid(string(out[:len(out)-1])), lastComplete, nil
}

// isAtEOF returns false on a read error, which the next read reports.
func isAtEOF(r *bufio.Reader) bool {
	_, err := r.Peek(1)
	return errors.Is(err, io.EOF)
}

func skipLines(ctx context.Context, r *bufio.Reader, count int) (skippedCount int, err error) {
	for skippedCount < count && !isAtEOF(r) {
		_, err = r.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) || isAtEOF(r) {
			skippedCount++
		} else {
			err = nil
		}
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, err
		}
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
	return skippedCount, nil
}

// readLine appends at most maxBytes bytes of the next line to buf, and returns the line's length,
// measured up to maxScannedLineSize. Both exclude the line ending.
func readLine(r *bufio.Reader, buf []byte, maxBytes int) (line []byte, length int, err error) {
	for hasMore := true; hasMore && length <= maxScannedLineSize; {
		var part []byte
		part, hasMore, err = r.ReadLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		length += len(part)
		buf = append(buf, part[:min(len(part), maxBytes-len(buf))]...)
	}
	return buf, length, nil
}

func listDir(call *tool.Call, t targetPath, dir *os.File, firstLine, limit int) (tool.Result, error) {
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return tool.Result{}, t.wrapError(err)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	page := resultPage{skipCount: firstLine - 1, limit: min(limit, 500), firstOffset: 1}
	for _, entry := range entries {
		name := entry.Name()
		if call.Hidden(filepath.Join(t.path, name)) || call.Hidden(filepath.Join(t.resolvedPath, name)) {
			continue
		}
		if entry.IsDir() {
			name += "/"
		}
		if !page.addResult("", name) {
			break
		}
	}
	return tool.Result{Text: page.formatText("[empty directory]")}, nil
}
