package toolrepair

import (
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"strings"
)

// jsonObject preserves member order, so that a repaired call stays as close as
// possible to what the model wrote.
type jsonObject []jsonMember

type jsonMember struct {
	key   string
	value string // valid JSON
}

func (o jsonObject) lookupValue(keys ...string) (value string, ok bool) {
	for _, key := range keys {
		for _, m := range o {
			if m.key == key {
				return m.value, true
			}
		}
	}
	return "", false
}

func (o jsonObject) String() string {
	parts := make([]string, len(o))
	for i, m := range o {
		parts[i] = quoteJSON(m.key) + ":" + m.value
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func quoteJSON(text string) string {
	quotedText, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 is replaced
	return string(quotedText)
}

func unquoteJSON(value string) (text string, ok bool) {
	ok = strings.HasPrefix(value, `"`) && json.Unmarshal([]byte(value), &text) == nil
	return text, ok
}

// parseObject parses lenient JSON that is one object. It may be in a code block,
// encoded as a string, or followed by extra closing braces.
func parseObject(text string) (jsonObject, bool) {
	text = stripCodeFence(strings.TrimSpace(text))
	if innerValue, ok := unquoteJSON(text); ok {
		text = innerValue
	}
	s := lenientScanner{remainingInput: text}
	if !s.consumeToken("{") {
		return nil, false
	}
	o, ok := s.scanMembers(":", "}")
	return o, ok && strings.Trim(s.remainingInput, "} \t\r\n") == ""
}

// lenientScanner accepts the JSON errors that models make: single quotes, bare keys,
// trailing commas, raw line breaks, stray backslashes and Python's constants.
//
// JSON repair libraries also close unterminated strings and guess at inner
// quotes, which would write a truncated file or run a truncated command.
type lenientScanner struct {
	remainingInput string
	depth          int
}

const maxDepth = 64

func (s *lenientScanner) skipSpace() {
	s.remainingInput = strings.TrimLeft(s.remainingInput, " \t\r\n")
}

func (s *lenientScanner) consumeToken(token string) (found bool) {
	s.skipSpace()
	s.remainingInput, found = strings.CutPrefix(s.remainingInput, token)
	return found
}

// scanWord consumes a name or a number.
func (s *lenientScanner) scanWord() string {
	s.skipSpace()
	remainder := strings.TrimLeftFunc(s.remainingInput, func(c rune) bool { return isAlphanumeric(c) || strings.ContainsRune("_-+.", c) })
	word := s.remainingInput[:len(s.remainingInput)-len(remainder)]
	s.remainingInput = remainder
	return word
}

func isAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// scanValue consumes a value and returns it as valid JSON.
func (s *lenientScanner) scanValue() (string, bool) {
	s.depth++
	defer func() { s.depth-- }()
	switch {
	case s.depth > maxDepth:
		return "", false
	case s.consumeToken("{"):
		o, ok := s.scanMembers(":", "}")
		return o.String(), ok
	case s.consumeToken("["):
		items, ok := s.scanItems()
		return "[" + strings.Join(items, ",") + "]", ok
	case strings.HasPrefix(s.remainingInput, `"`), strings.HasPrefix(s.remainingInput, "'"):
		return s.scanString()
	}
	switch word := s.scanWord(); word {
	case "True", "False":
		return strings.ToLower(word), true
	case "None":
		return "null", true
	default:
		return word, json.Valid([]byte(word))
	}
}

// scanMembers consumes the rest of an object, or of a Python call's arguments.
func (s *lenientScanner) scanMembers(separator, closingDelimiter string) (jsonObject, bool) {
	var o jsonObject
	for !s.consumeToken(closingDelimiter) {
		key := s.scanWord()
		if key == "" {
			literal, ok := s.scanString()
			if !ok {
				return nil, false
			}
			key, _ = unquoteJSON(literal)
		}
		if !s.consumeToken(separator) {
			return nil, false
		}
		value, ok := s.scanValue()
		if !ok {
			return nil, false
		}
		o = append(o, jsonMember{key, value})
		if !s.consumeToken(",") {
			// A missing outer brace directly after a nested object is unambiguous.
			return o, s.consumeToken(closingDelimiter) || s.depth <= 1 && value[0] == '{' && (s.remainingInput == "" || strings.HasPrefix(s.remainingInput, "</"))
		}
	}
	return o, true
}

func (s *lenientScanner) scanItems() ([]string, bool) {
	var items []string
	for !s.consumeToken("]") {
		item, ok := s.scanValue()
		if !ok {
			return nil, false
		}
		items = append(items, item)
		if !s.consumeToken(",") {
			return items, s.consumeToken("]")
		}
	}
	return items, true
}

func (s *lenientScanner) scanString() (string, bool) {
	text := s.remainingInput
	if text == "" || text[0] != '"' && text[0] != '\'' {
		return "", false
	}
	buffer := []byte{'"'}
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == text[0]:
			s.remainingInput = text[i+1:]
			return string(append(buffer, '"')), true
		case strings.HasPrefix(text[i:], `\'`):
			buffer = append(buffer, '\'')
			i++
		case c == '\\' && isEscape(text[i+1:]):
			buffer = append(buffer, c, text[i+1])
			i++
		case c == '\\' || c == '"':
			buffer = append(buffer, '\\', c)
		case c == '\n':
			buffer = append(buffer, `\n`...)
		case c < ' ':
			buffer = fmt.Appendf(buffer, `\u%04x`, c)
		default:
			buffer = append(buffer, c)
		}
	}
	return "", false
}

// isEscape reports whether text completes one of JSON's escapes.
func isEscape(text string) bool {
	if digits, ok := strings.CutPrefix(text, "u"); ok {
		return len(digits) >= 4 && strings.Trim(digits[:4], "0123456789abcdefABCDEF") == ""
	}
	return text != "" && strings.IndexByte(`"\/bfnrt`, text[0]) >= 0
}

// stripCodeFence returns the inside of text that is one code block, and other text unchanged.
func stripCodeFence(text string) string {
	openingLine, body, _ := strings.Cut(text, "\n")
	body, isClosed := strings.CutSuffix(body, "```")
	if !isClosed || !strings.HasPrefix(openingLine, "```") {
		return text
	}
	return strings.TrimSpace(body)
}
