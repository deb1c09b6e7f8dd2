package output

import (
	"io"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/sanitize"
)

// StreamedText prints the text of each reply as it streams.
type StreamedText struct {
	W io.Writer
	// replyStarted reports whether a text delta of the current reply has been printed.
	replyStarted bool
	// needsNewline reports whether the last line printed is unterminated.
	needsNewline bool
}

// Init implements Printer.
func (*StreamedText) Init(errand.Info) error { return nil }

// Result implements Printer.
func (*StreamedText) Result(errand.Result) error { return nil }

// Event implements Printer.
func (s *StreamedText) Event(event errand.Event) (err error) {
	if event.Subagent() != "" {
		return nil
	}
	switch e := event.(type) {
	case errand.TextDelta:
		if !e.Thinking {
			s.replyStarted = true
			err = s.writeText(e.Text)
		}
		return err
	case errand.AssistantMessage:
		if !s.replyStarted {
			err = s.writeText(e.Text)
		}
		s.replyStarted = false
	case errand.Retry, errand.Done:
		s.replyStarted = false
	}
	if s.needsNewline && err == nil {
		err = s.writeText("\n")
	}
	return err
}

func (s *StreamedText) writeText(text string) error {
	if text == "" {
		return nil
	}
	s.needsNewline = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(s.W, sanitize.Text(text))
	return err
}
