package search

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/errand/errand/internal/base/textfile"
)

const (
	chunkSize    = 64 << 10
	maxChunkSize = 32 << 20
)

// Errors for a file that was not searched completely.
var (
	ErrBinary   = errors.New("binary")
	errLongLine = errors.New("a line exceeds the limit of 32 MiB")
	errLongFile = errors.New("exceeds the 32 MiB multiline limit")
)

// chunker splits files into chunks of complete lines, using one reusable buffer.
type chunker struct{ buf []byte }

// forEachChunk calls visitChunk with each chunk of file, decoded by its BOM if it has one, until visitChunk
// returns false. If singleChunk is set, the file is passed as one chunk.
func (c *chunker) forEachChunk(file io.Reader, singleChunk bool, visitChunk func(text []byte, isLastChunk bool) bool) error {
	if c.buf == nil {
		c.buf = make([]byte, chunkSize)
	}
	filledBytes, isLastChunk, err := fillBuffer(file, c.buf[:chunkSize])
	head := c.buf[:filledBytes]
	if textfile.IsBinary(head) {
		return ErrBinary
	}
	if textfile.HasBOM(head) {
		file = textfile.NewReader(io.MultiReader(bytes.NewReader(slices.Clone(head)), file))
		filledBytes, isLastChunk, err = fillBuffer(file, c.buf[:chunkSize])
	}
	for err == nil {
		end := filledBytes
		if !isLastChunk && singleChunk {
			end = 0
		} else if !isLastChunk {
			end = bytes.LastIndexByte(c.buf[:filledBytes], '\n') + 1
		}
		if end > 0 && !visitChunk(c.buf[:end], isLastChunk) || isLastChunk {
			return nil
		}
		carriedSize := copy(c.buf, c.buf[end:filledBytes])
		if carriedSize >= maxChunkSize && singleChunk {
			return errLongFile
		} else if carriedSize >= maxChunkSize {
			return errLongLine
		}
		// Doubling gives linear time for long lines; otherwise small reads stay in the CPU cache.
		size := min(max(chunkSize, 2*carriedSize), maxChunkSize)
		c.buf = slices.Grow(c.buf[:carriedSize], size-carriedSize)[:size]
		filledBytes, isLastChunk, err = fillBuffer(file, c.buf[carriedSize:])
		filledBytes += carriedSize
	}
	return err
}

func fillBuffer(file io.Reader, buf []byte) (n int, isLastChunk bool, err error) {
	n, err = io.ReadFull(file, buf)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return n, true, nil
	}
	return n, false, err
}

// normalizeToLF converts CRLF to LF in place, so that $ matches with either line ending.
func normalizeToLF(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	out := text[:0]
	for line := range bytes.Lines(text) {
		if body, ok := bytes.CutSuffix(line, []byte("\r\n")); ok {
			out = append(append(out, body...), '\n')
		} else {
			out = append(out, line...)
		}
	}
	return out
}
