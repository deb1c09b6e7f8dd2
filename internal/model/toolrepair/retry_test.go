package toolrepair

import (
	"context"
	"errors"
	"testing"

	"github.com/errand/errand/llm"
)

type fixedProvider struct {
	reply *llm.Reply
	err   error
}

func (p fixedProvider) Stream(context.Context, *llm.Request, func(llm.Delta)) (*llm.Reply, error) {
	return p.reply, p.err
}

func TestRetryIncludesDiscardedUsage(t *testing.T) {
	usage := llm.Usage{Input: 1}
	totalUsage := llm.Usage{Input: 101}
	discardedReply := &llm.Reply{Usage: llm.Usage{Input: 100}, CostUSD: new(2.0), Estimated: true}

	t.Run("reply", func(t *testing.T) {
		reply, _ := Retry(t.Context(), fixedProvider{reply: &llm.Reply{Usage: usage, CostUSD: new(1.0)}}, discardedReply, &llm.Request{}, nil)
		assertEqual(t, "usage", totalUsage, reply.Usage)
		assertEqual(t, "cost", 3, *reply.CostUSD)
		assertEqual(t, "estimated", true, reply.Estimated)
	})
	t.Run("error", func(t *testing.T) {
		failure := &llm.Error{Kind: llm.Transient, Usage: usage}
		_, err := Retry(t.Context(), fixedProvider{err: failure}, discardedReply, &llm.Request{}, nil)
		assertEqual(t, "error", error(failure), err)
		assertEqual(t, "usage", totalUsage, failure.Usage)
	})
	t.Run("cancellation", func(t *testing.T) {
		_, err := Retry(t.Context(), fixedProvider{err: &llm.Abandoned{Err: context.Canceled, Usage: usage}}, discardedReply, &llm.Request{}, nil)
		abandonedErr, ok := errors.AsType[*llm.Abandoned](err)
		if !ok {
			t.Fatalf("expected *llm.Abandoned, got %#v", err)
		}
		assertEqual(t, "usage", totalUsage, abandonedErr.Usage)
		assertEqual(t, "wraps context.Canceled", true, errors.Is(err, context.Canceled))
	})
}

type abortLimitRecorder struct{ limit int }

func (r *abortLimitRecorder) Stream(_ context.Context, req *llm.Request, _ func(llm.Delta)) (*llm.Reply, error) {
	r.limit = req.AbortAfterTokens
	return &llm.Reply{}, nil
}

func TestRetrySharesOutputAllowance(t *testing.T) {
	for allowance, expected := range map[int]int{0: 0, 100: 70, 30: 1} {
		recorder := &abortLimitRecorder{}
		reply, err := Retry(t.Context(), recorder, &llm.Reply{Usage: llm.Usage{Output: 30}}, &llm.Request{AbortAfterTokens: allowance}, nil)
		if err != nil {
			t.Fatalf("Retry: expected no error, actual %v", err)
		}
		if recorder.limit != expected {
			t.Errorf("AbortAfterTokens for an allowance of %d: expected %d, actual %d", allowance, expected, recorder.limit)
		}
		if !reply.Indirect {
			t.Error("Indirect: expected true, actual false")
		}
	}
}
