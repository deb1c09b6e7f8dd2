package tui

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/base/sanitize"
)

// sgrStyle is the parameter of an SGR escape sequence. Only the basic ANSI colors are used, so they
// follow the terminal's theme without a query.
type sgrStyle string

const (
	styleNormal sgrStyle = ""
	styleBold   sgrStyle = "1"
	styleDim    sgrStyle = "2"
	styleItalic sgrStyle = "3"
	styleRed    sgrStyle = "31"
	styleGreen  sgrStyle = "32"
	styleYellow sgrStyle = "33"
	styleCyan   sgrStyle = "36"
)

// renderOptions contains the terminal properties that affect rendering.
type renderOptions struct {
	width, height int
	color         bool
}

func (l renderOptions) applyStyle(s sgrStyle, text string) string {
	if !l.color || s == styleNormal || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[m"
}

// wrapWords word-wraps text, which must be sanitized. The first row starts with prefix, and later rows
// are indented by its width.
func (l renderOptions) wrapWords(prefix string, s sgrStyle, text string) []string {
	margin := ansi.StringWidth(prefix)
	rows := strings.Split(ansi.Wrap(text, l.availableWidth(margin), ""), "\n")
	for i, row := range rows {
		rows[i] = prefix + l.applyStyle(s, row)
		prefix = strings.Repeat(" ", margin)
	}
	return rows
}

// wrapVerbatim hard-wraps text, which must be sanitized, and preserves its spaces. Every row starts
// with gutter, so that the text cannot imitate errand's own output.
func (l renderOptions) wrapVerbatim(gutter string, s sgrStyle, text string) []string {
	rows := strings.Split(ansi.Hardwrap(text, l.availableWidth(ansi.StringWidth(gutter)), true), "\n")
	for i, row := range rows {
		rows[i] = gutter + l.applyStyle(s, row)
	}
	return rows
}

func (l renderOptions) availableWidth(margin int) int { return max(l.width-margin-1, 8) }

// truncateRow truncates row to the terminal width.
func (l renderOptions) truncateRow(row string) string {
	return ansi.Truncate(row, l.availableWidth(0), "…")
}

// limitRows returns the first maxRows rows, followed by a count of the omitted rows.
func (l renderOptions) limitRows(rows []string, maxRows int) []string {
	if len(rows) <= maxRows+1 {
		return rows
	}
	return append(rows[:maxRows:maxRows], l.applyStyle(styleDim, fmt.Sprintf("    … %d more lines", len(rows)-maxRows)))
}

// sanitizeText replaces the control characters and bidirectional controls in untrusted text, so that
// it cannot send terminal commands, move the cursor or reorder adjacent text.
func sanitizeText(text string) string {
	text = sanitize.Text(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(text))
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// sanitizeLine is like sanitizeText, but also collapses text to one line of bounded length.
func sanitizeLine(text string) string {
	const maxWidth = 400
	return sanitizeText(sanitize.Line(text, maxWidth))
}
