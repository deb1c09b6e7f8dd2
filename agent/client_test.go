package agent_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func failWithRateLimit(retryAfter time.Duration) llmtest.Step {
	return llmtest.Fail(&llm.Error{Kind: llm.RateLimited, Status: 429, RetryAfter: retryAfter})
}

func TestRetryCountByErrorKind(t *testing.T) {
	for name, test := range map[string]struct {
		step         llmtest.Step
		requestCount int
		reason       agent.Reason
	}{
		"overload":          {llmtest.Status(529), 4, agent.ProviderError},
		"truncated stream":  {llmtest.Call("Echo", `{}`).Break(llmtest.Cut), 4, agent.ProviderError},
		"rate limit":        {failWithRateLimit(time.Minute), 4, agent.RateLimited},
		"a long rate limit": {failWithRateLimit(61 * time.Second), 1, agent.RateLimited},
		"a wrong address":   {llmtest.Fail(&llm.Error{Kind: llm.Unreachable}), 3, agent.NetworkUnreachable},
		"a wrong key":       {llmtest.Status(401), 1, agent.NotAuthenticated},
		"no access":         {llmtest.Status(403), 1, agent.AccessDenied},
		"a bad request":     {llmtest.Status(400), 1, agent.ProviderError},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, test.step.Always())
				f.runPrompt(test.reason)
				assertEqual(t, "requests", test.requestCount, len(f.provider.Requests()))
				assertEqual(t, "executed calls", 0, len(f.executedArgs))
			})
		})
	}
}

func TestOverloadRetriesApplyOnlyToRateLimitsAndOverloads(t *testing.T) {
	for name, test := range map[string]struct {
		step                   llmtest.Step
		reason                 agent.Reason
		minElapsed, maxElapsed time.Duration
	}{
		"overload":       {llmtest.Status(529), agent.ProviderError, 4 * time.Minute, 7 * time.Minute},
		"rate limit":     {llmtest.Status(429), agent.RateLimited, 4 * time.Minute, 7 * time.Minute},
		"server bug":     {llmtest.Status(500), agent.ProviderError, 30 * time.Second, 64 * time.Second},
		"stopped server": {llmtest.Fail(&llm.Error{Kind: llm.Unreachable}), agent.NetworkUnreachable, 30 * time.Second, 64 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, llmtest.Call("Echo", `{}`), test.step.Always())
				f.MaxRetries = 8
				f.OverloadRetries = 8
				start := time.Now()
				f.runPrompt(test.reason)
				if elapsedTime := time.Since(start); elapsedTime < test.minElapsed || elapsedTime > test.maxElapsed {
					t.Errorf("elapsed: expected %s to %s, actual %s", test.minElapsed, test.maxElapsed, elapsedTime)
				}
			})
		})
	}
}

func TestRefusalTriesFallbackAndReportsDetail(t *testing.T) {
	f := newFixture(t)
	f.Model.Provider = providerFunc(func(context.Context, *llm.Request) (*llm.Reply, error) {
		reply := newReply("", llm.StopRefusal, 1)
		reply.StopDetail = "cyber"
		return reply, nil
	})
	f.runPrompt(agent.DuringExecution)
	assertEqual(t, "message", "the model refused (cyber).", f.failure.Message)

	f.setFallback(llmtest.Say("done"))
	assertEqual(t, "answer", "done", f.runPrompt("").Text)
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		f := newFixture(t, failWithRateLimit(42*time.Second), failWithRateLimit(time.Hour))
		f.runPrompt(agent.RateLimited)
		assertEqual(t, "elapsed", 42*time.Second, time.Since(start))
		assertEqual(t, "time until RetryAt", time.Hour, time.Until(f.failure.RetryAt))
		assertEqual(t, "exit code", 75, f.failure.ExitCode())
	})
}

func TestRateLimitDelaysAllClientsSharingBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		firstFixture := newFixture(t, failWithRateLimit(30*time.Second), llmtest.Say("a"))
		secondFixture := newFixture(t, llmtest.Say("b"))
		secondFixture.Backoff = firstFixture.Backoff
		go func() { _, _ = firstFixture.Run(t.Context(), llm.UserText("the task")) }()
		synctest.Wait()
		secondFixture.runPrompt("")
		if time.Since(start) < 30*time.Second {
			t.Errorf("delay of the second client: expected at least 30s, actual %s", time.Since(start))
		}
	})
}

func TestFallbacksAreTriedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, llmtest.Call("Echo", `{}`).Think("hm"), llmtest.Status(500).Always())
		fallback := llmtest.NewProvider(llmtest.Say("done"))
		fallback.Name = "other/fallback"
		f.Fallbacks = []string{"missing", fallback.Name}
		f.Resolve = func(_ context.Context, name string) (llm.Model, error) {
			if name != fallback.Name {
				return llm.Model{}, errors.New("no such model")
			}
			return fallback.Model(), nil
		}
		answer := f.runPrompt("")
		notices := filterEvents[agent.Notice](f)
		assertEqual(t, "answer", "done", answer.Text)
		if len(notices) != 2 {
			t.Fatalf("notices: expected 2, actual %+v", notices)
		}
		assertEqual(t, "second notice", agent.ModelSwitch, notices[1].Kind)
		assertEqual(t, "charged models", 2, len(f.Budget.Spent().ByModel))
	})
}

func TestAnUnknownPriceIsNotZero(t *testing.T) {
	f := newFixture(t, llmtest.Say("done"))
	f.Model.Price = nil
	f.runPrompt("")
	assertEqual(t, "Unpriced", true, f.Budget.Spent().Unpriced)
	assertEqual(t, "CostUSD", nil, filterEvents[agent.Usage](f)[0].CostUSD)
}

func TestModelNotFoundTriesPredecessorsBeforeFallbacks(t *testing.T) {
	notFound := llmtest.Fail(&llm.Error{Kind: llm.Rejected, Status: 400, ModelNotFound: true})
	f := newFixture(t, llmtest.Call("Echo", `{}`).Usage(llm.Usage{Input: 150_000}), notFound)
	f.AllowCompaction = func(context.Context) bool {
		t.Error("expected no compaction for a model that is not found, actual one")
		return false
	}
	f.Model.Predecessors = []string{"unpriced", "v2", "v1"}
	f.Fallbacks = []string{"fallback"}
	resolvedNames := ""
	f.Resolve = func(_ context.Context, name string) (llm.Model, error) {
		resolvedNames += name + " "
		switch name {
		case "unpriced":
			return llm.Model{}, errors.New("no price")
		case "fallback":
			return llmtest.NewProvider(llmtest.Say("done")).Model(), nil
		}
		return llmtest.NewProvider(notFound).Model(), nil
	}
	assertEqual(t, "answer", "done", f.runPrompt("").Text)
	assertEqual(t, "resolved names", "unpriced v2 v1 fallback ", resolvedNames)
}
