package output

import (
	"strings"
	"unicode"
)

const (
	// reasoningPrefix distinguishes reasoning from the answer when color is off.
	reasoningPrefix = "thinking: "
	// maxReasoningWidth and minReasoningWidth limit the wrap width, in characters.
	maxReasoningWidth = 100
	minReasoningWidth = 20
)

// streamReasoning appends delta to the buffered reasoning and prints every complete line.
// A paragraph can take minutes to generate, so lines are also wrapped. Each line is
// sanitized as a unit, so a control sequence that spans two deltas is still escaped.
func (c *Console) streamReasoning(delta string) {
	width := maxReasoningWidth
	if c.Width > 0 {
		width = min(width, max(c.Width-len(reasoningPrefix)-1, minReasoningWidth))
	}
	c.pendingReasoning += delta
	for {
		line, remainingText, found := cutLine(c.pendingReasoning, width)
		if !found {
			return
		}
		c.pendingReasoning = remainingText
		c.printReasoningLine(line)
	}
}

func (c *Console) flushReasoning() {
	c.printReasoningLine(c.pendingReasoning)
	c.pendingReasoning = ""
}

func (c *Console) printReasoningLine(line string) {
	line = strings.TrimRightFunc(line, unicode.IsSpace)
	if line != "" {
		c.printProgress(ansiDim, reasoningPrefix+line)
	}
}

// cutLine splits text at its first newline or, if that line exceeds width characters, at
// the last space that fits. A word longer than width is split. If text is an incomplete
// line that fits, found is false.
func cutLine(text string, width int) (line, remainingText string, found bool) {
	lastSpace := 0
	column := 0
	for offset, r := range text {
		if r == '\n' {
			return text[:offset], text[offset+1:], true
		}
		if r == ' ' {
			lastSpace = offset
		}
		if column == width && lastSpace > 0 {
			return text[:lastSpace], text[lastSpace+1:], true
		}
		if column == width {
			return text[:offset], text[offset:], true
		}
		column++
	}
	return "", text, false
}
