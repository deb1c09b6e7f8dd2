package agent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func assertEqual[T comparable](t *testing.T, label string, expected, actual T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %v, actual %v", label, expected, actual)
	}
}

func assertContains(t *testing.T, text, expected string) {
	t.Helper()
	if !strings.Contains(text, expected) {
		t.Errorf("expected text containing %q, actual %.2000q", expected, text)
	}
}

func assertNotContains(t *testing.T, text, unexpectedText string) {
	t.Helper()
	if strings.Contains(text, unexpectedText) {
		t.Errorf("expected text without %q, actual %.2000q", unexpectedText, text)
	}
}

func assertAtMost(t *testing.T, label string, limit, actual int) {
	t.Helper()
	if actual > limit {
		t.Errorf("%s: expected at most %d, actual %d", label, limit, actual)
	}
}

// providerFunc adapts a function to llm.Provider.
type providerFunc func(context.Context, *llm.Request) (*llm.Reply, error)

func (f providerFunc) Stream(ctx context.Context, req *llm.Request, _ func(llm.Delta)) (*llm.Reply, error) {
	return f(ctx, req)
}

func newReply(text string, stopReason llm.StopReason, outputTokens int) *llm.Reply {
	return &llm.Reply{Message: &llm.Message{Role: llm.Assistant, Blocks: llm.Blocks(text)}, Stop: stopReason, Usage: llm.Usage{Input: 10, Output: outputTokens}}
}

// setFallback configures one fallback model that plays steps.
func (f *fixture) setFallback(steps ...llmtest.Step) {
	f.Fallbacks = []string{"fallback"}
	f.Resolve = func(context.Context, string) (llm.Model, error) { return llmtest.NewProvider(steps...).Model(), nil }
}

func TestOutputLimitIsRaisedBeforeAskingForBrevity(t *testing.T) {
	for name, test := range map[string]struct {
		userLimit, defaultLimit, maxOutput, contextWindow int
		expectedLimits                                    string
	}{
		"default":           {0, 4096, 64_000, 200_000, "[4096 16384 64000 64000]"},
		"server default":    {0, 0, 32_000, 200_000, "[0 8192 32000 32000]"},
		"user limit":        {1000, 4096, 64_000, 200_000, "[1000 1000]"},
		"unknown maximum":   {0, 4096, 0, 200_000, "[4096 4096]"},
		"clamped by window": {0, 128_000, 128_000, 32_000, "[16384 16384]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, llmtest.Say("half").Stop(llm.StopMaxTokens).Always())
			f.Request.MaxTokens = test.userLimit
			f.Model.DefaultMaxTokens = test.defaultLimit
			f.Model.MaxOutput = test.maxOutput
			f.Model.Window = test.contextWindow
			f.runPrompt(agent.DuringExecution)
			var limits []int
			for _, req := range f.provider.Requests() {
				limits = append(limits, req.MaxTokens)
				assertEqual(t, "AbortAfterTokens is above MaxTokens", true, req.AbortAfterTokens > req.MaxTokens)
			}
			assertEqual(t, "limits", test.expectedLimits, fmt.Sprint(limits))
			assertEqual(t, "requests for brevity", 1, strings.Count(f.getLastRequestText(), "shorter reply"))
		})
	}
}

func TestLargeDefaultOutputLimitDoesNotTriggerCompaction(t *testing.T) {
	f := newFixture(t, llmtest.Call("Echo", `{}`).Usage(llm.Usage{Input: 150_000}), llmtest.Say("done"))
	f.Model.DefaultMaxTokens = 128_000
	f.AllowCompaction = func(context.Context) bool {
		t.Error("expected no compaction at 150,000 of 200,000 tokens, actual one")
		return false
	}
	f.runPrompt("")
	assertEqual(t, "MaxTokens", 32_768, f.provider.Requests()[1].MaxTokens)
}

func TestEndlessReplyStopsAtBudget(t *testing.T) {
	for reason, limits := range map[agent.Reason]agent.Limits{agent.MaxCost: {CostUSD: 0.050001}, agent.OverBudget: {Tokens: 10_001}} {
		f := newFixture(t)
		f.Budget = agent.NewBudget(nil, limits)
		f.Model.MaxOutput = 0
		f.Model.Provider = providerFunc(func(_ context.Context, req *llm.Request) (*llm.Reply, error) {
			return newReply("and so on", llm.StopMaxTokens, req.AbortAfterTokens), nil
		})
		f.runPrompt(reason)
		assertEqual(t, "output tokens", 10_001, f.Budget.Spent().Usage.Output)
	}
}

