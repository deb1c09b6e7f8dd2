// Package sdkprotocol implements Claude Code's control protocol, which the Claude Agent SDKs
// use to control an agent over stdin and stdout.
//
// One goroutine reads input lines and sends them in order to Serve, which is the only owner
// of the prompt queue. Each prompt runs in its own goroutine, so that Serve can interrupt it
// and deliver the host's responses to it.
package sdkprotocol

import (
	"context"
	"io"
	"runtime/debug"
	"sync/atomic"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

// Config contains the session options that come from the command line.
type Config struct {
	// Options are merged with those in the host's initialize request.
	Options errand.Options
	// Files are attached to the first prompt.
	Files []string
	Input io.Reader

	// Printer writes each turn to Stream and, optionally, to a transcript.
	Printer output.Printer
	Stream  *output.StreamJSON
	Console *output.Console

	// HostHandlesPermissions sends permission prompts to the host as can_use_tool requests.
	HostHandlesPermissions bool
	// ReportState notifies an SDK when the prompt queue is empty. Without it, the SDK closes stdin after
	// the first result and cannot respond to later permission prompts.
	ReportState bool
}

// Session connects one agent to its host process.
type Session struct {
	config Config
	writer *sessionWriter
	host   *hostClient

	// agent is started by the first line that requires it, because initialize can change its options.
	agent *errand.Agent
	info  errand.Info
	// started tells the reader goroutine that the agent has started.
	started atomic.Bool
	// initRequest is the initialize request that the agent was started with.
	initRequest initializeRequest
	// allHooksApplied is false if any callback in initRequest was skipped.
	allHooksApplied bool

	queue []queuedPrompt
	// cancelTurn is non-nil while a turn is running. The turn sends its result on turnResults.
	cancelTurn  context.CancelCauseFunc
	turnResults chan errand.Result
	// lastResult is the result of the most recent turn.
	lastResult errand.Result
}

// New returns a session. The caller must call Close.
func New(config Config) *Session {
	writer := &sessionWriter{printer: config.Printer, stream: config.Stream, console: config.Console, reportsState: config.ReportState}
	return &Session{config: config, writer: writer, host: newHostClient(config.Stream.Lines), turnResults: make(chan errand.Result, 1)}
}

// Serve processes input until it reaches EOF and all queued prompts have finished, or until ctx is
// canceled. It returns the last turn's result, or the failure that aborted the session. Failures of
// earlier turns are not included, because each was already reported to the host.
func (s *Session) Serve(ctx context.Context) errand.Result {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s.writer.abort = abort
	s.lastResult = errand.Failed(ctx, errand.ErrNoPrompt)

	lines := s.readInput(ctx)
	for lines != nil || s.cancelTurn != nil {
		select {
		case line, isOpen := <-lines:
			if !isOpen {
				lines = nil
				s.host.disconnect()
			} else if err := s.handleLine(ctx, line); err != nil {
				return s.abortWithError(ctx, err)
			}
		case result := <-s.turnResults:
			s.finishTurn(result)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return s.abortWithError(ctx, ctx.Err())
		}
		s.startNextTurn(ctx)
	}
	return s.lastResult
}

// abortWithError cancels the current turn, waits for it to finish, and discards the queued prompts.
func (s *Session) abortWithError(ctx context.Context, err error) errand.Result {
	failure := agent.FailureOf(ctx, err)
	if s.cancelTurn != nil {
		s.cancelTurn(failure)
	}
	s.host.disconnect()
	if s.cancelTurn != nil {
		s.finishTurn(<-s.turnResults)
	}
	return s.lastResult.With(failure)
}

// Printer returns the printer for the final result of the process. It skips that result if the last
// turn's result has the same exit code and errors.
func (s *Session) Printer() output.Printer { return s.writer }

// Close closes the agent.
func (s *Session) Close() error {
	if s.agent == nil {
		return nil
	}
	return s.agent.Close()
}

// handleLine processes one input line. It returns an error, which ends the session, only if the agent
// fails to start.
func (s *Session) handleLine(ctx context.Context, line inputLine) error {
	switch {
	case line.Type == "user":
		if err := s.startAgent(ctx, s.config.Options); err != nil {
			return err
		}
		s.queue = append(s.queue, parsePrompt(line))
	case line.Type == "control_request" && line.RequestID != "":
		return s.handleControlRequest(ctx, line)
	case line.Type == "control_response" && line.err == nil:
		s.host.deliverResponse(line.Response)
	default:
		s.host.deliverResponse(line.Response) // fails the pending request with this ID, if any
		s.writer.reportInvalidLine(line.lineNumber, line.err)
	}
	return nil
}

func (s *Session) startAgent(ctx context.Context, options errand.Options) (err error) {
	if s.agent != nil {
		return nil
	}
	options.Observe = func(event errand.Event) { _ = s.writer.Event(event) }
	if s.config.HostHandlesPermissions {
		options.CanUseTool = s.canUseTool
	}
	s.agent, err = errand.New(ctx, options)
	if err != nil {
		return err
	}
	s.info = s.agent.Info()
	s.lastResult = errand.Failed(ctx, nil)
	s.lastResult.SessionID = s.info.SessionID
	s.started.Store(true)
	s.writer.reportSessionStart(s.info)
	return nil
}

// startNextTurn starts the next queued prompt, unless a turn is running.
func (s *Session) startNextTurn(ctx context.Context) {
	if s.cancelTurn != nil {
		return
	}
	s.writer.setBusy(len(s.queue) > 0)
	if len(s.queue) == 0 {
		return
	}
	nextPrompt := s.queue[0]
	s.queue[0] = queuedPrompt{}
	s.queue = s.queue[1:]
	nextPrompt.Files = s.config.Files
	s.config.Files = nil
	s.writer.beginTurn(s.agent.Info(), nextPrompt.id)

	ctx, interrupt := context.WithCancelCause(ctx)
	s.cancelTurn = interrupt
	go func(previousTurn errand.Result) { s.turnResults <- s.runTurn(ctx, nextPrompt, previousTurn) }(s.lastResult)
}

// finishTurn writes the turn's result. It must run on the Serve goroutine, so that an interrupt sent
// after the result cannot be applied to the finished turn.
func (s *Session) finishTurn(result errand.Result) {
	s.cancelTurn(nil)
	s.cancelTurn = nil
	s.lastResult = result
	s.writer.endTurn(result)
}

func (s *Session) runTurn(ctx context.Context, nextPrompt queuedPrompt, previousTurn errand.Result) (result errand.Result) {
	// The result of a turn that did not run still includes the cumulative cost and usage.
	newFailedResult := func(failure *agent.Failure) errand.Result {
		result := errand.Failed(context.WithoutCancel(ctx), failure)
		result.SessionID = previousTurn.SessionID
		result.CostUSD = previousTurn.CostUSD
		result.ModelUsage = previousTurn.ModelUsage
		return result
	}
	defer func() {
		if panicValue := recover(); panicValue != nil {
			failure := agent.Fail(agent.Internal, "%v\n%s", panicValue, debug.Stack())
			s.writer.abort(failure)
			result = newFailedResult(failure)
		}
	}()
	if nextPrompt.parseFailure != nil {
		return newFailedResult(nextPrompt.parseFailure)
	}
	return s.agent.Run(ctx, nextPrompt.Prompt)
}
