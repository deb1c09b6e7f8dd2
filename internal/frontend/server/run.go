package server

import (
	"context"
	"encoding/json"
	"runtime/debug"
	"strconv"
	"sync"
	"time"
	"uuid"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

// run is one prompt executed by a dedicated agent. After it ends, only its journal and status are
// retained.
type run struct {
	id        string
	createdAt time.Time
	journal   *journal
	cancel    context.CancelCauseFunc
	ended     chan struct{}

	mu              sync.Mutex
	info            errand.Info
	questionCount   int
	pendingQuestion *permissionQuestion
	// subtype and exitCode are copied from the result when the run ends.
	subtype  string
	exitCode *int
}

// runStatus is the API representation of a run.
type runStatus struct {
	ID        string              `json:"id"`
	State     string              `json:"state"`
	SessionID string              `json:"session_id"`
	Dir       string              `json:"cwd"`
	Model     string              `json:"model"`
	Created   time.Time           `json:"created"`
	Events    int64               `json:"last_event_id"`
	Question  *permissionQuestion `json:"question,omitempty"`
	Subtype   string              `json:"subtype,omitempty"`
	ExitCode  *int                `json:"exit_code,omitempty"`
}

type permissionQuestion struct {
	QuestionID string `json:"question_id"`
	agent.Scope
	agent.CallRef
	Input  json.RawMessage `json:"tool_input"`
	Reason string          `json:"reason"`
	Diff   string          `json:"diff,omitempty"`

	reply chan permissionAnswer
}

type permissionAnswer struct {
	ID      string `json:"question_id"`
	Allow   bool   `json:"allow"`
	Message string `json:"message,omitempty"`
}

// launchRun starts a run for req and returns without waiting for its result. If requestCtx is canceled
// during start-up, the run is canceled, because the client would never receive its ID. The caller must
// release the run's journal.
func (s *Server) launchRun(requestCtx context.Context, req *runRequest) (_ *run, err error) {
	options, err := s.limits.buildRunOptions(req)
	if err != nil {
		return nil, err
	}
	if err := s.runs.acquireSlot(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	r := &run{id: uuid.New().String(), createdAt: time.Now().UTC(), cancel: cancel, ended: make(chan struct{})}
	isStarted := false
	defer func() {
		if !isStarted {
			cancel(nil)
			s.runs.releaseSlot(r)
		}
	}()
	r.journal, err = newJournal(s.tempDir, func(err error) {
		cancel(agent.Fail(agent.DuringExecution, "the server cannot store the run's events: %v", err))
	})
	if err != nil {
		return nil, newUnavailableError("the server cannot store the run's events: %v; set the server's TMPDIR to a writable directory", err)
	}

	// Write errors are ignored here: lines retains the first one, and publishResult reports it.
	lines := output.NewLines(r.journal)
	printer := output.NewInitFirstPrinter(output.Events{Lines: lines})
	options.Observe = func(event errand.Event) { _ = printer.Event(event) }
	if req.Questions {
		options.CanUseTool = func(ctx context.Context, q errand.Question) (errand.Permit, error) {
			return r.requestPermission(ctx, q, lines, s.config.AnswerTimeout), nil
		}
	}
	setup, err := s.limits.prepareRun(options)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(requestCtx, func() { cancel(nil) })
	runAgent, err := setup.Start(ctx)
	stopWatching()
	if err != nil {
		return nil, newStartError(agent.FailureOf(ctx, err), req)
	}
	r.info = runAgent.Info()
	isStarted = true
	_ = printer.Init(r.info)
	r.journal.retain()
	s.runs.addRun(r)
	go func() {
		result := executePrompt(ctx, runAgent, req.Prompt)
		cancel(nil)
		if result.Subtype == string(agent.Interrupted) && s.ctx.Err() != nil {
			s.interruptedRun.Store(true)
		}
		s.runs.completeRun(r, func() { r.publishResult(result, printer) })
	}()
	return r, nil
}

// executePrompt runs prompt and closes the agent before it returns, so that child processes have
// exited and the session is unlocked when the result is published. A panic fails only this run.
func executePrompt(ctx context.Context, runAgent *errand.Agent, prompt string) (result errand.Result) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			result = errand.Failed(ctx, agent.Fail(agent.Internal, "%v\n%s", panicValue, debug.Stack()))
		}
		if err := runAgent.Close(); err != nil && !result.IsError {
			result = result.With(agent.FailureOf(ctx, err))
		}
	}()
	// Literal prevents a leading /name from invoking a skill and gaining its allowed tools.
	return runAgent.Run(ctx, errand.Prompt{Text: prompt, Literal: true})
}

func (r *run) publishResult(result errand.Result, printer output.Printer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := printer.Result(result); err != nil {
		result = errand.Failed(context.Background(), agent.Fail(agent.Internal, "cannot encode an event: %v", err))
		_ = output.NewLines(r.journal).Write(output.NewResultLine(result))
	}
	r.subtype = result.Subtype
	r.exitCode = new(result.ExitCode)
	r.journal.markEnded()
	close(r.ended)
}

func (r *run) status() runStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := "running"
	if r.exitCode != nil {
		state = "ended"
	} else if r.pendingQuestion != nil {
		state = "asking"
	}
	return runStatus{
		ID: r.id, State: state, SessionID: r.info.SessionID, Dir: r.info.Dir, Model: r.info.Model, Created: r.createdAt,
		Events: r.journal.position().eventCount, Question: r.pendingQuestion, Subtype: r.subtype, ExitCode: r.exitCode,
	}
}

// requestPermission publishes a question event and waits for a client's answer. The call is denied
// when timeout expires or ctx is canceled. The agent makes one such request at a time.
func (r *run) requestPermission(ctx context.Context, request errand.Question, lines *output.Lines, timeout time.Duration) errand.Permit {
	q := &permissionQuestion{
		Parent: request.Subagent, CallRef: request.CallRef,
		Input: request.Input, Reason: request.Reason, Diff: request.Diff, reply: make(chan permissionAnswer, 1),
	}
	r.mu.Lock()
	r.questionCount++
	q.QuestionID = strconv.Itoa(r.questionCount)
	r.pendingQuestion = q
	r.mu.Unlock()
	_ = lines.Write(output.Kind{Type: "question"}, q)

	timeoutCtx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	context.AfterFunc(timeoutCtx, func() { r.resolveQuestion(permissionAnswer{ID: q.QuestionID, Message: "no response"}) })
	reply := <-q.reply
	_ = lines.Write(output.Kind{Type: "answer"}, reply)
	return errand.Permit{Allow: reply.Allow, Message: reply.Message}
}

// resolveQuestion delivers reply and reports whether its question was still pending. Later answers to
// the same question are ignored.
func (r *run) resolveQuestion(reply permissionAnswer) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pendingQuestion == nil || r.pendingQuestion.QuestionID != reply.ID {
		return false
	}
	r.pendingQuestion.reply <- reply
	r.pendingQuestion = nil
	return true
}
