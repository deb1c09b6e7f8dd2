package search

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A needle is a sequence of byte sets that matches a literal: `(?i)v\d` is {vV}{0-9}.
type needle []*byteSet

type byteSet struct {
	isMember [256]bool
	// probability estimates how likely a byte of source code is to be in the set.
	probability float64
}

const maxNeedles = 32

// needleExtractor computes a set of needles such that every match contains at least one.
type needleExtractor struct {
	// foldedRunes lists the non-ASCII runes that case-fold to a letter in a needle, such as the Kelvin
	// sign. Each becomes a separate needle, so that the other needles use one byte per letter.
	foldedRunes []rune
}

func extractNeedles(re *syntax.Regexp) []needle {
	var f needleExtractor
	needles, _ := f.extractRequired(re)
	if needles == nil {
		return nil
	}
	for _, char := range f.foldedRunes {
		needles = append(needles, newRuneNeedle(char))
	}
	return needles
}

// extractRequired returns the most selective needles for re, or nil. If isExact is true, they
// cover each match completely and can be concatenated with adjacent needles.
func (f *needleExtractor) extractRequired(re *syntax.Regexp) (needles []needle, isExact bool) {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText,
		syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return []needle{nil}, true
	case syntax.OpCharClass:
		return f.extractFromClass(re.Rune)
	case syntax.OpQuest:
		needles, isExact = f.extractRequired(re.Sub[0])
		if isExact {
			return append(needles, nil), true
		}
	case syntax.OpAlternate:
		isExact = true
		for _, sub := range re.Sub {
			subNeedles, isSubExact := f.extractRequired(sub)
			if subNeedles == nil {
				return nil, false
			}
			needles = append(needles, subNeedles...)
			isExact = isExact && isSubExact
		}
		return needles, isExact
	case syntax.OpLiteral, syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		s := needleSequence{currentNeedles: []needle{nil}}
		f.extendSequence(&s, re)
		if !s.hasGap {
			return s.currentNeedles, true
		}
		s.updateBest(s.currentNeedles)
		return s.bestNeedles, false
	}
	return nil, false
}

// needleSequence concatenates the needles of consecutive subexpressions, and keeps the most selective result.
type needleSequence struct {
	currentNeedles, bestNeedles []needle
	hasGap                      bool
}

func (f *needleExtractor) extendSequence(s *needleSequence, re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			f.extendSequence(s, sub)
		}
	case syntax.OpPlus: // The first repetition ends one sequence, and the last starts another.
		needles, isExact := f.extractRequired(re.Sub[0])
		s.appendNeedles(needles, isExact)
		s.appendNeedles(nil, false)
		s.appendNeedles(needles, isExact)
	case syntax.OpLiteral:
		for _, char := range re.Rune {
			ranges := []rune{char, char}
			for c := unicode.SimpleFold(char); re.Flags&syntax.FoldCase != 0 && c != char; c = unicode.SimpleFold(c) {
				ranges = append(ranges, c, c)
			}
			s.appendNeedles(f.extractFromClass(ranges))
		}
	default:
		s.appendNeedles(f.extractRequired(re))
	}
}

func (s *needleSequence) appendNeedles(needles []needle, isExact bool) {
	const maxNeedleLength = 32
	if !isExact || len(s.currentNeedles)*len(needles) > maxNeedles || len(s.currentNeedles[0]) >= maxNeedleLength {
		s.updateBest(s.currentNeedles)
		s.currentNeedles = []needle{nil}
		s.hasGap = true
	}
	if !isExact {
		s.updateBest(needles)
		return
	}
	var joinedNeedles []needle
	for _, head := range s.currentNeedles {
		for _, tail := range needles {
			joinedNeedles = append(joinedNeedles, slices.Concat(head, tail))
		}
	}
	s.currentNeedles = joinedNeedles
}

func (s *needleSequence) updateBest(needles []needle) {
	if needles != nil && (s.bestNeedles == nil || estimateCost(needles) < estimateCost(s.bestNeedles)) {
		s.bestNeedles = needles
	}
}

// extractFromClass returns the needles for a character class, given as pairs of inclusive bounds.
func (f *needleExtractor) extractFromClass(ranges []rune) (needles []needle, isExact bool) {
	var ascii []byte
	for pair := range slices.Chunk(ranges, 2) {
		for char := pair[0]; char <= pair[1]; char++ {
			switch {
			case char < utf8.RuneSelf:
				ascii = append(ascii, byte(char))
			case char == '\u212a' || char == '\u017f':
				if !slices.Contains(f.foldedRunes, char) {
					f.foldedRunes = append(f.foldedRunes, char)
				}
			case len(needles) == 4 || char == utf8.RuneError: // U+FFFD matches any invalid byte
				return nil, false
			default:
				needles = append(needles, newRuneNeedle(char))
			}
		}
	}
	if len(ascii) > 0 || needles == nil {
		needles = append(needles, needle{newByteSet(ascii...)})
	}
	return needles, true
}

func newRuneNeedle(char rune) (n needle) {
	for _, b := range []byte(string(char)) {
		n = append(n, newByteSet(b))
	}
	return n
}

func newByteSet(members ...byte) *byteSet {
	const frequentBytes = "etrnaiso0\t\n,"
	const moderateBytes = "cludpfmx().1/_=hgb2\""
	set := &byteSet{}
	for _, b := range members {
		set.isMember[b] = true
		switch {
		case b == ' ':
			set.probability += 0.15
		case strings.IndexByte(frequentBytes, b) >= 0:
			set.probability += 0.04
		case strings.IndexByte(moderateBytes, b) >= 0:
			set.probability += 0.015
		default:
			set.probability += 0.004
		}
	}
	set.probability = min(set.probability, 1)
	return set
}

// estimateCost estimates the verification cost per scanned byte. A candidate that matches only a
// needle's window is weighted at a tenth of a full match.
func estimateCost(needles []needle) (sum float64) {
	for _, n := range needles {
		_, window := n.findRarestWindow()
		sum += n.estimateProbability() + window/10
	}
	return sum
}

func (n needle) estimateProbability() float64 {
	product := 1.0
	for _, set := range n {
		product *= set.probability
	}
	return product
}

func (n needle) findRarestWindow() (offset int, probability float64) {
	probability = n[:min(windowSize, len(n))].estimateProbability()
	for i := 1; i+windowSize <= len(n); i++ {
		if o := n[i : i+windowSize].estimateProbability(); o < probability {
			offset = i
			probability = o
		}
	}
	return offset, probability
}
