package search

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/errand/errand/internal/base/nofollow"
)

// MaxLineText is the maximum number of bytes returned per line.
const MaxLineText = 400

// maxSpans is the maximum number of matches located per line, or per file in a multiline search.
const maxSpans = 100_000

var errTooManyMatches = errors.New("exceeds the limit of 100,000 matches")

// fileScanner searches files sequentially on one goroutine.
type fileScanner struct {
	Query
	matcher        patternMatcher
	opener         nofollow.Opener
	chunks         chunker
	remainingLines int // number of lines that the batch can still return

	result        Match
	lineNumber    int    // number of the last line consumed
	pendingAfter  int    // number of trailing context lines still to emit
	beforeContext []Line // leading context for the next match
}

func (s *fileScanner) scanFiles(ctx context.Context, files []Entry) (matches []Match) {
	defer s.opener.Close()
	s.remainingLines = s.MaxLines
	for _, file := range files {
		if ctx.Err() != nil || s.isDone() {
			break
		}
		s.result = Match{Entry: file}
		s.lineNumber = 0
		s.pendingAfter = 0
		s.beforeContext = nil
		if file.Err == nil {
			if err := s.scanFile(ctx, file.Path); err != nil {
				s.result.Err = err
			}
		}
		if s.result.Count > 0 || s.result.Err != nil {
			matches = append(matches, s.result)
		}
		s.result.Count = 0
	}
	return matches
}

func (s *fileScanner) isDone() bool {
	return s.Mode == ModeNames && s.result.Count > 0 || s.Mode == ModeLines && s.remainingLines <= 0
}

func (s *fileScanner) scanFile(ctx context.Context, path string) error {
	file, err := s.opener.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.chunks.forEachChunk(file, s.Pattern.multiline, func(text []byte, isLastChunk bool) bool {
		if !s.Pattern.matchesCR {
			text = normalizeToLF(text)
		}
		if s.Pattern.multiline {
			s.scanMultiline(text)
		} else {
			s.scanLines(text, isLastChunk)
		}
		return !s.isDone() && (isLastChunk || ctx.Err() == nil)
	})
}

func (s *fileScanner) scanLines(text []byte, isLastChunk bool) {
	for !s.isDone() {
		offset := s.matcher.findFirstLine(text)
		if offset < 0 {
			s.skipLines(text, isLastChunk)
			return
		}
		s.result.Count++
		to := findLineEnd(text, offset)
		if s.Mode == ModeLines {
			startOffset := findLineStart(text, offset)
			s.skipLines(text[:startOffset], false)
			s.emitMatchingLine(trimNewline(text[startOffset:to]))
		}
		text = text[to:]
	}
}

func (s *fileScanner) emitMatchingLine(line []byte) {
	s.lineNumber++
	if s.OnlyMatching {
		for _, part := range s.Pattern.exactRegexp.FindAll(line, maxSpans) {
			if len(part) > 0 && s.remainingLines > 0 {
				s.emitMatch(newExcerpt(s.lineNumber, part, 0))
			}
		}
		return
	}
	focusOffset := 0
	if len(line) > MaxLineText {
		focusOffset = s.locateMatch(line)
	}
	s.emitMatch(newExcerpt(s.lineNumber, line, focusOffset))
}

// locateMatch returns the approximate start offset of the first match in a long line. Package
// regexp is slow, so it runs only on the bytes before the match end that the DFA found.
func (s *fileScanner) locateMatch(line []byte) int {
	end := max(s.matcher.dfa.findMatch(line), 0)
	startOffset := max(end-MaxLineText/2, 0)
	if span := s.Pattern.exactRegexp.FindIndex(line[startOffset:min(end+1, len(line))]); span != nil {
		return startOffset + span[0]
	}
	return startOffset
}

