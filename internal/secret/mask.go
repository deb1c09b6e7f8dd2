package secret

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask is the replacement text for a secret. It needs no escaping in JSON.
const Mask = "[masked secret]"

// Masker replaces known secrets in text. It is safe for concurrent use, and a nil Masker masks nothing.
type Masker struct {
	files     Files
	readFiles sync.Once
	addMutex  sync.Mutex
	index     atomic.Pointer[secretIndex]
}

// NewMasker returns a Masker for values, such as those from [Env.Values]. It reads no file until
// [Masker.ReadFiles] is called.
func NewMasker(values []string, files Files) *Masker {
	m := &Masker{files: files}
	m.Add(values...)
	return m
}

// Add registers values as secrets. Values shorter than minLength are ignored.
func (m *Masker) Add(values ...string) {
	var allValues []string
	for _, value := range values {
		if len(value) >= minLength {
			// Tools also print JSON, so register the escaped forms too.
			quoted := quoteJSON(value)
			forHTML, _ := json.Marshal(value)
			allValues = append(allValues, strings.Clone(value), string(quoted[1:len(quoted)-1]), string(forHTML[1:len(forHTML)-1]))
		}
	}
	if m == nil || len(allValues) == 0 {
		return
	}
	m.addMutex.Lock()
	defer m.addMutex.Unlock()
	if previousIndex := m.index.Load(); previousIndex != nil {
		allValues = append(allValues, previousIndex.values...)
	}
	m.index.Store(newIndex(allValues))
}

func (m *Masker) loadIndex() *secretIndex {
	if m == nil {
		return nil
	}
	return m.index.Load()
}

// MaskText returns text with each secret replaced by [Mask].
func (m *Masker) MaskText(text string) string {
	return maskSpans(text, m.loadIndex().findSpans(text))
}

// MaskJSON masks the string literals in data regardless of their escaping, and keeps the JSON valid.
// It returns data itself if there is no secret.
func (m *Masker) MaskJSON(data []byte) []byte {
	if m.loadIndex() == nil {
		return data
	}
	var out []byte
	copiedOffset := 0
	for start, end := findStringLiteral(data, 0); start >= 0; start, end = findStringLiteral(data, end) {
		text := string(data[start+1 : end-1])
		if strings.Contains(text, `\`) {
			_ = json.Unmarshal(data[start:end], &text) // With an invalid escape, the raw text is searched.
		}
		if masked := m.MaskText(text); masked != text {
			out = append(append(out, data[copiedOffset:start]...), quoteJSON(masked)...)
			copiedOffset = end
		}
	}
	if out == nil {
		return data
	}
	return append(out, data[copiedOffset:]...)
}

// findStringLiteral returns the span, including quotes, of the first string literal at or after
// startOffset, or -1, -1.
func findStringLiteral(data []byte, startOffset int) (start, end int) {
	offset := bytes.IndexByte(data[startOffset:], '"')
	if offset < 0 {
		return -1, -1
	}
	start = startOffset + offset
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return start, i + 1
		}
	}
	return -1, -1
}

func quoteJSON(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // The only error is invalid UTF-8, which it replaces.
	return quoted
}

// Stream masks a text that arrives in chunks.
type Stream struct {
	masker      *Masker
	pendingText string
}

// NewStream returns a new Stream that uses m.
func (m *Masker) NewStream() *Stream { return &Stream{masker: m} }

// MaskChunk appends chunk and returns the masked text that is safe to emit. It buffers only a suffix
// that could be the prefix of a secret.
func (s *Stream) MaskChunk(chunk string) string {
	text := s.pendingText + chunk
	secrets := s.masker.loadIndex()
	spans := secrets.findSpans(text)
	safeLength := secrets.findPartialMatch(text)
	for len(spans) > 0 && spans[len(spans)-1].end > safeLength {
		safeLength = min(safeLength, spans[len(spans)-1].start)
		spans = spans[:len(spans)-1]
	}
	s.pendingText = text[safeLength:]
	return maskSpans(text[:safeLength], spans)
}

// Flush returns the masked buffered text and resets the Stream for reuse.
func (s *Stream) Flush() string {
	remainder := s.masker.MaskText(s.pendingText)
	s.pendingText = ""
	return remainder
}

// CheckWrite returns an error if newContent contains more occurrences of [Mask] than oldContent, because
// the write would replace a real value with the mask.
func CheckWrite(oldContent, newContent string) error {
	if strings.Count(newContent, Mask) <= strings.Count(oldContent, Mask) {
		return nil
	}
	return errors.New("nothing was written: " + Mask + " is a placeholder for a redacted value, and would overwrite that value; " +
		"use Edit on the surrounding text, and omit the masked text from old_string and new_string")
}

type byteSpan struct{ start, end int }

func maskSpans(text string, spans []byteSpan) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	copiedOffset := 0
	for _, s := range spans {
		out.WriteString(text[copiedOffset:s.start])
		out.WriteString(Mask)
		copiedOffset = s.end
	}
	out.WriteString(text[copiedOffset:])
	return out.String()
}

// mergeSpans sorts spans and merges overlapping ones, so that both secrets are masked completely.
func mergeSpans(spans []byteSpan) []byteSpan {
	slices.SortFunc(spans, func(a, b byteSpan) int { return cmp.Compare(a.start, b.start) })
	mergedSpans := spans[:0]
	for _, s := range spans {
		if lastIndex := len(mergedSpans) - 1; lastIndex >= 0 && s.start < mergedSpans[lastIndex].end {
			mergedSpans[lastIndex].end = max(mergedSpans[lastIndex].end, s.end)
		} else {
			mergedSpans = append(mergedSpans, s)
		}
	}
	return mergedSpans
}
