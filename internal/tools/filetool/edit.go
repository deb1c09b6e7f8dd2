package filetool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

//go:embed edit.md
var editDescription string

type editArgs struct {
	FilePath   string `json:"file_path"`
	Old        string `json:"old_string"`
	New        string `json:"new_string"`
	ReplaceAll bool   `json:"replace_all"`
	file       targetPath
}

// Edit returns the Edit tool.
func (f *Files) Edit() tool.Tool {
	return tool.New(tool.Def[*editArgs]{
		Name:        tools.Edit,
		Description: editDescription,
		Schema: `{"type":"object","properties":{"file_path":{"type":"string"},"old_string":{"type":"string"},` +
			`"new_string":{"type":"string"},"replace_all":{"type":"boolean"}},"required":["file_path","old_string","new_string"]}`,
		Needs:   func(in *editArgs) ([]tool.Access, error) { return f.declareAccess(&in.file, tool.Write, in.FilePath) },
		Preview: func(in *editArgs) string { return f.planEdit(in).previewDiff() },
		Run: func(ctx context.Context, call *tool.Call, in *editArgs) (tool.Result, error) {
			return f.executePlan(ctx, call, f.planEdit(in), &in.file)
		},
	})
}

func (f *Files) planEdit(in *editArgs) changePlan {
	return func() ([]*fileChange, string, error) {
		if in.Old == "" {
			if c, err := f.beginChange(in.file); err == nil && c.doc.text != "" {
				return nil, "", errors.New("old_string is empty; to insert text, include an adjacent line in old_string and new_string")
			}
			return f.planWrite(&in.file, in.New)()
		}
		c, err := f.beginEdit(in.file)
		if err != nil {
			return nil, "", err
		}
		if err := c.checkText(in.New, in.Old); err != nil {
			return nil, "", err
		}
		edits, note, err := findEdits(c.doc.text, normalizeToLF(in.Old), normalizeToLF(in.New), in.ReplaceAll)
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", in.file.name, err)
		}
		text := c.doc.applyEdits(edits)
		if text == c.doc.originalText {
			return nil, "", errors.New("this edit is a no-op; new_string must differ from the matched text (line endings are preserved)")
		}
		location := "at line " + strconv.Itoa(getLineNumber(c.doc.text, edits[0].Start))
		if len(edits) > 1 {
			location = "in " + formatCount(len(edits), "place")
		}
		return []*fileChange{c}, fmt.Sprintf("Edited %s %s%s.", in.file.name, location, note), c.setText(text)
	}
}

func findEdits(text, oldText, replacement string, replaceAll bool) (edits []udiff.Edit, note string, err error) {
	count := strings.Count(text, oldText)
	if count == 0 {
		edit, err := fuzzyFindEdit(text, oldText, replacement)
		return []udiff.Edit{edit}, ", where the whitespace differed from old_string", err
	}
	if !replaceAll {
		if matches := findOccurrences(text, oldText, maxListedLines+1); len(matches) > 1 {
			return nil, "", fmt.Errorf("old_string occurs more than once (lines %s); add context lines, or set replace_all",
				formatLineNumbers(text, matches))
		}
	}
	const maxReplacements = 100_000
	if count > maxReplacements || count*(len(replacement)-len(oldText)) > maxEditableSize {
		return nil, "", fmt.Errorf("replacing %d occurrences exceeds the limit of %d replacements or %d MiB of added text; use Bash",
			count, maxReplacements, maxEditableSize>>20)
	}
	for offset := 0; len(edits) < count; offset += len(oldText) {
		offset += strings.Index(text[offset:], oldText)
		edits = append(edits, udiff.Edit{Start: offset, End: offset + len(oldText), New: replacement})
	}
	return edits, "", nil
}

const maxListedLines = 6

// findOccurrences returns at most limit offsets of substring in text, including overlapping ones.
func findOccurrences(text, substring string, limit int) (offsets []int) {
	for offset := 0; len(offsets) < limit; offset++ {
		n := strings.Index(text[offset:], substring)
		if n < 0 {
			break
		}
		offset += n
		offsets = append(offsets, offset)
	}
	return offsets
}

func formatLineNumbers(text string, offsets []int) string {
	var numbers []string
	for _, offset := range offsets {
		numbers = append(numbers, strconv.Itoa(getLineNumber(text, offset)))
	}
	if len(numbers) > maxListedLines {
		numbers[maxListedLines] = "…"
	}
	return strings.Join(numbers, ", ")
}

// fuzzyFindEdit returns the edit for the unique range of whole lines in text that differs from oldText
// only in whitespace.
func fuzzyFindEdit(text, oldText, replacement string) (udiff.Edit, error) {
	// Leading newlines common to both strings are not part of the change.
	for strings.HasPrefix(oldText, "\n") && strings.HasPrefix(replacement, "\n") {
		oldText = oldText[1:]
		replacement = replacement[1:]
	}
	file := indexLines(text)
	oldLines := splitLines(oldText)
	var matches []int
	if strings.TrimSpace(oldText) != "" {
		matches = file.getNormalized().findLines(collapseWhitespace(oldLines), 0, maxListedLines+1)
	}
	if len(matches) > 1 {
		for i, line := range matches {
			matches[i] = file.lineOffsets[line]
		}
		return udiff.Edit{}, fmt.Errorf("old_string is not in the file, and multiple matches differ only in whitespace (lines %s); "+
			"copy one exactly, with context lines", formatLineNumbers(text, matches))
	}
	if len(matches) == 1 {
		firstLine := matches[0]
		end := matches[0] + len(oldLines)
		if lines, ok := reindentLines(file.lines[firstLine:end], oldLines, splitLines(replacement)); ok {
			edit := file.replaceLines(firstLine, end, lines)
			switch oldHasNewline, newHasNewline := strings.HasSuffix(oldText, "\n"), strings.HasSuffix(replacement, "\n"); {
			case newHasNewline && !oldHasNewline:
				edit.New += "\n"
			case replacement == "" && !oldHasNewline && text[edit.End-1] == '\n':
				edit.End--
			}
			return edit, nil
		}
	}
	return udiff.Edit{}, fmt.Errorf("old_string is not in the file; %s", file.describeClosestMatch(oldLines))
}
