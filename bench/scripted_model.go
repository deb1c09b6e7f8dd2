//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

// scriptedTurn is a model reply and the strings that the next request must contain. If expectedTexts
// is nil, the reply is an API error, which adds nothing to the history.
type scriptedTurn struct {
	reply         llmtest.Step
	expectedTexts []string
}

func (t scriptedTurn) verifyResult(req *llmtest.Request) error {
	return verifyContains("the messages after the last reply", req.NewText(), t.expectedTexts...)
}

// getFixedUsage returns a small constant token usage, so that agents do not compact the history.
func getFixedUsage() llm.Usage { return llm.Usage{Input: 1000, Output: 10} }

// scriptedModel serves a trial's turns and times the requests, excluding its own processing time.
type scriptedModel struct {
	trial
	server  llmtest.Server
	sampler memorySampler
	// allStarted is closed when all concurrent attempts have sent their first request.
	allStarted chan struct{}
	// interruptCtx is canceled when the run must be interrupted.
	interruptCtx     context.Context
	triggerInterrupt func()

	mu      sync.Mutex
	timings []*requestTiming
	// replyCount counts the successful replies, and startedCount the attempts that have started.
	replyCount, startedCount int
	processingTime           time.Duration
	requestSizeDecreased     bool
	lastRequest              *llmtest.Request
	err                      error
}

type requestTiming struct {
	arrivalTime, responseTime time.Time
	size                      int
}

type timingKey struct{}

func newScriptedModel(t trial) *scriptedModel {
	m := &scriptedModel{trial: t, allStarted: make(chan struct{})}
	m.interruptCtx, m.triggerInterrupt = context.WithCancel(context.Background())
	m.server.Forget = true
	m.server.Add(llmtest.Func(m.replyTo).Always())
	return m
}

func (m *scriptedModel) onInterrupt(send func()) { context.AfterFunc(m.interruptCtx, send) }

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+1+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		return // the client disconnected
	}
	e := &requestTiming{arrivalTime: time.Now(), size: body.Len()}
	m.sampler.takeSample()

	r.Body = io.NopCloser(body)
	reply := httptest.NewRecorder()
	m.server.ServeHTTP(reply, r.WithContext(context.WithValue(r.Context(), timingKey{}, e)))
	maps.Copy(w.Header(), reply.Header())
	w.Header().Set("Content-Length", fmt.Sprint(reply.Body.Len()))
	w.WriteHeader(reply.Code)
	m.mu.Lock()
	e.responseTime = time.Now()
	m.processingTime += e.responseTime.Sub(e.arrivalTime)
	m.mu.Unlock()
	_, _ = reply.Body.WriteTo(w)
}

