package errand

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/secret/redact"
	"github.com/errand/errand/internal/session"
)

// Event is one of twelve types: [TurnStart], [TextDelta], [AssistantMessage], [ToolCall],
// [ToolProgress], [ToolResult], [ToolDenied], [Retry], [Compacted], [Usage], [Notice] and [Done].
// Use a type switch to distinguish them.
type Event = agent.Event

type (
	// TurnStart precedes each request to the model.
	TurnStart = agent.TurnStart
	// TextDelta is a fragment of a streamed reply.
	TextDelta = agent.TextDelta
	// AssistantMessage is a complete reply.
	AssistantMessage = agent.AssistantMessage
	// ToolCall reports that the model has called a tool.
	ToolCall = agent.ToolCall
	// ToolProgress is output of a call that is still running.
	ToolProgress = agent.ToolProgress
	// ToolResult is the result of a call.
	ToolResult = agent.ToolResult
	// ToolDenied reports that a call was denied.
	ToolDenied = agent.ToolDenied
	// Retry reports that a request will be sent again.
	Retry = agent.Retry
	// Compacted reports that the history was compacted.
	Compacted = agent.Compacted
	// Usage reports the tokens and the cost of one request.
	Usage = agent.Usage
	// Notice reports a warning, a model switch, a check or a hook execution.
	Notice = agent.Notice
)

// Done is the last event of every prompt.
type Done struct {
	agent.Scope
	// Result is the value that [Agent.Run] returns.
	Result Result `json:"-"`
}

// Type implements [Event].
func (Done) Type() string { return "done" }

// eventStream serializes the events of one agent. Each event is masked, then saved, and only
// then delivered, so that a killed run has saved everything that it has shown.
type eventStream struct {
	logger *slog.Logger

	mu sync.Mutex
	// masker and session are nil during the first steps of start-up.
	masker    *secret.Masker
	session   *session.Manager
	filter    redact.Filter
	observers []func(Event)
	// listener receives only the events of the current prompt.
	listener func(Event)
}

// newEventStream returns a stream for c's observer and logger, and emits the warnings of c's settings.
func newEventStream(c *resolvedConfig) *eventStream {
	s := &eventStream{logger: c.options.Log}
	if c.options.Observe != nil {
		s.prependObserver(c.options.Observe)
	}
	for _, warning := range c.settings.Warnings {
		s.emitWarning(warning)
	}
	return s
}

// setMasker must be called during start-up, before any concurrent use.
func (s *eventStream) setMasker(masker *secret.Masker) { s.masker = masker }

func (s *eventStream) setSession(manager *session.Manager) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session = manager
}

func (s *eventStream) prependObserver(observer func(Event)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = slices.Insert(s.observers, 0, observer)
}

func (s *eventStream) setListener(listener func(Event)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = listener
}

func (s *eventStream) emitEvent(event Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range s.filter.FilterEvent(s.masker, event) {
		if _, isDelta := event.(TextDelta); !isDelta {
			s.saveEvent(event)
		}
		s.notifyObservers(event)
	}
}

func (s *eventStream) emitWarning(text string) { s.emitEvent(Notice{Kind: agent.Warning, Text: text}) }

func (s *eventStream) emitHookReport(report hook.Report) {
	kind := agent.HookStarted
	if report.Done {
		kind = agent.HookFinished
		// The output may contain a secret from a file that the hook has just created.
		s.masker.ReadFiles()
	}
	s.emitEvent(Notice{Kind: kind, Hook: &agent.HookRun{
		ID: report.ID, Name: report.Name, Event: string(report.Event),
		Stdout: report.Stdout, Stderr: report.Stderr, ExitCode: report.ExitCode, Outcome: report.Outcome,
	}})
}

func (s *eventStream) saveEvent(event Event) {
	if s.logger != nil {
		s.logger.Debug(event.Type(), "event", event)
	}
	if s.session == nil {
		return
	}
	err := s.session.SaveEvent(event)
	if done, ok := event.(Done); ok {
		err = errors.Join(err, s.session.Session().Finish(done.Result.toSessionOutcome()))
	}
	s.warnIfUnsaved(err)
}

// importEvents saves the events of an attempt's conversation to the session, without delivering them.
func (s *eventStream) importEvents(events []Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnIfUnsaved(s.session.ImportEvents(events))
}

func (s *eventStream) warnIfUnsaved(err error) {
	if err != nil {
		s.notifyObservers(Notice{Kind: agent.Warning, Text: "cannot write the session log, so later events are not saved: " + s.masker.MaskText(err.Error())})
	}
}

func (s *eventStream) notifyObservers(event Event) {
	for _, observer := range s.observers {
		observer(event)
	}
	if s.listener != nil {
		s.listener(event)
	}
}

func (s *eventStream) maskFailure(failure *agent.Failure) *agent.Failure {
	return redact.MaskFailure(s.masker, failure)
}
