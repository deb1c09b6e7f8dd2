// Package sanitize escapes model and tool output, so that terminals and CI runners do not
// interpret it as commands.
package sanitize

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text replaces control characters with printable symbols, except newline, tab and the CR of a CRLF.
func Text(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isControl) {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	for i, r := range text {
		switch {
		case !isControl(r), strings.HasPrefix(text[i:], "\r\n"):
			out.WriteRune(r)
		case r < ' ':
			out.WriteRune('␀' + r)
		default:
			out.WriteRune(unicode.ReplacementChar)
		}
	}
	return out.String()
}

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }

// Line applies [Text], collapses whitespace, and truncates the result to width runes.
func Line(text string, width int) string {
	text = text[:min(len(text), 8*width)]
	runes := []rune(Text(strings.Join(strings.Fields(text), " ")))
	if len(runes) <= width {
		return string(runes)
	}
	return string(runes[:width-1]) + "…"
}

// Log applies [Text] and escapes CI workflow commands with a backslash: lines that start with
// "::", and markers such as "##[error]" at any position.
func Log(text string) string {
	var out strings.Builder
	for line := range strings.Lines(Text(text)) {
		if commandText, ok := strings.CutPrefix(strings.TrimSpace(line), "::"); ok && strings.Contains(commandText, "::") {
			line = strings.Replace(line, "::", `\::`, 1)
		}
		for _, prefix := range ciCommandPrefixes {
			line = strings.ReplaceAll(line, prefix+"[", prefix+`\[`)
		}
		out.WriteString(line)
	}
	return out.String()
}

var ciCommandPrefixes = [...]string{"##", "##vso", "##teamcity"}

// JSON escapes control characters and CI markers in encoded JSON, without changing the decoded value.
func JSON(data []byte) []byte {
	if bytes.Contains(data, []byte("##")) {
		for _, prefix := range ciCommandPrefixes {
			data = bytes.ReplaceAll(data, []byte(prefix+"["), []byte(prefix+`\u005b`))
		}
	}
	// The encoder escapes C0 controls, but not DEL or C1 controls.
	if bytes.IndexByte(data, 0x7f) < 0 && bytes.IndexByte(data, 0xc2) < 0 {
		return data
	}
	out := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r > ' ' && unicode.IsControl(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}
