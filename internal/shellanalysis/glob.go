package shellanalysis

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/errand/errand/internal/base/pathutil"
)

// expandBraces performs brace expansion on parts. A brace expression that would
// produce more than maxWords words is left unexpanded.
func expandBraces(parts []syntax.WordPart) [][]syntax.WordPart {
	words := [][]syntax.WordPart{nil}
	for _, part := range parts {
		alternatives := [][]syntax.WordPart{{part}}
		if braces, ok := part.(*syntax.BraceExp); ok {
			if expansions := expandBraceAlternatives(braces); len(expansions) > 0 && len(expansions)*len(words) <= maxWords {
				alternatives = expansions
			}
		}
		var extendedWords [][]syntax.WordPart
		for _, word := range words {
			for _, alternative := range alternatives {
				if len(alternatives) > 1 {
					word = slices.Clip(word)
				}
				extendedWords = append(extendedWords, append(word, alternative...))
			}
		}
		words = extendedWords
	}
	return words
}

func expandBraceAlternatives(braces *syntax.BraceExp) (alternatives [][]syntax.WordPart) {
	if !braces.Sequence {
		for _, element := range braces.Elems {
			alternatives = append(alternatives, expandBraces(element.Parts)...)
		}
		return alternatives
	}
	startLiteral := braces.Elems[0].Lit()
	endLiteral := braces.Elems[1].Lit()
	rangeStart, _ := strconv.Atoi(startLiteral)
	to, _ := strconv.Atoi(endLiteral)
	if len(braces.Elems) > 2 || strconv.Itoa(rangeStart) != startLiteral || strconv.Itoa(to) != endLiteral || rangeStart < 0 || to > maxWords {
		return nil
	}
	for n := rangeStart; n <= to; n++ {
		alternatives = append(alternatives, []syntax.WordPart{&syntax.Lit{Value: strconv.Itoa(n)}})
	}
	return alternatives
}

// indexWildcard returns the index of the first wildcard in pattern, or -1.
func indexWildcard(pattern string) int {
	lastBracket := strings.LastIndexByte(pattern, ']')
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '*', c == '?', c == '[' && i < lastBracket:
			return i
		}
	}
	return -1
}

// expandGlob returns the existing files that match pattern, or the unescaped pattern if none match.
func (a *analyzer) expandGlob(pattern string, s shellState) []string {
	wildcardIndex := indexWildcard(pattern)
	if wildcardIndex < 0 {
		return []string{Unescape(pattern, "")}
	}
	unknownMatches := []string{Unescape(pattern[:wildcardIndex], "") + unknownWords}
	if !IsKnown(s.resolvePath(pattern)) || strings.Contains(pattern, "[:") {
		return unknownMatches
	}
	matches := []string{""}
	for segment := range strings.SplitAfterSeq(pattern, "/") {
		if indexWildcard(segment) < 0 {
			for i := range matches {
				matches[i] += Unescape(segment, "")
			}
			continue
		}
		var ok bool
		matches, ok = a.expandGlobSegment(matches, segment, s)
		if !ok {
			return unknownMatches
		}
	}
	matches = slices.DeleteFunc(matches, func(match string) bool { return !pathutil.Exists(s.resolvePath(match)) })
	if len(matches) == 0 {
		return []string{Unescape(pattern, "")}
	}
	return matches
}

func (a *analyzer) expandGlobSegment(dirs []string, segment string, s shellState) (matches []string, ok bool) {
	pattern := strings.TrimSuffix(segment, "/")
	slash := segment[len(pattern):]
	pattern = strings.ReplaceAll(pattern, "[!", "[^")
	for _, dir := range dirs {
		if a.dirEntryCount > maxDirEntries {
			return nil, false
		}
		entries, _ := os.ReadDir(s.resolvePath(dir))
		a.dirEntryCount += 1 + len(entries)
		for _, entry := range entries {
			isMatch, err := path.Match(pattern, entry.Name())
			if err != nil || len(matches) > maxWords {
				return nil, false
			}
			if isMatch && (entry.Name()[0] != '.' || strings.HasPrefix(Unescape(pattern, ""), ".")) {
				matches = append(matches, dir+entry.Name()+slash)
			}
		}
	}
	return matches, true
}