func (m *scriptedModel) replyTo(req *llmtest.Request) llmtest.Step {
	usage := getFixedUsage()
	if m.compacts {
		usage.Input = req.Size / 4
	}
	switch {
	// Requests for titles, summaries and advice have no tools.
	case len(req.Tools) == 0, req.Turn() == 0 && strings.Contains(req.Last().Text(), subagentPrompt):
		return llmtest.Say("LGTM").Usage(usage)
	case m.attemptCount > 0:
		return m.replyToAttempt(req).Usage(usage)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	turnIndex := len(m.timings)
	m.err = cmp.Or(m.err, m.verifyRequest(req, turnIndex))
	m.requestSizeDecreased = m.requestSizeDecreased || turnIndex > 0 && req.Size < m.timings[turnIndex-1].size
	m.timings = append(m.timings, req.Context().Value(timingKey{}).(*requestTiming))
	m.lastRequest = req
	if m.failureSubtype != "" && turnIndex == len(m.turns) {
		if m.failureSubtype == subtypeInterrupted {
			m.triggerInterrupt()
		}
		return m.lastReply.Usage(usage)
	}
	if m.err != nil || turnIndex >= len(m.turns) {
		m.replyCount++
		return llmtest.Say(cmp.Or(m.reply, defaultAnswer)).Usage(usage)
	}
	if m.turns[turnIndex].expectedTexts != nil {
		m.replyCount++
	}
	return m.turns[turnIndex].reply.Usage(usage)
}

func (m *scriptedModel) verifyRequest(req *llmtest.Request, turnIndex int) error {
	switch expected := m.historyReplies + m.replyCount; {
	case req.Turn() != expected && !m.compacts:
		return fmt.Errorf("request %d: expected %d replies in the history, got %d", turnIndex+1, expected, req.Turn())
	case turnIndex == 0:
		return verifyContains("the first request", req.System+req.Text(), m.inFirstRequest)
	case turnIndex <= len(m.turns):
		return m.turns[turnIndex-1].verifyResult(req)
	}
	return nil
}

// replyToAttempt blocks each first reply until all attempts have started, so that none finishes early.
func (m *scriptedModel) replyToAttempt(req *llmtest.Request) llmtest.Step {
	if req.Turn() == 0 {
		m.mu.Lock()
		m.startedCount++
		if m.startedCount == m.attemptCount {
			close(m.allStarted)
		}
		m.mu.Unlock()
		select {
		case <-m.allStarted:
		case <-req.Context().Done():
		}
	}
	return selectStep(req, m.turns, llmtest.Say(defaultAnswer))
}

// selectStep returns the reply to req: one of turns, or last after all of them. It is stateless, so
// concurrent runs can share it. If the previous turn fails verification, the reply is HTTP 400.
func selectStep(req *llmtest.Request, turns []scriptedTurn, last llmtest.Step) llmtest.Step {
	turnIndex := req.Turn()
	if turnIndex > 0 {
		if err := turns[min(turnIndex, len(turns))-1].verifyResult(req); err != nil {
			return llmtest.Status(http.StatusBadRequest).Body(err.Error())
		}
	}
	if turnIndex < len(turns) {
		return turns[turnIndex].reply
	}
	return last
}

// startSharedModel starts a model server that replies with selectStep.
func startSharedModel(turns []scriptedTurn, last llmtest.Step) *llmtest.Server {
	step := llmtest.Func(func(req *llmtest.Request) llmtest.Step { return selectStep(req, turns, last) })
	return (&llmtest.Server{Forget: true}).Start(step.Always())
}

// verifyRequests returns an error unless the run made the expected requests.
func (m *scriptedModel) verifyRequests() error {
	expected := len(m.turns) + 1
	if m.offline || m.attemptCount > 0 {
		expected = 0
	}
	switch {
	case len(m.timings) != expected:
		return fmt.Errorf("expected %d requests, got %d", expected, len(m.timings))
	case m.startedCount != m.attemptCount:
		return fmt.Errorf("expected %d concurrent conversations, got %d", m.attemptCount, m.startedCount)
	case m.compacts && !m.requestSizeDecreased:
		return errors.New("expected a compaction, but the request size never decreased")
	case m.api != "" && m.api != m.lastRequest.API:
		return fmt.Errorf("expected the %s API, got %s", m.api, m.lastRequest.API)
	case m.inLastRequest != "":
		return verifyContains("the last request", m.lastRequest.Text(), m.inLastRequest)
	}
	return nil
}

func (m *scriptedModel) buildResult(end runRecord) trialResult {
	o := trialResult{wallTime: end.endTime.Sub(end.startTime), peakMemory: m.sampler.getPeak()}
	switch {
	case m.attemptCount > 0: // model time overlaps the other attempts, so it is not subtracted
		o.agentTime = o.wallTime
	case m.failureSubtype == subtypeInterrupted:
		o.agentTime = end.endTime.Sub(m.timings[len(m.turns)].arrivalTime)
	default:
		o.agentTime = o.wallTime - m.processingTime
	}
	for i, e := range m.timings {
		o.requestSizes = append(o.requestSizes, e.size)
		if i == 0 {
			o.startupTime = e.arrivalTime.Sub(end.startTime)
		} else {
			o.turnLatencies = append(o.turnLatencies, e.arrivalTime.Sub(m.timings[i-1].responseTime))
		}
	}
	return o
}
