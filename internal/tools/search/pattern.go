package search

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
)

// Pattern is a compiled regular expression. A prefilter finds candidate lines, a DFA confirms
// them, and package regexp locates the match within a line if that is needed.
type Pattern struct {
	multiline   bool
	matchesCR   bool // if false, CRLF is normalized to LF
	prefilter   *teddyPrefilter
	prog        *syntax.Prog
	exactRegexp *regexp.Regexp
}

// Compile parses expr as RE2 syntax. Matches can span lines if expr contains a newline or
// multiline is set; multiline also makes "." match a newline.
func Compile(expr string, ignoreCase, multiline bool) (*Pattern, error) {
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, err // parsed without flags, so that the error quotes only expr
	}
	if ignoreCase {
		expr = "(?i)" + expr
	}
	if multiline {
		expr = "(?ms)" + expr
	} else if containsLiteral(tree, '\n') {
		multiline = true
		expr = "(?m)" + expr
	}
	tree, err = syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, err
	}
	tree = tree.Simplify()
	p := &Pattern{multiline: multiline, matchesCR: containsLiteral(tree, '\r'), prefilter: newPrefilter(extractNeedles(tree))}
	p.prog, err = syntax.Compile(tree)
	if err != nil {
		return nil, err
	}
	p.exactRegexp, err = regexp.Compile(expr)
	return p, err
}

func containsLiteral(re *syntax.Regexp, char rune) bool {
	return re.Op == syntax.OpLiteral && slices.Contains(re.Rune, char) ||
		slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return containsLiteral(sub, char) })
}

// patternMatcher is a Pattern with the mutable state of one goroutine.
type patternMatcher struct {
	*Pattern
	dfa *lazyDFA
}

func (p *Pattern) newMatcher() patternMatcher { return patternMatcher{p, newDFA(p.prog, p.multiline)} }

// findFirstLine returns an offset in the first matching line of text, or -1.
func (m patternMatcher) findFirstLine(text []byte) int {
	if m.prefilter == nil {
		return m.dfa.findMatch(text)
	}
	for scannedBytes := 0; ; {
		offset := m.prefilter.findCandidate(text[scannedBytes:])
		if offset < 0 {
			return -1
		}
		startOffset := findLineStart(text, scannedBytes+offset)
		scannedBytes = findLineEnd(text, scannedBytes+offset)
		if m.dfa.findMatch(text[startOffset:scannedBytes]) >= 0 {
			return startOffset
		}
	}
}

// matchesAnywhere reports whether a multiline pattern matches anywhere in text.
func (m patternMatcher) matchesAnywhere(text []byte) bool {
	return (m.prefilter == nil || m.prefilter.findCandidate(text) >= 0) && m.dfa.findMatch(text) >= 0
}

func findLineStart(text []byte, offset int) int { return bytes.LastIndexByte(text[:offset], '\n') + 1 }

// findLineEnd returns the start offset of the line after the one that contains offset.
func findLineEnd(text []byte, offset int) int {
	if n := bytes.IndexByte(text[offset:], '\n'); n >= 0 {
		return offset + n + 1
	}
	return len(text)
}
