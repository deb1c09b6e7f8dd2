package secret

import (
	"slices"
	"strings"
)

// Secrets are indexed by n-grams of gramSize bytes. Each has stride consecutive n-grams in the
// index, so a search tests only every stride-th offset, regardless of the number of secrets.
const (
	gramSize = 4
	stride   = minLength - gramSize + 1
)

// secretIndex is an immutable set of secrets. A nil secretIndex is empty.
type secretIndex struct {
	values         []string // sorted
	maxValueLength int
	filter         [1 << 10]uint64 // bitset of n-gram hashes, tested before the map lookup
	grams          map[uint32][]gramOccurrence
}

type gramOccurrence struct {
	value  string
	offset int
}

func newIndex(values []string) *secretIndex {
	slices.Sort(values)
	x := &secretIndex{values: slices.Compact(values), grams: map[uint32][]gramOccurrence{}}
	for _, value := range x.values {
		x.maxValueLength = max(x.maxValueLength, len(value))
		// Index the suffix, because keys from one vendor share a prefix.
		for offset := len(value) - minLength; offset+gramSize <= len(value); offset++ {
			gram, word, bit := hashGram(value, offset)
			x.filter[word] |= bit
			x.grams[gram] = append(x.grams[gram], gramOccurrence{value, offset})
		}
	}
	return x
}

func hashGram(text string, i int) (gram, word uint32, bit uint64) {
	text = text[i : i+gramSize]
	gram = uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
	hash := gram * 0x9E3779B1 >> 16
	return gram, hash >> 6, 1 << (hash & 63)
}

// findSpans returns the sorted, non-overlapping spans of the secrets in text.
func (x *secretIndex) findSpans(text string) []byteSpan {
	if x == nil {
		return nil
	}
	var spans []byteSpan
	for i := 0; i+gramSize <= len(text); i += stride {
		gram, word, bit := hashGram(text, i)
		if x.filter[word]&bit == 0 {
			continue
		}
		for _, candidate := range x.grams[gram] {
			if start := i - candidate.offset; start >= 0 && strings.HasPrefix(text[start:], candidate.value) {
				spans = append(spans, byteSpan{start, start + len(candidate.value)})
			} else if suffixSpan, ok := findSuffixAfterTruncation(text, start, candidate.value); ok {
				spans = append(spans, suffixSpan)
			}
		}
	}
	return mergeSpans(append(spans, x.findPrefixesBeforeTruncation(text)...))
}

// truncationMark, optionally in square brackets, marks where errand truncated a text. An adjacent
// part of a secret is masked if it has at least minLength bytes.
const truncationMark = "…"

// findSuffixAfterTruncation returns the span of a suffix of value that follows a truncation mark.
// start is the offset at which the complete value would begin.
func findSuffixAfterTruncation(text string, start int, value string) (byteSpan, bool) {
	end := start + len(value)
	if end > len(text) {
		return byteSpan{}, false
	}
	suffixStart := end
	for suffixStart > max(start, 0) && text[suffixStart-1] == value[suffixStart-1-start] {
		suffixStart--
	}
	return byteSpan{suffixStart, end}, end-suffixStart >= minLength && strings.HasSuffix(strings.TrimSuffix(text[:suffixStart], "]"), truncationMark)
}

func (x *secretIndex) findPrefixesBeforeTruncation(text string) (spans []byteSpan) {
	for startOffset := 0; ; {
		offset := strings.Index(text[startOffset:], truncationMark)
		if offset < 0 {
			return spans
		}
		retainedText := strings.TrimSuffix(text[startOffset:startOffset+offset], "[")
		if start := x.findPartialMatch(retainedText); len(retainedText)-start >= minLength {
			spans = append(spans, byteSpan{startOffset + start, startOffset + len(retainedText)})
		}
		startOffset += offset + len(truncationMark)
	}
}

// findPartialMatch returns the smallest offset i such that text[i:] is a proper prefix of a
// secret, or len(text) if there is none.
func (x *secretIndex) findPartialMatch(text string) int {
	if x == nil {
		return len(text)
	}
	for i := max(0, len(text)-x.maxValueLength+1); i < len(text); i++ {
		insertionIndex, isExactMatch := slices.BinarySearch(x.values, text[i:])
		if isExactMatch {
			insertionIndex++
		}
		if insertionIndex < len(x.values) && strings.HasPrefix(x.values[insertionIndex], text[i:]) {
			return i
		}
	}
	return len(text)
}
