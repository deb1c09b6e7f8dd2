package sdkprotocol

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/llm"
)

// sessionWriter serializes the output of the session's goroutines, and ensures that each turn and each
// session failure produces exactly one result.
type sessionWriter struct {
	printer      output.Printer
	stream       *output.StreamJSON
	console      *output.Console
	reportsState bool
	// abort cancels the session. It is called when a write fails.
	abort context.CancelCauseFunc

	mu             sync.Mutex
	isBusy, inTurn bool
	// lastResult is the most recent result that was written.
	lastResult errand.Result
	// isClosed is set by Result. It suppresses later output from a turn that did not stop.
	isClosed bool
}

func (s *sessionWriter) writeLocked(writeOutput func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		return nil
	}
	err := writeOutput()
	s.abortOnWriteError(err)
	return err
}

func (s *sessionWriter) abortOnWriteError(err error) {
	if err != nil {
		s.abort(agent.Fail(agent.DuringExecution, "cannot write the output: %v", err))
	}
}

// Init implements output.Printer.
func (s *sessionWriter) Init(info errand.Info) error {
	return s.writeLocked(func() error { return s.printer.Init(info) })
}

// Event implements output.Printer.
func (s *sessionWriter) Event(event errand.Event) error {
	return s.writeLocked(func() error {
		_ = s.console.Event(event)
		return s.printer.Event(event)
	})
}

// Result implements output.Printer.
func (s *sessionWriter) Result(result errand.Result) error {
	return s.writeLocked(func() error {
		s.isClosed = true
		result.SessionID = s.stream.SessionID
		if !s.inTurn && result.ExitCode == s.lastResult.ExitCode && slices.Equal(result.Errors, s.lastResult.Errors) {
			return nil
		}
		if !s.inTurn {
			// The last turn's result already reported these fields.
			result.Text = ""
			result.Turns = 0
			result.Denials = []agent.Denial{}
			result.Usage = llm.Usage{}
			result.StructuredOutput = nil
			result.StopReason = ""
		}
		return s.printer.Result(result)
	})
}

func (s *sessionWriter) reportSessionStart(info errand.Info) {
	_ = s.writeLocked(func() error {
		s.stream.SessionID = info.SessionID
		return s.console.Init(info)
	})
}

func (s *sessionWriter) beginTurn(info errand.Info, promptID string) {
	_ = s.writeLocked(func() error {
		s.inTurn = true
		s.stream.PromptID = promptID
		return s.printer.Init(info)
	})
}

func (s *sessionWriter) endTurn(result errand.Result) {
	_ = s.writeLocked(func() error {
		s.console.Clear()
		err := s.printer.Result(result)
		s.inTurn = false
		s.lastResult = result
		s.stream.PromptID = ""
		return err
	})
}

func (s *sessionWriter) setBusy(isBusy bool) {
	_ = s.writeLocked(func() error {
		if !s.reportsState || isBusy == s.isBusy {
			return nil
		}
		s.isBusy = isBusy
		if isBusy {
			return s.stream.WriteState("running")
		}
		return s.stream.WriteState("idle")
	})
}

func (s *sessionWriter) printWarning(format string, args ...any) {
	_ = s.Event(errand.Notice{Kind: agent.Warning, Text: fmt.Sprintf(format, args...)})
}

func (s *sessionWriter) reportInvalidLine(line int, cause error) {
	_ = s.writeLocked(func() error {
		s.console.Warn(fmt.Sprintf("skipped line %d of stdin: %v", line, cause))
		return s.stream.WriteInputError(line, cause)
	})
}
