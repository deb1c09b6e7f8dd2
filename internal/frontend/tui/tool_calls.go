package tui

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/tidwall/gjson"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/tools"
)

const (
	maxResultRows = 4
	// maxDiffRows limits the diff shown for a completed edit. The diff in a permission prompt is not
	// limited.
	maxDiffRows = 80
)

// formatToolCall formats a tool call as one line, with paths relative to dir.
func formatToolCall(dir, name string, input json.RawMessage) string {
	return sanitizeText(strings.Replace(output.FormatToolCall(name, input), name+" "+dir+string(filepath.Separator), name+" ", 1))
}

func (l renderOptions) renderCallRow(s sgrStyle, description string) string {
	name, subject, _ := strings.Cut(description, " ")
	return l.truncateRow(l.applyStyle(s, "● ") + l.applyStyle(styleBold, name) + " " + subject)
}

// renderToolResult renders a summary of result: the last lines for Bash, and the first lines for other
// tools.
func (l renderOptions) renderToolResult(result errand.ToolResult) []string {
	text := strings.TrimRight(result.Text, " \r\n")
	lineCount := strings.Count(text, "\n") + 1
	switch {
	case result.Denial != nil:
		return l.wrapWords("  └ ", styleYellow, sanitizeText(result.Denial.Message))
	case result.Diff != "":
		return l.limitRows(l.renderDiff(result.Diff), maxDiffRows)
	case lineCount > 1 && !result.Failed && tools.Lookup(result.Name).ReadOnly:
		return []string{l.applyStyle(styleDim, fmt.Sprintf("  └ %d lines", lineCount))}
	}
	lines := strings.Split(text, "\n")
	omittedNote := fmt.Sprintf("… %d more lines", lineCount-maxResultRows)
	switch {
	case lineCount <= maxResultRows+1:
	case result.Name == tools.Bash:
		lines = append([]string{omittedNote}, lines[lineCount-maxResultRows:]...)
	default:
		lines = append(lines[:maxResultRows], omittedNote)
	}
	for i, line := range lines {
		prefix := "  │ "
		if i == len(lines)-1 {
			prefix = "  └ "
		}
		lines[i] = l.truncateRow(l.applyStyle(styleDim, prefix+sanitizeText(ansi.Strip(strings.TrimSuffix(line, "\r")))))
	}
	return lines
}

// renderDiff colorizes a unified diff. If the --- and +++ headers name the same file, they are shown
// as one line.
func (l renderOptions) renderDiff(diff string) (rows []string) {
	lines := strings.Split(strings.TrimSuffix(sanitizeText(diff), "\n"), "\n")
	gutter := l.applyStyle(styleDim, "  │ ")
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		s := styleNormal
		switch {
		case i == 0 && len(lines) > 1 && strings.HasPrefix(line, "--- ") && isSameFile(line, lines[1]):
			line = strings.TrimPrefix(line[len("--- "):], "a/")
			s = styleBold
			i++
		case strings.HasPrefix(line, "+"):
			s = styleGreen
		case strings.HasPrefix(line, "-"):
			s = styleRed
		case strings.HasPrefix(line, "@@"):
			s = styleDim
		}
		rows = append(rows, l.wrapVerbatim(gutter, s, line)...)
	}
	return rows
}

func isSameFile(from, to string) bool {
	return strings.TrimPrefix(strings.TrimPrefix(from, "--- "), "a/") == strings.TrimPrefix(strings.TrimPrefix(to, "+++ "), "b/")
}

// renderProposedCall renders the diff of the call in q. If the diff is absent or truncated, it also
// renders every argument.
func (l renderOptions) renderProposedCall(q errand.Question) (rows []string) {
	if q.Diff != "" {
		rows = l.renderDiff(q.Diff)
		if !q.DiffTruncated {
			return rows
		}
	}
	gjson.ParseBytes(q.Input).ForEach(func(key, value gjson.Result) bool {
		text := key.String() + ": " + value.String()
		s := styleNormal
		if q.Name == tools.Bash && key.String() == "command" {
			text = "$ " + value.String()
			s = styleCyan
		}
		// Make carriage returns visible, because a shell treats them as part of a word.
		rows = append(rows, l.wrapVerbatim(l.applyStyle(styleDim, "  │ "), s, sanitizeText(strings.ReplaceAll(text, "\r", "␍")))...)
		return true
	})
	return rows
}
