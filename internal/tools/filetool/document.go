package filetool

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/base/textfile"
)

// document is a file's text as the model receives it, with the line endings and encoding needed to
// restore the original bytes.
type document struct {
	text         string // with LF line endings
	originalText string // with the file's line endings
	crlfOffsets  []int  // offsets in text of the newlines that were CRLF
	encoding     textfile.Encoding
}

func newDocument(data []byte) (*document, error) {
	originalText, encoding, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	d := &document{text: normalizeToLF(originalText), originalText: originalText, encoding: encoding}
	for offset := 0; ; offset += 2 {
		n := strings.Index(originalText[offset:], "\r\n")
		if n < 0 {
			return d, nil
		}
		offset += n
		d.crlfOffsets = append(d.crlfOffsets, offset-len(d.crlfOffsets))
	}
}

func normalizeToLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// applyEdits returns d.original with edits applied. The edits must be sorted, non-overlapping and
// relative to d.text. Unchanged lines keep their endings; inserted lines use the ending of the
// line at the insertion point.
func (d *document) applyEdits(edits []udiff.Edit) string {
	hasMixedEndings := len(d.crlfOffsets) > 0 && len(d.crlfOffsets) < strings.Count(d.text, "\n")
	var out strings.Builder
	out.Grow(len(d.originalText))
	copiedOffset := 0
	lineEnd := -1
	crlf := false
	for _, edit := range edits {
		parts := []udiff.Edit{{End: edit.End - edit.Start, New: edit.New}}
		if hasMixedEndings {
			parts = udiff.Lines(d.text[edit.Start:edit.End], edit.New)
		}
		for _, part := range parts {
			start := edit.Start + part.Start
			if start > lineEnd {
				lineEnd, crlf = d.findLineEnding(start)
			}
			if crlf {
				part.New = strings.ReplaceAll(part.New, "\n", "\r\n")
			}
			out.WriteString(d.originalText[copiedOffset:d.toOriginalOffset(start)])
			out.WriteString(part.New)
			copiedOffset = d.toOriginalOffset(edit.Start + part.End)
		}
	}
	out.WriteString(d.originalText[copiedOffset:])
	return out.String()
}

// findLineEnding returns the end offset of the line that contains offset, and whether it ends in
// CRLF. An unterminated last line uses the previous line's ending.
func (d *document) findLineEnding(offset int) (end int, crlf bool) {
	n := strings.IndexByte(d.text[offset:], '\n')
	if n < 0 {
		_, crlf = slices.BinarySearch(d.crlfOffsets, strings.LastIndexByte(d.text, '\n'))
		return len(d.text), crlf
	}
	_, crlf = slices.BinarySearch(d.crlfOffsets, offset+n)
	return offset + n, crlf
}

func (d *document) toOriginalOffset(offset int) int {
	crCount, _ := slices.BinarySearch(d.crlfOffsets, offset)
	return offset + crCount
}

func getLineNumber(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
