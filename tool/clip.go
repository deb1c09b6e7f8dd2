package tool

import (
	"fmt"
	"unicode/utf8"
)

// Clip shortens text to about limit bytes. It keeps the head and the tail, inserts the
// number of omitted bytes, and never splits a UTF-8 sequence.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	headEnd := limit / 2
	tailStart := len(text) - limit/2
	for headEnd > 0 && !utf8.RuneStart(text[headEnd]) {
		headEnd--
	}
	for tailStart < len(text) && !utf8.RuneStart(text[tailStart]) {
		tailStart++
	}
	return fmt.Sprintf("%s\n[%d bytes omitted]\n%s", text[:headEnd], tailStart-headEnd, text[tailStart:])
}