// askConcurrently sends one request from each of clientCount clients with nested
// budgets. Each reply takes a second and needs replyTokens, at $10 per million.
func askConcurrently(t *testing.T, root *agent.Budget, clientCount, replyTokens int) (completeCount int) {
	model := llm.Model{Name: "test", DefaultMaxTokens: 128_000, MaxOutput: 128_000, Price: &llm.Price{Input: 1, Output: 10}}
	model.Provider = providerFunc(func(_ context.Context, req *llm.Request) (*llm.Reply, error) {
		time.Sleep(time.Second)
		if req.MaxTokens < replyTokens {
			return newReply("half", llm.StopMaxTokens, req.MaxTokens), nil
		}
		return newReply("done", llm.StopEndTurn, replyTokens), nil
	})
	var waitGroup sync.WaitGroup
	var mu sync.Mutex
	for range clientCount {
		budget := agent.NewBudget(agent.NewBudget(root, agent.Limits{CostUSD: 100}), agent.Limits{})
		client := &agent.Client{Model: model, Budget: budget, Backoff: &agent.Backoff{}, Emit: func(agent.Event) {}}
		waitGroup.Go(func() {
			reply, err := client.SendRequest(t.Context(), &llm.Request{}, nil)
			mu.Lock()
			defer mu.Unlock()
			if err == nil && reply.Stop == llm.StopEndTurn {
				completeCount++
			}
		})
	}
	waitGroup.Wait()
	return completeCount
}

func TestConcurrentRequestsExceedBudgetByAtMostOne(t *testing.T) {
	const replyTokens = 20_000
	for _, limitTokens := range []int{50_000, 500_000} {
		for _, limits := range []agent.Limits{{CostUSD: float64(limitTokens) * 10 / 1e6}, {Tokens: limitTokens}} {
			synctest.Test(t, func(t *testing.T) {
				root := agent.NewBudget(nil, limits)
				askConcurrently(t, root, 128, replyTokens)
				assertEqual(t, "exhausted", true, root.Exhausted() != nil)
				if actual := root.Spent().Usage.Output; actual > limitTokens+replyTokens {
					t.Errorf("output under %+v: expected at most %d, actual %d", limits, limitTokens+replyTokens, actual)
				}
			})
		}
	}
}

func TestConcurrentRequestsCompleteWhenBudgetSuffices(t *testing.T) {
	for name, test := range map[string]struct {
		costUSD         float64
		replyTokens     int
		expectedElapsed time.Duration
	}{
		"ample budget runs in parallel": {6, 100, time.Second},
		"tight budget runs in sequence": {0.1, 100, 16 * time.Second},
		"long replies are sent again":   {30, 100_000, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				actual := askConcurrently(t, agent.NewBudget(nil, agent.Limits{CostUSD: test.costUSD}), 16, test.replyTokens)
				assertEqual(t, "complete replies", 16, actual)
				if test.replyTokens < 32_000 {
					assertEqual(t, "elapsed", test.expectedElapsed, time.Since(start))
				} else if elapsedTime := time.Since(start); elapsedTime < test.expectedElapsed {
					t.Errorf("elapsed: expected at least %s, actual %s", test.expectedElapsed, elapsedTime)
				}
			})
		})
	}
}

func TestWaitingForReservationIsCancelable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := newFixture(t, llmtest.Say("").Break(llmtest.StallBefore))
		holder.Budget = agent.NewBudget(nil, agent.Limits{CostUSD: 0.01})
		waiter := newFixture(t, llmtest.Say("done"))
		waiter.Budget = holder.Budget
		holderCtx, cancelHolder := context.WithCancel(t.Context())
		defer cancelHolder()
		go func() { _, _ = holder.Run(holderCtx, llm.UserText("the task")) }()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := waiter.Run(ctx, llm.UserText("the task"))
		assertEqual(t, "deadline exceeded", true, errors.Is(err, context.DeadlineExceeded))
		cancelHolder()
		assertEqual(t, "answer after the release", "done", waiter.runPrompt("").Text)
	})
}
