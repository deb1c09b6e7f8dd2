package tui

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

// layoutWindowBytes is the number of bytes laid out on each side of the cursor. It keeps the cost of a
// keystroke constant after a large paste.
const layoutWindowBytes = 4 << 10

// editor is a multi-line text input with readline key bindings.
type editor struct {
	text       string
	cursor     int
	killBuffer string

	history []string
	// historyOffset is the number of entries back from the end of history, and draft is the text that was
	// being edited when history navigation began.
	historyOffset int
	draft         string
}

// rowSpan is the byte range of the text that one screen row displays.
type rowSpan struct{ start, end int }

func (e *editor) setText(text string) {
	e.text = text
	e.cursor = len(text)
}

func (e *editor) insertText(text string) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	e.text = e.text[:e.cursor] + text + e.text[e.cursor:]
	e.cursor += len(text)
}

// takeText returns the text, appends it to the history unless it is blank, and clears the editor.
func (e *editor) takeText() string {
	text := e.text
	if strings.TrimSpace(text) != "" {
		e.history = slices.Compact(append(e.history, text))
	}
	e.text = ""
	e.cursor = 0
	e.historyOffset = 0
	return text
}

func (e *editor) handleKey(key tea.KeyPressMsg, width int) {
	switch key.String() {
	case "left", "ctrl+b":
		e.cursor = e.prevClusterOffset()
	case "right", "ctrl+f":
		e.cursor = e.nextClusterOffset()
	case "alt+left", "ctrl+left", "alt+b":
		e.cursor = e.prevWordOffset()
	case "alt+right", "ctrl+right", "alt+f":
		e.cursor = e.nextWordOffset()
	case "home", "ctrl+a":
		e.cursor = e.lineStart()
	case "end", "ctrl+e":
		e.cursor = e.lineEnd()
	case "up", "ctrl+p":
		e.moveCursorVertically(-1, width)
	case "down", "ctrl+n":
		e.moveCursorVertically(1, width)
	case "backspace", "shift+backspace", "ctrl+h":
		e.deleteRange(e.prevClusterOffset(), e.cursor)
	case "delete", "ctrl+d":
		e.deleteRange(e.cursor, e.nextClusterOffset())
	case "ctrl+w", "alt+backspace", "ctrl+backspace":
		e.killBuffer = e.deleteRange(e.prevWordOffset(), e.cursor)
	case "alt+d":
		e.killBuffer = e.deleteRange(e.cursor, e.nextWordOffset())
	case "ctrl+u":
		e.killBuffer = e.deleteRange(e.lineStart(), e.cursor)
	case "ctrl+k":
		e.killBuffer = e.deleteRange(e.cursor, max(e.lineEnd(), e.nextClusterOffset()))
	case "ctrl+y":
		e.insertText(e.killBuffer)
	case "shift+enter", "alt+enter", "ctrl+j":
		e.insertText("\n")
	default:
		e.insertText(key.Text)
	}
}

func (e *editor) deleteRange(startOffset, endOffset int) (removedText string) {
	removedText = e.text[startOffset:endOffset]
	e.text = e.text[:startOffset] + e.text[endOffset:]
	e.cursor = startOffset
	return removedText
}

func (e *editor) nextClusterOffset() int {
	cluster, _ := measureFirstCluster(e.text[e.cursor:])
	return e.cursor + len(cluster)
}

// prevClusterOffset returns the offset of the grapheme cluster before the cursor. It scans forward,
// because cluster boundaries cannot be found in reverse.
func (e *editor) prevClusterOffset() int {
	for offset := e.layoutWindowStart(); ; {
		cluster, _ := measureFirstCluster(e.text[offset:e.cursor])
		if offset+len(cluster) == e.cursor {
			return offset
		}
		offset += len(cluster)
	}
}

func (e *editor) layoutWindowStart() int {
	offset := max(e.cursor/layoutWindowBytes-1, 0) * layoutWindowBytes
	for offset > 0 && !utf8.RuneStart(e.text[offset]) {
		offset--
	}
	return offset
}

func isWordRune(r rune) bool { return !unicode.IsSpace(r) }

func (e *editor) prevWordOffset() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(e.text[:e.cursor], unicode.IsSpace), isWordRune))
}

