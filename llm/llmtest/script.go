package llmtest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/llm"
)

// script is the state that Provider and Server share: the remaining steps and the
// received requests.
type script struct {
	mu           sync.Mutex
	steps        []Step
	requestCount int
	requests     []*Request
	rejections   []error
	isPaused     atomic.Bool // A reply had StopPause, so a request may end with an assistant message.
}

// Add appends steps to the script.
func (s *script) Add(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(s.steps, steps...)
}

// Requests returns the requests received so far, including failed ones.
func (s *script) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Remaining returns the number of unused steps, excluding those with Always.
func (s *script) Remaining() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	remainingCount := 0
	for _, step := range s.steps {
		if step.repeatCount != unlimitedTimes {
			remainingCount++
		}
	}
	return remainingCount
}

// Err returns an error for each request that a real API would have rejected or that had
// no step. Scripted errors and overflows are excluded.
func (s *script) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.rejections...)
}

func (s *script) recordRequest(req *Request, shouldRetain bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requestCount++
	req.Number = s.requestCount
	if shouldRetain {
		s.requests = append(s.requests, req)
	}
}

// rejectRequest records cause as a client error and returns the step that reports it.
func (s *script) rejectRequest(req *Request, cause error) Step {
	failure, ok := errors.AsType[*llm.Error](cause)
	if !ok {
		failure = &llm.Error{Kind: llm.Rejected, Message: cause.Error()}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rejections = append(s.rejections, fmt.Errorf("request %d: %w", req.Number, cause))
	return Fail(failure)
}

// selectResponse returns the next matching step. It returns an error step if req is
// invalid, or if maxBytes is positive and req exceeds it.
func (s *script) selectResponse(req *Request, limit int, checkRules func() error) Step {
	err := checkHistory(&req.Request)
	if err == nil && req.Last().Role == llm.Assistant && !s.isPaused.Load() && !endsWithCommentary(req.Last()) {
		err = errors.New("messages: the conversation must end with a user message")
	}
	if err == nil {
		err = checkRules()
	}
	if err != nil {
		return s.rejectRequest(req, err)
	}
	for _, limit := range []int{limit, req.windowBytes} {
		if limit > 0 && req.Size > limit {
			return Fail(&llm.Error{Kind: llm.Overflow, Status: http.StatusBadRequest, Message: fmt.Sprintf(
				"prompt is too long: %d tokens > %d maximum", req.Size/llm.BytesPerToken+1, limit/llm.BytesPerToken)})
		}
	}
	step, ok := s.takeStep(req)
	if !ok {
		return s.rejectRequest(req, fmt.Errorf("llmtest: the script has no remaining step for %.300q", req.NewText()))
	}
	step = step.resolveForRequest(req)
	if step.stop == llm.StopPause {
		s.isPaused.Store(true)
	}
	return step
}

func (s *script) takeStep(req *Request) (Step, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, step := range s.steps {
		switch {
		case !step.matches(req):
			continue
		case step.repeatCount > 1:
			s.steps[i].repeatCount--
		case step.repeatCount != unlimitedTimes:
			s.steps = slices.Delete(s.steps, i, i+1)
		}
		return step, true
	}
	return Step{}, false
}

// endsWithCommentary reports whether message is a progress update, which the
// Responses API accepts as the last input item.
func endsWithCommentary(message *llm.Message) bool {
	return len(message.Blocks) > 0 && message.Blocks[len(message.Blocks)-1].Commentary
}
