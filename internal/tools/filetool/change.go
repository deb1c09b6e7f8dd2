package filetool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/tool"
)

const (
	maxEditableSize = 32 << 20
	maxDiffSize     = 256 << 10
)

// fileChange is the planned modification of one file. It is computed completely before any write.
type fileChange struct {
	file    targetPath
	info    fs.FileInfo // nil if the file does not exist
	version fileutil.Fingerprint
	data    []byte
	doc     *document

	newText    string // the new text, with its line endings
	newData    []byte
	isDeletion bool
	moveTo     *targetPath
	// contentKnown reports whether the model will know the complete content after the change.
	contentKnown bool
}

// changePlan computes a tool call's changes and the summary for the model, without writing.
type changePlan func() (changes []*fileChange, summary string, err error)

// beginChange reads the current content of t, which need not exist.
func (f *Files) beginChange(t targetPath) (*fileChange, error) {
	c := &fileChange{file: t, doc: &document{}}
	file, info, err := t.open(os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		c.contentKnown = true
		return c, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory; pass a file path", t.name)
	}
	if info.Size() > maxEditableSize {
		return nil, fmt.Errorf("%s exceeds the limit of %d MiB; modify it with Bash", t.name, maxEditableSize>>20)
	}
	c.version = fileutil.Fstat(file)
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(file, maxEditableSize))
	if err == nil {
		c.doc, err = newDocument(data.Bytes())
	}
	if err != nil {
		return nil, t.wrapError(err)
	}
	c.info = info
	c.data = data.Bytes()
	c.contentKnown = f.tracker.checkFullyRead(t, c.version) == nil
	return c, nil
}

// beginEdit is like beginChange, but t must be an existing text file.
func (f *Files) beginEdit(t targetPath) (*fileChange, error) {
	c, err := f.beginChange(t)
	switch {
	case err != nil:
		return nil, err
	case c.info == nil:
		return nil, notFoundError{t}
	case textfile.IsBinary(c.data):
		return nil, fmt.Errorf("%s is a binary file; modify it with Bash", t.name)
	}
	return c, nil
}

type notFoundError struct{ targetPath }

func (e notFoundError) Error() string { return e.name + " does not exist" }

// checkText returns an error unless the file's encoding can represent texts from the model.
func (c *fileChange) checkText(texts ...string) error {
	if err := c.doc.encoding.CheckText(texts...); err != nil {
		return c.file.wrapError(err)
	}
	return nil
}

// setText stores text as the new content, in the file's encoding.
func (c *fileChange) setText(text string) (err error) {
	c.newText = text
	c.newData, err = c.doc.encoding.Encode(text)
	if err != nil {
		return c.file.wrapError(err)
	}
	return nil
}

func (p changePlan) previewDiff() string {
	changes, _, err := p()
	if err != nil {
		return ""
	}
	return formatDiff(changes, math.MaxInt)
}

// executePlan revalidates targets, then applies either all of p's changes or none.
func (f *Files) executePlan(ctx context.Context, call *tool.Call, p changePlan, targets ...*targetPath) (tool.Result, error) {
	for _, t := range targets {
		if err := t.revalidatePath(ctx, call); err != nil {
			return tool.Result{}, err
		}
	}
	changes, summary, err := f.commitPlan(p)
	if notFoundErr, ok := errors.AsType[notFoundError](err); ok {
		err = f.suggestSimilarPath(ctx, call, notFoundErr.targetPath, fs.ErrNotExist)
	}
	if err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: summary, Diff: formatDiff(changes, maxDiffSize)}, nil
}

func (f *Files) commitPlan(p changePlan) (changes []*fileChange, summary string, err error) {
	editMutex.Lock()
	defer editMutex.Unlock()
	changes, summary, err = p()
	if err == nil {
		err = f.validateChanges(changes)
	}
	if err == nil {
		err = commitChanges(changes)
	}
	if err != nil {
		return nil, "", err
	}
	for _, c := range changes {
		path := c.getDestination().resolvedPath
		if version := fileutil.Lstat(path); version.Exists() && c.contentKnown {
			f.tracker.recordRead(path, version, 1, throughEOF)
		}
	}
	return changes, summary, nil
}

func (f *Files) validateChanges(changes []*fileChange) error {
	for _, c := range changes {
		if f.ValidateChange == nil || c.isDeletion {
			continue
		}
		var oldContent []byte
		if c.info != nil {
			oldContent = []byte(c.doc.originalText)
		}
		if err := f.ValidateChange(oldContent, []byte(c.newText)); err != nil {
			return fmt.Errorf("%s: %w", c.file.name, err)
		}
	}
	return nil
}

func (c *fileChange) getDestination() *targetPath {
	if c.moveTo != nil {
		return c.moveTo
	}
	return &c.file
}

func (c *fileChange) formatSummary() string {
	switch {
	case c.isDeletion:
		return "Deleted " + c.file.name + "."
	case c.moveTo != nil:
		return "Moved " + c.file.name + " to " + c.moveTo.name + "."
	case c.info == nil:
		return "Created " + c.file.name + "."
	}
	return "Updated " + c.file.name + "."
}

// formatDiff returns the unified diff of changes, for display to the user. The diff library bounds
// its running time by returning a non-minimal diff after a fixed number of differences.
func formatDiff(changes []*fileChange, maxBytesPerFile int) string {
	var out strings.Builder
	for _, c := range changes {
		oldPath := formatDiffPath("a", c.file.name)
		newPath := formatDiffPath("b", c.getDestination().name)
		if c.info == nil {
			oldPath = "/dev/null"
		} else if c.isDeletion {
			newPath = "/dev/null"
		}
		if textfile.IsBinary(c.data) {
			fmt.Fprintf(&out, "Binary files %s and %s differ\n", oldPath, newPath)
			continue
		}
		text := udiff.Unified(oldPath, newPath, c.doc.text, normalizeToLF(c.newText))
		if text == "" && c.moveTo != nil {
			text = fmt.Sprintf("--- %s\n+++ %s\n", oldPath, newPath)
		}
		if len(text) > maxBytesPerFile {
			text = truncateUTF8(text, maxBytesPerFile) + fmt.Sprintf("…\n[truncated: this diff has %d bytes]\n", len(text))
		}
		out.WriteString(textfile.ReplaceInvalid(text))
	}
	return out.String()
}

func formatDiffPath(prefix, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return prefix + "/" + name
}
