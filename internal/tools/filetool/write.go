package filetool

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

//go:embed write.md
var writeDescription string

type writeArgs struct {
	FilePath string `json:"file_path"`
	Content  string `json:"content"`
	file     targetPath
}

// Write returns the Write tool.
func (f *Files) Write() tool.Tool {
	return tool.New(tool.Def[*writeArgs]{
		Name:        tools.Write,
		Description: writeDescription,
		Schema: `{"type":"object","properties":{"file_path":{"type":"string"},"content":{"type":"string"}},` +
			`"required":["file_path","content"]}`,
		Needs: func(in *writeArgs) ([]tool.Access, error) {
			if strings.HasSuffix(in.FilePath, "/") {
				return nil, fmt.Errorf("%s is a directory path; write a file in it to create the directory", in.FilePath)
			}
			return f.declareAccess(&in.file, tool.Write, in.FilePath)
		},
		Preview: func(in *writeArgs) string { return f.planWrite(&in.file, in.Content).previewDiff() },
		Run: func(ctx context.Context, call *tool.Call, in *writeArgs) (tool.Result, error) {
			return f.executePlan(ctx, call, f.planWrite(&in.file, in.Content), &in.file)
		},
	})
}

func (f *Files) planWrite(t *targetPath, content string) changePlan {
	return func() ([]*fileChange, string, error) {
		c, err := f.beginChange(*t)
		if err != nil {
			return nil, "", err
		}
		if err := c.replaceAllText(content); err != nil {
			return nil, "", err
		}
		if c.info != nil && c.newText == c.doc.originalText {
			return nil, t.name + " already has this content.", nil
		}
		if err := f.tracker.checkFullyRead(*t, c.version); err != nil {
			return nil, "", err
		}
		return []*fileChange{c}, c.formatSummary(), nil
	}
}

// replaceAllText replaces the file's text with content. Content that contains CRLF is written
// unchanged; other content is converted to the file's line endings.
func (c *fileChange) replaceAllText(content string) error {
	if textfile.HasBOM(c.data) {
		content = textfile.TrimBOM(content)
	}
	if textfile.IsBinary(c.data) {
		c.doc.encoding = textfile.UTF8
		return c.setText(content)
	}
	if err := c.checkText(content); err != nil {
		return err
	}
	if !strings.Contains(content, "\r\n") {
		content = c.doc.applyEdits([]udiff.Edit{{End: len(c.doc.text), New: content}})
	}
	return c.setText(content)
}
