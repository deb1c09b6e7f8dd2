package shellanalysis

import "strings"

// isReadOnlyAwk reports whether an awk program is certain to only write to stdout.
// It is conservative: an unsafe keyword in a string literal also returns false.
func isReadOnlyAwk(program string) bool {
	_, afterPrint, _ := strings.Cut(program, "print")
	return IsKnown(program) && !strings.Contains(afterPrint, ">") && !strings.Contains(program, "\\\n") &&
		!containsEntryFunc("system getline ARGV @ |", func(word string) bool { return strings.Contains(strings.ReplaceAll(program, "||", ""), word) })
}

// isReadOnlySed reports whether a sed script accesses no files and executes no commands,
// which excludes the commands e, r and w, and the e and w flags of s.
func isReadOnlySed(script string) bool {
	if !IsKnown(script) {
		return false
	}
	for script != "" {
		command := script[0]
		remainder := script[1:]
		ok := true
		switch {
		case strings.IndexByte(" \t\n;{}!,$~+0123456789pPdDnNgGhHxlqQz=I", command) >= 0:
		case command == '/':
			remainder, ok = skipPastDelimiter(remainder, '/', true)
		case (command == 's' || command == 'y') && remainder != "":
			delimiter := remainder[0]
			remainder, ok = skipPastDelimiter(remainder[1:], delimiter, command == 's')
			if ok {
				remainder, ok = skipPastDelimiter(remainder, delimiter, false)
			}
			remainder = strings.TrimLeft(remainder, "gpiImM0123456789 \t")
		case command == 'a', command == 'i', command == 'c': // text, to the end of the line
			_, remainder, _ = strings.Cut(strings.TrimPrefix(remainder, "\\\n"), "\n")
		case command == ':', command == 'b', command == 't': // a label
			remainder = strings.TrimLeft(strings.TrimLeft(remainder, " "), "abcdefghijklmnopqrstuvwxyz")
			ok = remainder == "" || remainder[0] == ';' || remainder[0] == '\n'
		default:
			ok = false
		}
		if !ok {
			return false
		}
		script = remainder
	}
	return true
}

// skipPastDelimiter returns the text after the delimiter that ends a pattern or replacement.
// It rejects a delimiter inside brackets, which sed implementations parse differently.
func skipPastDelimiter(text string, delimiter byte, isPattern bool) (remainder string, ok bool) {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == delimiter:
			return text[i+1:], true
		case text[i] == '\\':
			i++
		case text[i] == '[' && isPattern:
			length := measureBracketExpression(text[i:])
			if length < 0 || strings.IndexByte(text[i:i+length], delimiter) >= 0 {
				return "", false
			}
			i += length - 1
		}
	}
	return "", false
}

// measureBracketExpression returns the length of the bracket expression that text begins with, or -1.
func measureBracketExpression(text string) int {
	i := len(text) - len(strings.TrimPrefix(strings.TrimPrefix(text[1:], "^"), "]"))
	for ; i < len(text); i++ {
		if text[i] == ']' {
			return i + 1
		}
		if text[i] == '[' && i+1 < len(text) && strings.IndexByte(":.=", text[i+1]) >= 0 {
			end := strings.Index(text[i+2:], text[i+1:i+2]+"]")
			if end < 0 {
				return -1
			}
			i += end + 3
		}
	}
	return -1
}