// scanMultiline searches the complete text of a file for matches that can span lines.
func (s *fileScanner) scanMultiline(text []byte) {
	if !s.matcher.matchesAnywhere(text) {
		return
	}
	if s.Mode == ModeNames {
		s.result.Count = 1
		return
	}
	consumedBytes := 0 // offset of the first unconsumed line
	spans := s.Pattern.exactRegexp.FindAllIndex(text, maxSpans)
	if len(spans) == maxSpans {
		s.result.Err = errTooManyMatches
	}
	for _, span := range spans {
		s.result.Count++
		if s.Mode == ModeCounts || s.isDone() {
			continue
		}
		if s.OnlyMatching {
			s.skipLines(text[consumedBytes:span[0]], false)
			for line := range bytes.Lines(text[span[0]:span[1]]) {
				s.emitMatch(newExcerpt(s.lineNumber+1, trimNewline(line), 0))
				s.lineNumber += len(line) - len(trimNewline(line))
			}
			consumedBytes = span[1]
		} else if final := max(span[0], span[1]-1); final >= consumedBytes {
			startOffset := findLineStart(text, max(span[0], consumedBytes))
			to := findLineEnd(text, final)
			s.skipLines(text[consumedBytes:startOffset], false)
			for line := range bytes.Lines(text[startOffset:to]) {
				s.lineNumber++
				s.emitMatch(newExcerpt(s.lineNumber, trimNewline(line), max(span[0]-startOffset, 0)))
				startOffset += len(line)
			}
			consumedBytes = to
		}
	}
	s.skipLines(text[consumedBytes:], true)
}

// emitMatch appends a matching line, preceded by its leading context.
func (s *fileScanner) emitMatch(line Line) {
	s.appendLines(s.beforeContext...)
	s.appendLines(line)
	s.beforeContext = nil
	s.pendingAfter = s.After
}

func (s *fileScanner) appendLines(lines ...Line) {
	lines = lines[:min(len(lines), s.remainingLines)]
	s.result.Lines = append(s.result.Lines, lines...)
	s.remainingLines -= len(lines)
}

// skipLines consumes non-matching lines, collecting trailing context from the start of text and
// leading context from its end.
func (s *fileScanner) skipLines(text []byte, isLastChunk bool) {
	if s.Mode != ModeLines {
		return
	}
	for ; s.pendingAfter > 0 && len(text) > 0; s.pendingAfter-- {
		to := findLineEnd(text, 0)
		s.lineNumber++
		s.appendLines(newContextLine(s.lineNumber, text[:to]))
		text = text[to:]
	}
	if isLastChunk {
		return
	}
	s.lineNumber += bytes.Count(text, []byte("\n"))
	var tail []Line
	for len(tail) < s.Before && len(text) > 0 {
		startOffset := findLineStart(text, len(text)-1)
		tail = append(tail, newContextLine(s.lineNumber-len(tail), text[startOffset:]))
		text = text[:startOffset]
	}
	slices.Reverse(tail)
	s.beforeContext = append(s.beforeContext, tail...)
	s.beforeContext = s.beforeContext[max(len(s.beforeContext)-s.Before, 0):]
}

func trimNewline(line []byte) []byte { return bytes.TrimSuffix(line, []byte("\n")) }

func newContextLine(lineNumber int, text []byte) Line {
	line := newExcerpt(lineNumber, trimNewline(text), 0)
	line.IsContext = true
	return line
}

// newExcerpt returns at most MaxLineText bytes of text around focusOffset, without splitting a rune.
func newExcerpt(lineNumber int, text []byte, focusOffset int) Line {
	startOffset := max(min(focusOffset-MaxLineText/4, len(text)-MaxLineText), 0)
	to := min(startOffset+MaxLineText, len(text))
	for range utf8.UTFMax - 1 {
		if startOffset > 0 && !utf8.RuneStart(text[startOffset]) {
			startOffset++
		}
		if to < len(text) && !utf8.RuneStart(text[to]) {
			to--
		}
	}
	return Line{Number: lineNumber, Text: string(text[startOffset:to]), TruncatedLeft: startOffset > 0, TruncatedRight: to < len(text)}
}
