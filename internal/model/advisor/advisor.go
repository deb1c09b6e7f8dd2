// Package advisor consults a second model about an agent's work on one prompt.
package advisor

import (
	"cmp"
	"context"
	_ "embed" // for the prompt
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

const (
	// Advice is requested after maxConsecutiveFailures failed calls, or when the same call fails twice.
	maxConsecutiveFailures = 3
	// maxAutomaticAdvice limits how often failures trigger advice during one prompt.
	maxAutomaticAdvice = 3
	maxRetries         = 2
)

//go:embed prompt.md
var systemPrompt string

// Advisor requests advice for one prompt. It logs calls itself, since compaction
// removes them from the history. A nil Advisor returns no advice, and a failed request
// never fails the run.
type Advisor struct {
	// Client is copied for each request. If it is nil, as in a replay, no request is sent.
	Client *agent.Client
	// Task returns the user's prompts, and Diff the changes made so far.
	Task func() string
	Diff func(context.Context) string
	// Mask redacts secrets. It is applied before clipping, which could leave an unrecognizable part of one.
	Mask func(string) string

	mu                   sync.Mutex
	callLog              strings.Builder
	failureCounts        map[llm.Call]int
	consecutiveFailures  int
	needsAdvice          bool
	automaticAdviceCount int
	hasReviewed          bool
}

// Tool returns the Advisor tool. Each call consults the advisor that getAdvisor returns.
func Tool(getAdvisor func(*tool.Call) *Advisor) tool.Tool {
	type input struct {
		Question string `json:"question"`
	}
	return tool.New(tool.Def[input]{
		Name:        tools.Advisor,
		Description: "Ask a second model, which sees the task, your calls and your diff.",
		Schema:      `{"type":"object","properties":{"question":{"type":"string"}}}`,
		Run: func(ctx context.Context, call *tool.Call, in input) (tool.Result, error) {
			a := getAdvisor(call)
			if answer := a.requestAdvice(ctx, a.Diff(ctx), cmp.Or(in.Question, "What should I do next?")); answer != "" {
				return tool.Result{Text: answer}, nil
			}
			return tool.Result{}, errors.New("the advisor returned no answer; continue")
		},
	})
}

// RecordCall logs a call of the main agent or a subagent, with its result.
func (a *Advisor) RecordCall(call llm.Call, result tool.Result) {
	const (
		maxArgsBytes    = 1000
		maxFailureBytes = 600
	)
	if a == nil || call.Name == tools.Advisor {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	fmt.Fprintf(&a.callLog, "%s %s\n", call.Name, tool.Clip(a.Mask(call.Args), maxArgsBytes))
	if !result.Failed {
		a.consecutiveFailures = 0
		return
	}
	fmt.Fprintf(&a.callLog, "  failed: %s\n", tool.Clip(result.Text, maxFailureBytes))
	if a.failureCounts == nil {
		a.failureCounts = map[llm.Call]int{}
	}
	call.ID = ""
	a.failureCounts[call]++
	a.consecutiveFailures++
	a.needsAdvice = a.needsAdvice || a.consecutiveFailures >= maxConsecutiveFailures || a.failureCounts[call] > 1
}

// AdviseAfterFailures returns advice after repeated failures, or "". It must be called only between turns.
func (a *Advisor) AdviseAfterFailures(ctx context.Context) string {
	if a == nil || !a.needsAdvice || a.automaticAdviceCount >= maxAutomaticAdvice {
		return ""
	}
	a.needsAdvice = false
	a.consecutiveFailures = 0
	a.failureCounts = nil
	a.automaticAdviceCount++
	if answer := a.requestAdvice(ctx, a.Diff(ctx), "The agent has failed repeatedly. What is the root cause?"); answer != "" {
		return "Advice from the advisor model, after repeated failures:\n" + answer
	}
	return ""
}

// Review returns the advisor's findings on the finished work, or "". It sends at most
// one request, and only if files have changed.
func (a *Advisor) Review(ctx context.Context, answer string) string {
	if a == nil || a.hasReviewed {
		return ""
	}
	diff := a.Diff(ctx)
	if diff == "" {
		return ""
	}
	a.hasReviewed = true
	verdict := a.requestAdvice(ctx, diff, "Review this finished work. The agent's final answer:\n"+sanitize.Fence("", answer))
	if verdict == "" || strings.EqualFold(strings.Trim(verdict, ".!*` "), "LGTM") {
		return ""
	}
	return "A second model reviewed your work:\n" + verdict + "\nFix the valid findings, then give your complete final answer."
}

func (a *Advisor) requestAdvice(ctx context.Context, diff, question string) string {
	const maxInputTokens = 120_000
	if a.Client == nil {
		return "The advice is not available in a replay."
	}
	client := *a.Client
	client.MaxRetries = min(client.MaxRetries, maxRetries)
	client.OverloadRetries = 0
	client.Backoff = &agent.Backoff{}

	// The task, the calls and the diff have separate size limits, so that one cannot displace another.
	maxSectionBytes := min(cmp.Or(client.Model.Window, maxInputTokens), maxInputTokens) * 2 / 3
	formatSection := func(text string) string { return sanitize.Fence("", tool.Clip(a.Mask(text), maxSectionBytes)) }
	a.mu.Lock()
	calls := a.callLog.String()
	a.mu.Unlock()
	prompt := fmt.Sprintf("Task:\n%s\n\nCalls:\n%s\n\nDiff:\n%s\n\n%s", formatSection(a.Task()), formatSection(calls), formatSection(diff), a.Mask(question))

	reply, err := client.SendRequest(ctx, &llm.Request{System: systemPrompt, Messages: []*llm.Message{llm.UserText(prompt)}, NoCache: true}, nil)
	if err != nil {
		client.Emit(agent.Notice{Kind: agent.Warning, Text: "continuing without advice: " + agent.FailureOf(ctx, err).Message})
		return ""
	}
	return strings.TrimSpace(reply.Message.Answer())
}
