package filetool

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const tabWidth = 4

// reindentLines converts replacement to the file's indentation. actual is the replaced lines in
// the file, and quotedLines is the model's version of them. It returns false if their nesting differs,
// because indentation is significant in some languages.
func reindentLines(actual, quotedLines, replacement []string) ([]string, bool) {
	if startsMidLine(actual, quotedLines) {
		indent := func(lines []string) []string {
			lines = slices.Clone(lines)
			if len(lines) > 0 {
				lines[0] = getIndent(actual[0]) + lines[0]
			}
			return lines
		}
		quotedLines = indent(quotedLines)
		replacement = indent(replacement)
	}
	mapping, ok := newIndentMapping(actual, quotedLines, replacement)
	if !ok {
		return nil, false
	}
	actualByQuoted := map[string][]string{}
	for i, line := range quotedLines {
		actualByQuoted[line] = append(actualByQuoted[line], actual[i])
	}
	lines := slices.Clone(replacement)
	for i, line := range lines {
		if matchingLines := actualByQuoted[line]; len(matchingLines) > 0 {
			lines[i] = matchingLines[0]
			actualByQuoted[line] = matchingLines[1:]
		} else if !isBlank(line) {
			lines[i], ok = mapping.convertLine(line)
			if !ok {
				return nil, false
			}
		}
	}
	return lines, true
}

// startsMidLine reports whether quotedLines differs from actual in indentation only by omitting that of
// its first line.
func startsMidLine(actual, quotedLines []string) bool {
	nonBlankCount := 0
	for i := 1; i < len(quotedLines); i++ {
		if !isBlank(quotedLines[i]) {
			nonBlankCount++
			if getIndent(quotedLines[i]) != getIndent(actual[i]) {
				return false
			}
		}
	}
	return nonBlankCount > 0 && getIndent(quotedLines[0]) == ""
}

// indentMapping converts the model's indentation into the file's.
type indentMapping struct {
	fileIndents      map[int]string // the file's indentation, keyed by the model's indentation width
	widths           []int          // sorted keys of fileIndents
	modelIndentWidth int
	fileIndentUnit   string
	isIdentity       bool // the model's indentation equals the file's
}

func newIndentMapping(actual, quotedLines, replacement []string) (s indentMapping, ok bool) {
	s = indentMapping{fileIndents: map[int]string{}, modelIndentWidth: detectIndentWidth(slices.Concat(quotedLines, replacement)), isIdentity: true}
	usesTabs := false
	for i, line := range quotedLines {
		if isBlank(line) {
			continue
		}
		indent := getIndent(actual[i])
		if existingIndent, isKnown := s.fileIndents[getIndentWidth(line)]; isKnown && getIndentWidth(existingIndent) != getIndentWidth(indent) {
			return s, false
		}
		s.fileIndents[getIndentWidth(line)] = indent
		s.isIdentity = s.isIdentity && indent == getIndent(line)
		usesTabs = usesTabs || strings.Contains(indent, "\t")
	}
	s.widths = slices.Sorted(maps.Keys(s.fileIndents))
	fileIndentWidth := s.modelIndentWidth
	for i := 1; i < len(s.widths); i++ {
		widthDelta := getIndentWidth(s.fileIndents[s.widths[i]]) - getIndentWidth(s.fileIndents[s.widths[i-1]])
		if widthDelta <= 0 {
			return s, false
		}
		fileIndentWidth = max(widthDelta*s.modelIndentWidth/(s.widths[i]-s.widths[i-1]), 1)
	}
	s.fileIndentUnit = strings.Repeat(" ", fileIndentWidth)
	if usesTabs {
		s.fileIndentUnit = "\t"
	}
	return s, true
}

// convertLine reindents line relative to the closest known indentation width.
func (s indentMapping) convertLine(line string) (string, bool) {
	if s.isIdentity {
		return line, true
	}
	text := line[len(getIndent(line)):]
	columns := getIndentWidth(line)
	index, found := slices.BinarySearch(s.widths, columns)
	if !found && index == 0 {
		dedentWidth := s.widths[0] - columns
		indent, ok := strings.CutSuffix(s.fileIndents[s.widths[0]], strings.Repeat(s.fileIndentUnit, dedentWidth/s.modelIndentWidth))
		return indent + text, ok && dedentWidth%s.modelIndentWidth == 0
	}
	if !found {
		index--
	}
	extraWidth := columns - s.widths[index]
	return s.fileIndents[s.widths[index]] + strings.Repeat(s.fileIndentUnit, extraWidth/s.modelIndentWidth) + strings.Repeat(" ", extraWidth%s.modelIndentWidth) + text, true
}

// detectIndentWidth returns the width of one indentation level: the smallest change between
// consecutive lines, ignoring the one-space changes that align comments.
func detectIndentWidth(lines []string) (minDelta int) {
	previousWidth := -1
	for _, line := range lines {
		if isBlank(line) {
			continue
		}
		if delta := max(getIndentWidth(line)-previousWidth, previousWidth-getIndentWidth(line)); previousWidth >= 0 && delta > 1 {
			minDelta = min(cmp.Or(minDelta, delta), delta)
		}
		previousWidth = getIndentWidth(line)
	}
	return cmp.Or(minDelta, tabWidth)
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

func getIndent(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

func getIndentWidth(line string) int {
	indent := getIndent(line)
	return len(indent) + (tabWidth-1)*strings.Count(indent, "\t")
}
