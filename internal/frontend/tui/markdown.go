package tui

import (
	"regexp"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
)

// markdownRenderer renders a reply line by line, because lines in the scrollback cannot be redrawn.
// Unsupported syntax is printed verbatim.
type markdownRenderer struct {
	// fence is the delimiter that opened the current code block, or "" outside one.
	fence string
	// tableLines buffers a table until its last row, which is needed to compute the column widths.
	tableLines []string
}

var (
	blockPrefixPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("^( *)(```+|~~~+|#{1,6} |[-*+] |\\d{1,3}[.)] |> ?|\\|)?")
	})
	inlineSpanPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("`[^`]+`" + `|\B\*\*[^\s*](?:[^*]*[^\s*])?\*\*\B|\*\*+|\B\*\pL(?:[^*]*[^\s*])?\*\B`)
	})
)

// renderLine renders line, which must be sanitized, and returns the rows that are now final.
func (m *markdownRenderer) renderLine(l renderOptions, line string) []string {
	match := blockPrefixPattern().FindStringSubmatch(line)
	indent := match[1]
	prefix := match[2]
	remainingText := line[len(match[0]):]
	if m.fence != "" {
		if strings.HasPrefix(prefix, m.fence) && strings.TrimSpace(remainingText) == "" {
			m.fence = ""
			return []string{l.applyStyle(styleDim, line)}
		}
		// Let the terminal soft-wrap code, so that copying it inserts no line breaks.
		return []string{l.applyStyle(styleCyan, line)}
	}
	if prefix == "|" {
		m.tableLines = append(m.tableLines, line)
		return nil
	}
	rows := m.flushTable(l)
	switch {
	case prefix == "":
		return append(rows, l.renderParagraph(indent, remainingText)...)
	case prefix[0] == '`' && strings.Contains(remainingText, "`"):
		return append(rows, l.wrapWords("", styleNormal, line)...)
	case prefix[0] == '`', prefix[0] == '~':
		m.fence = prefix
		return append(rows, l.applyStyle(styleDim, line))
	case prefix[0] == '#':
		return append(rows, l.wrapWords(indent, styleBold, ansi.Strip(l.styleInline(remainingText)))...)
	case prefix[0] == '>':
		prefix = l.applyStyle(styleDim, "> ")
	case len(prefix) == 2:
		prefix = "• "
	}
	return append(rows, l.renderParagraph(indent+prefix, remainingText)...)
}

// flushTable returns the buffered table with aligned columns, or verbatim if it exceeds the terminal
// width or contains an escaped pipe.
func (m *markdownRenderer) flushTable(l renderOptions) (rows []string) {
	var cells [][]string
	var widths []int
	for _, line := range m.tableLines {
		row := strings.Split(strings.Trim(strings.TrimSpace(line), "|"), "|")
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			row[i] = l.styleInline(strings.TrimSpace(cell))
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
		cells = append(cells, row)
	}
	sourceLines := m.tableLines
	m.tableLines = nil
	for n, row := range cells {
		for i, cell := range row {
			row[i] += strings.Repeat(" ", widths[i]-ansi.StringWidth(cell))
			if n == 1 && strings.Trim(sourceLines[n], "|-: ") == "" {
				row[i] = l.applyStyle(styleDim, strings.Repeat("─", widths[i]))
			}
		}
		rows = append(rows, strings.TrimRight(strings.Join(row, "  "), " "))
		if ansi.StringWidth(rows[n]) > l.width || strings.Contains(sourceLines[n], `\|`) {
			return sourceLines
		}
	}
	return rows
}

func (l renderOptions) renderParagraph(prefix, text string) []string {
	return l.wrapWords(prefix, styleNormal, l.styleInline(text))
}

// styleInline styles code spans and emphasis. If color is off, it returns text unchanged, so that the
// delimiters still identify them.
func (l renderOptions) styleInline(text string) string {
	if !l.color {
		return text
	}
	return inlineSpanPattern().ReplaceAllStringFunc(text, func(span string) string {
		switch innerText := span[1 : len(span)-1]; {
		case span[0] == '`':
			return l.applyStyle(styleCyan, innerText)
		case strings.Trim(innerText, "*") == "":
			return span
		case innerText[0] == '*':
			return l.applyStyle(styleBold, l.styleInline(innerText[1:len(innerText)-1]))
		default:
			return l.applyStyle(styleItalic, innerText)
		}
	})
}
