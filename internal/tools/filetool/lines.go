package filetool

import (
	"fmt"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/base/textfile"
)

// lineIndex is a text split into lines, for searching line sequences.
type lineIndex struct {
	text            string
	paddedText      string // with a newline before and after every line
	lines           []string
	lineOffsets     []int // offset of each line, plus the end offset
	normalizedIndex *lineIndex
}

func splitLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func joinLines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

func indexLines(text string) *lineIndex {
	x := &lineIndex{text: text, lines: splitLines(text)}
	x.paddedText = "\n" + joinLines(x.lines)
	x.lineOffsets = make([]int, len(x.lines)+1)
	for i, line := range x.lines {
		x.lineOffsets[i+1] = x.lineOffsets[i] + len(line) + 1
	}
	return x
}

// getNormalized returns a cached index of the same lines with whitespace collapsed.
func (x *lineIndex) getNormalized() *lineIndex {
	if x.normalizedIndex == nil {
		x.normalizedIndex = indexLines(joinLines(collapseWhitespace(x.lines)))
	}
	return x.normalizedIndex
}

func collapseWhitespace(lines []string) []string {
	collapsedLines := make([]string, len(lines))
	for i, line := range lines {
		collapsedLines[i] = strings.Join(strings.Fields(line), " ")
	}
	return collapsedLines
}

// findLines returns at most limit zero-based line indexes, starting at startIndex, at which lines occurs.
func (x *lineIndex) findLines(lines []string, startIndex, limit int) (matches []int) {
	for _, offset := range findOccurrences(x.paddedText[x.lineOffsets[startIndex]:], "\n"+joinLines(lines), limit) {
		matches = append(matches, sort.SearchInts(x.lineOffsets, x.lineOffsets[startIndex]+offset))
	}
	return matches
}

// replaceLines returns the edit that replaces the lines in [firstLine, end) with lines. It preserves a
// missing final newline.
func (x *lineIndex) replaceLines(firstLine, end int, lines []string) udiff.Edit {
	edit := udiff.Edit{Start: x.lineOffsets[firstLine], End: x.lineOffsets[end], New: joinLines(lines)}
	if edit.End > len(x.text) {
		edit.End = len(x.text)
		edit.New = strings.TrimSuffix(edit.New, "\n")
		if edit.Start > edit.End {
			edit.Start = edit.End
			edit.New = "\n" + edit.New
		}
	}
	return edit
}

// describeClosestMatch returns an error suffix that quotes the lines most similar to query.
func (x *lineIndex) describeClosestMatch(query []string) string {
	const maxShown = 30
	const maxWidth = 300
	firstLine, ok := x.findBestAlignment(collapseWhitespace(query[:min(len(query), maxShown)]))
	if !ok {
		return "no similar text found; Read the file again"
	}
	var out strings.Builder
	out.WriteString("copy from the closest text:")
	for i := max(firstLine-1, 0); i < min(firstLine+min(len(query), maxShown)+1, len(x.lines)); i++ {
		fmt.Fprintf(&out, "\n%d\t%s", i+1, truncateUTF8(x.lines[i], maxWidth))
		if len(x.lines[i]) > maxWidth {
			out.WriteString("[…]")
		}
	}
	return textfile.ReplaceInvalid(out.String())
}

// findBestAlignment returns the most likely start index of query. Each line that equals a query
// line, or is similar to the longest one, adds a weighted vote for the start index that it
// implies.
func (x *lineIndex) findBestAlignment(query []string) (firstLine int, ok bool) {
	positions := map[string][]int{}
	maxLineLength := 0
	for i, line := range query {
		positions[line] = append(positions[line], i)
		if len(line) > len(query[maxLineLength]) {
			maxLineLength = i
		}
	}
	votes := make([]float64, len(x.lines))
	bestScore := 0.0
	vote := func(start int, weight float64) {
		start = max(start, 0)
		votes[start] += weight
		if votes[start] > bestScore {
			firstLine = start
			bestScore = votes[start]
		}
	}
	anchor := truncateUTF8(query[maxLineLength], 300)
	for i, line := range x.getNormalized().lines {
		for _, at := range positions[line] {
			vote(i-at, float64(len(line)))
		}
		if similarityScore := computeSimilarity(anchor, truncateUTF8(line, 300)); similarityScore >= 0.4 {
			vote(i-maxLineLength, similarityScore*float64(len(anchor)))
		}
	}
	return firstLine, bestScore > 0
}

// truncateUTF8 returns at most size bytes of text, without splitting a rune.
func truncateUTF8(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for backtrackCount := 1; backtrackCount < utf8.UTFMax && size > 0 && !utf8.RuneStart(text[size]); backtrackCount++ {
		size--
	}
	return text[:size]
}
