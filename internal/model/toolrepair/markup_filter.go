package toolrepair

import (
	"strings"

	"github.com/errand/errand/llm"
)

// markupFilter forwards text deltas up to the first that may start a call, and
// buffers the rest until the reply is complete.
type markupFilter struct {
	onDelta     func(llm.Delta)
	text        strings.Builder
	sentBytes   int
	isBuffering bool
}

// getListener returns the delta callback for the provider, or nil if onDelta is nil.
func (f *markupFilter) getListener() func(llm.Delta) {
	if f.onDelta == nil {
		return nil
	}
	return f.receiveDelta
}

func (f *markupFilter) receiveDelta(delta llm.Delta) {
	if delta.Thinking {
		f.onDelta(delta)
		return
	}
	if f.isBuffering {
		return
	}
	f.text.WriteString(delta.Text)
	text := f.text.String()
	if f.sentBytes == 0 {
		start := strings.TrimSpace(text)
		f.isBuffering = strings.IndexAny(start, "{[`") == 0
		if f.isBuffering || start == "" {
			return
		}
	}
	end := len(text)
	for i := f.sentBytes; i < end; i++ {
		for _, marker := range callMarkers {
			if strings.HasPrefix(text[i:], marker) {
				end = i
				f.isBuffering = true
			} else if strings.HasPrefix(marker, text[i:]) {
				end = i
			}
		}
	}
	if end > f.sentBytes {
		f.onDelta(llm.Delta{Text: text[f.sentBytes:end]})
		f.sentBytes = end
	}
}

// flushBuffer forwards the part of the reply's final text that was buffered.
func (f *markupFilter) flushBuffer(finalText string) {
	remainder, ok := strings.CutPrefix(finalText, f.text.String()[:f.sentBytes])
	if ok && remainder != "" && f.onDelta != nil {
		f.onDelta(llm.Delta{Text: remainder})
	}
}

// ForwardReasoning returns a callback that passes only reasoning deltas to
// onDelta, for a request whose text is not the model's answer.
func ForwardReasoning(onDelta func(llm.Delta)) func(llm.Delta) {
	if onDelta == nil {
		return nil
	}
	return func(delta llm.Delta) {
		if delta.Thinking {
			onDelta(delta)
		}
	}
}
