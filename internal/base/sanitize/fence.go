package sanitize

import "strings"

// Fence returns text as a Markdown code block whose fence is longer than any backtick sequence in text.
func Fence(language, text string) string {
	maxBacktickCount := 2
	runLength := 0
	for _, b := range []byte(text) {
		runLength++
		if b != '`' {
			runLength = 0
		}
		maxBacktickCount = max(maxBacktickCount, runLength)
	}
	fence := strings.Repeat("`", maxBacktickCount+1)
	return fence + language + "\n" + strings.TrimSuffix(text, "\n") + "\n" + fence
}