func (e *editor) nextWordOffset() int {
	return len(e.text) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(e.text[e.cursor:], unicode.IsSpace), isWordRune))
}

func (e *editor) lineStart() int { return strings.LastIndexByte(e.text[:e.cursor], '\n') + 1 }

func (e *editor) lineEnd() int {
	remainingText, _, _ := strings.Cut(e.text[e.cursor:], "\n")
	return e.cursor + len(remainingText)
}

// moveCursorVertically moves the cursor by step rows. Moving past the first or last row navigates the
// history.
func (e *editor) moveCursorVertically(step, width int) {
	rows, cursorRow := e.layoutRows(width)
	if cursorRow+step < 0 || cursorRow+step >= len(rows) {
		e.loadHistoryEntry(e.historyOffset - step)
		return
	}
	column := ansi.StringWidth(sanitizeText(e.text[rows[cursorRow].start:e.cursor]))
	row := rows[cursorRow+step]
	e.cursor = row.start
	for column > 0 && e.cursor < row.end {
		cluster, cellCount := measureFirstCluster(e.text[e.cursor:])
		if nextRow := cursorRow + step + 1; nextRow < len(rows) && e.cursor+len(cluster) == rows[nextRow].start {
			break
		}
		e.cursor += len(cluster)
		column -= cellCount
	}
}

func (e *editor) loadHistoryEntry(offset int) {
	if offset < 0 || offset > len(e.history) {
		return
	}
	if e.historyOffset == 0 {
		e.draft = e.text
	}
	e.historyOffset = offset
	if offset == 0 {
		e.setText(e.draft)
	} else {
		e.setText(e.history[len(e.history)-offset])
	}
}

// layoutRows word-wraps the text near the cursor to width columns, and returns the rows and the index
// of the cursor's row.
func (e *editor) layoutRows(width int) (rows []rowSpan, cursorRow int) {
	start := e.layoutWindowStart()
	end := min(e.cursor+layoutWindowBytes, len(e.text))
	offset := start
	rowWidth := 0
	wordStart := start
	wordWidth := 0
	for offset < end {
		cluster, cellCount := measureFirstCluster(e.text[offset:])
		switch {
		case cluster == "\n":
			rows = append(rows, rowSpan{start, offset})
			start = offset + 1
			rowWidth = 0
			wordWidth = 0
		case rowWidth+cellCount <= width:
		case wordStart > start:
			rows = append(rows, rowSpan{start, wordStart})
			start = wordStart
			rowWidth = wordWidth
		default:
			rows = append(rows, rowSpan{start, offset})
			start = offset
			rowWidth = 0
			wordWidth = 0
		}
		offset += len(cluster)
		rowWidth += cellCount
		wordWidth += cellCount
		if cluster == " " {
			wordStart = offset
			wordWidth = 0
		}
	}
	rows = append(rows, rowSpan{start, offset})
	for cursorRow+1 < len(rows) && rows[cursorRow+1].start <= e.cursor {
		cursorRow++
	}
	return rows, cursorRow
}

// renderRows returns at most height rows, and the cursor's coordinates within them.
func (e *editor) renderRows(width, height int) (rows []string, x, y int) {
	spans, cursorRow := e.layoutRows(width)
	firstRow := computeScrollOffset(cursorRow, len(spans), height)
	for _, row := range spans[firstRow:min(firstRow+height, len(spans))] {
		rows = append(rows, sanitizeText(e.text[row.start:row.end]))
	}
	return rows, ansi.StringWidth(sanitizeText(e.text[spans[cursorRow].start:e.cursor])), cursorRow - firstRow
}

// computeScrollOffset returns the first row of a viewport of height rows that contains targetRow.
func computeScrollOffset(targetRow, rowCount, height int) int {
	return max(min(targetRow-height/2, rowCount-height), 0)
}

// measureFirstCluster returns the first grapheme cluster of text and its width in cells after
// sanitizing.
func measureFirstCluster(text string) (cluster string, cellCount int) {
	if text == "" {
		return "", 0
	}
	cluster, cellCount = ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
	if cellCount == 0 && cluster != "\n" {
		cellCount = ansi.StringWidth(sanitizeText(cluster))
	}
	return cluster, cellCount
}
