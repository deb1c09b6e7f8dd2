package lsp

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

func isIdentifierRune(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

// splitIdentifiers splits a qualified name, such as Cart.Total or (*Cart).Total.
func splitIdentifiers(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return !isIdentifierRune(r) })
}

// findDeclaration returns the zero-based line that declares name, which may be qualified.
func findDeclaration(symbols []symbolInfo, parent, name string) (line int, found bool) {
	target := "." + strings.Join(splitIdentifiers(name), ".")
	qualifyName := func(s symbolInfo) string { return parent + "." + strings.Join(splitIdentifiers(s.Name), ".") }
	for _, match := range []func(string, string) bool{func(a, b string) bool { return a == b }, strings.HasSuffix} {
		if i := slices.IndexFunc(symbols, func(s symbolInfo) bool { return match(qualifyName(s), target) }); i >= 0 {
			return symbols[i].line(), true
		}
	}
	for _, s := range symbols {
		if line, found := findDeclaration(s.Children, qualifyName(s), name); found {
			return line, true
		}
	}
	return -1, false
}

// findOccurrences returns the whole-word occurrences of the last identifier of name. Those on
// nearLine come first, then those with a matching qualifier, then the others by distance from
// nearLine.
func findOccurrences(lines []string, name string, nearLine int) []textPosition {
	parts := splitIdentifiers(name)
	if len(parts) == 0 {
		return nil
	}
	word := parts[len(parts)-1]
	qualifier := name[:strings.LastIndex(name, word)]
	var found []textPosition
	rank := map[textPosition]int{}
	for lineIndex, line := range lines {
		for start, end, utf16Offset := 0, 0, 0; ; {
			i := strings.Index(line[end:], word)
			if i < 0 {
				break
			}
			for _, r := range line[start : end+i] {
				utf16Offset += utf16.RuneLen(r)
			}
			start = end + i
			end = start + len(word)
			previousRune, _ := utf8.DecodeLastRuneInString(line[:start])
			nextRune, _ := utf8.DecodeRuneInString(line[end:])
			if isIdentifierRune(previousRune) || isIdentifierRune(nextRune) {
				continue
			}
			position := textPosition{lineIndex, utf16Offset}
			found = append(found, position)
			rank[position] = 2 * max(lineIndex-nearLine, nearLine-lineIndex)
			if !strings.HasSuffix(line[:start], qualifier) {
				rank[position] += 1 + min(rank[position], 1)*2*len(lines)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b textPosition) int { return cmp.Compare(rank[a], rank[b]) })
	return found
}

// findNearestIdentifier returns the identifier in line that is closest to the rune index
// character, and its offset in UTF-16 code units. Models often miscount columns.
func findNearestIdentifier(line string, character int) (word string, utf16Offset int) {
	runes := []rune(line)
	character = min(max(character, 0), len(runes))
	for distance := range len(runes) + 1 {
		for _, position := range [...]int{character + distance, character - distance} {
			if position < 0 || position >= len(runes) || !isIdentifierRune(runes[position]) {
				continue
			}
			for position > 0 && isIdentifierRune(runes[position-1]) {
				position--
			}
			return splitIdentifiers(string(runes[position:]))[0], len(utf16.Encode(runes[:position]))
		}
	}
	return "", 0
}
