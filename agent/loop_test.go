package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

// fixture is a loop with a scripted model and one tool, which echoes its arguments.
type fixture struct {
	*agent.Loop
	t            *testing.T
	provider     *llmtest.Provider
	events       []agent.Event
	executedArgs []string
	failure      *agent.Failure
}

func newFixture(t *testing.T, steps ...llmtest.Step) *fixture {
	f := &fixture{t: t, provider: llmtest.NewProvider(steps...)}
	f.Loop = &agent.Loop{
		Client: &agent.Client{
			Model: f.provider.Model(), MaxRetries: 3, Budget: agent.NewBudget(nil, agent.Limits{}), Backoff: &agent.Backoff{},
			Emit: func(event agent.Event) { f.events = append(f.events, event) },
		},
		History: agent.NewHistory(nil), MaxTurns: 1000,
	}
	f.setToolResult(func(call llm.Call) string { return call.Args })
	return f
}

func (f *fixture) setToolResult(result func(llm.Call) string) {
	f.Dispatch = func(call llm.Call) agent.Job {
		return agent.Job{Run: func(context.Context) agent.Outcome {
			f.executedArgs = append(f.executedArgs, call.Args)
			return agent.Outcome{Text: result(call)}
		}}
	}
}

// runPrompt runs one prompt and asserts that it fails with the expected reason, or
// succeeds if that is empty.
func (f *fixture) runPrompt(expected agent.Reason) agent.Answer {
	f.t.Helper()
	ctx, releaseContext := f.Budget.Bound(f.t.Context())
	defer releaseContext()
	prompt := llm.UserText("the task")
	prompt.Pinned = true
	answer, err := f.Run(ctx, prompt)
	failure := agent.FailureOf(ctx, err)
	if failure == nil && expected != "" || failure != nil && failure.Reason != expected {
		f.t.Fatalf("failure: expected %q, actual %+v", expected, failure)
	}
	if err := f.provider.Err(); err != nil {
		f.t.Fatal(err)
	}
	f.failure = failure
	return answer
}

func (f *fixture) getLastRequestText() string {
	requests := f.provider.Requests()
	return requests[len(requests)-1].Text()
}

func filterEvents[E agent.Event](f *fixture) (found []E) {
	for _, event := range f.events {
		if e, ok := event.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

// makeDistinctCalls returns a step that makes n different calls and then answers.
func makeDistinctCalls(n int) llmtest.Step {
	calls := 0
	return llmtest.Func(func(req *llmtest.Request) llmtest.Step {
		if strings.Contains(req.System, "summarize") {
			return llmtest.Say("Summary of the work.")
		}
		calls++
		if calls > n {
			return llmtest.Say("done")
		}
		return llmtest.Call("Echo", fmt.Sprintf(`{"n":%d}`, calls)).Think("next")
	}).Always()
}

func TestEventOrder(t *testing.T) {
	f := newFixture(t, llmtest.Call("Echo", `{}`), llmtest.Say("done"))
	answer := f.runPrompt("")
	var eventTypes []string
	for _, event := range f.events {
		eventTypes = append(eventTypes, event.Type())
	}
	expected := "turn_start usage assistant_message tool_call tool_result turn_start text_delta usage assistant_message"
	assertEqual(t, "events", expected, strings.Join(slices.Compact(eventTypes), " "))
	assertEqual(t, "answer", "done", answer.Text)
	assertEqual(t, "turns", 2, answer.Turns)
}

func TestConcurrentCallsOverlapAndKeepTheirOrder(t *testing.T) {
	f := newFixture(t, llmtest.Call("Read", `{"n":1}`).Call("Read", `{"n":2}`).Call("Write", `{"n":3}`), llmtest.Say("done"))
	secondDone := make(chan struct{})
	f.Dispatch = func(call llm.Call) agent.Job {
		return agent.Job{Concurrent: call.Name == "Read", Run: func(context.Context) agent.Outcome {
			switch call.Args {
			case `{"n":1}`:
				<-secondDone
			case `{"n":2}`:
				close(secondDone)
			default:
				assertEqual(t, "results before the write starts", 2, len(filterEvents[agent.ToolResult](f)))
			}
			return agent.Outcome{Text: call.Args}
		}}
	}
	f.runPrompt("")
	var actual string
	for _, result := range filterEvents[agent.ToolResult](f) {
		actual += result.Text
	}
	assertEqual(t, "results", `{"n":1}{"n":2}{"n":3}`, actual)
}

func TestEmptyTruncatedAndRefusedReplies(t *testing.T) {
	truncatedStep := llmtest.Say("half an").Stop(llm.StopMaxTokens)
	for name, test := range map[string]struct {
		steps  []llmtest.Step
		answer string
		reason agent.Reason
	}{
		"empty once":      {[]llmtest.Step{llmtest.Say(" "), llmtest.Say("done")}, "done", ""},
		"empty twice":     {[]llmtest.Step{llmtest.Say("").Times(2)}, "", agent.DuringExecution},
		"truncated once":  {[]llmtest.Step{truncatedStep, llmtest.Say("done")}, "done", ""},
		"truncated twice": {[]llmtest.Step{truncatedStep.Times(2)}, "", agent.DuringExecution},
		"truncated call":  {[]llmtest.Step{llmtest.Call("Write", `{"content":"half"}`).Stop(llm.StopMaxTokens), llmtest.Say("done")}, "done", ""},
		"refusal":         {[]llmtest.Step{llmtest.Say("no").Stop(llm.StopRefusal)}, "", agent.DuringExecution},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, test.steps...)
			f.Model.DefaultMaxTokens = f.Model.MaxOutput
			assertEqual(t, "answer", test.answer, f.runPrompt(test.reason).Text)
			assertEqual(t, "executed calls", 0, len(f.executedArgs))
		})
	}
}

func TestConfirmationKeepsPreviousAnswer(t *testing.T) {
	f := newFixture(t, llmtest.Say("the answer"), llmtest.Say("OK"))
	f.MaxTurns = 1
	wasReviewed := false
	f.Review = func(context.Context, string) (feedback agent.ReviewFeedback, _ error) {
		if !wasReviewed {
			wasReviewed = true
			feedback = agent.ReviewFeedback{Messages: []*llm.Message{agent.Note("sure?")}, ConfirmationOnly: true}
		}
		return feedback, nil
	}
	answer := f.runPrompt("")
	assertEqual(t, "answer", "the answer", answer.Text)
	assertEqual(t, "turns", 2, answer.Turns)
}

func TestRestartRemovesOnlyTheCurrentPromptsUnpinnedMessages(t *testing.T) {
	f := newFixture(t, llmtest.Say("first answer"), llmtest.Call("Echo", `{}`), llmtest.Say("wrong"), llmtest.Say("right"))
	f.runPrompt("")
	f.Review = func(_ context.Context, answer string) (agent.ReviewFeedback, error) {
		if answer == "right" {
			return agent.ReviewFeedback{}, nil
		}
		return agent.ReviewFeedback{Messages: []*llm.Message{agent.Note("retry")}, Restart: true}, nil
	}
	f.runPrompt("")
	var actual []string
	for _, message := range f.History.Messages() {
		actual = append(actual, message.Text())
	}
	expected := []string{"the task", "first answer", "the task", "retry", "right"}
	if !slices.Equal(actual, expected) {
		t.Errorf("history: expected %q, actual %q", expected, actual)
	}
	if count := len(filterEvents[agent.Compacted](f)); count != 1 {
		t.Errorf("Compacted events: expected 1, actual %d", count)
	}
}

func TestCallsWithoutResultsAreMarkedInterrupted(t *testing.T) {
	firstFixture := newFixture(t, llmtest.Call("Echo", `{"n":1}`).Call("Echo", `{"n":2}`), llmtest.Say("done"))
	firstFixture.runPrompt("")
	firstFixture.provider.Add(llmtest.Say("resumed"))
	firstFixture.History = agent.NewHistory(firstFixture.History.Messages()[:3])
	firstFixture.executedArgs = nil
	firstFixture.runPrompt("")
	assertEqual(t, "interrupted results", 1, strings.Count(firstFixture.getLastRequestText(), "Interrupted"))
	assertEqual(t, "executed calls", 0, len(firstFixture.executedArgs))
}

func TestLoopDetection(t *testing.T) {
	repeatedCall := llmtest.Call("Echo", `{"test":1}`)
	t.Run("one call", func(t *testing.T) {
		f := newFixture(t, repeatedCall.Always())
		f.runPrompt(agent.DuringExecution)
		assertEqual(t, "executed calls", 10, len(f.executedArgs))
		assertContains(t, f.getLastRequestText(), "same Echo call 4 times")
	})
	t.Run("a cycle", func(t *testing.T) {
		f := newFixture(t, repeatedCall.Call("Echo", `{"other":1}`).Always())
		f.runPrompt(agent.DuringExecution)
		assertAtMost(t, "executed calls", 20, len(f.executedArgs))
	})
	t.Run("one test between fifty edits", func(t *testing.T) {
		f := newFixture(t)
		for i := range 50 {
			f.provider.Add(llmtest.Call("Edit", fmt.Sprintf(`{"line":%d}`, i)), repeatedCall)
		}
		f.provider.Add(llmtest.Say("done"))
		f.setToolResult(func(llm.Call) string { return "ok" })
		f.runPrompt("")
		assertNotContains(t, f.getLastRequestText(), "same result")
	})
	t.Run("polling", func(t *testing.T) {
		f := newFixture(t, repeatedCall.Times(50), llmtest.Say("done"))
		f.setToolResult(func(llm.Call) string { return []string{"queued", "running"}[len(f.executedArgs)%2] })
		f.runPrompt("")
		assertNotContains(t, f.getLastRequestText(), "same result")
	})
}

func TestLimitsWarnAndThenStop(t *testing.T) {
	for reason, test := range map[string]struct {
		limits    agent.Limits
		turnCount int
		expected  agent.Reason
	}{
		"turns":  {agent.Limits{}, 10, agent.MaxTurns},
		"cost":   {agent.Limits{CostUSD: 1}, 99, agent.MaxCost},
		"tokens": {agent.Limits{Tokens: 1_250_000}, 99, agent.OverBudget},
		"calls":  {agent.Limits{ToolCalls: 10}, 99, agent.OverBudget},
		"time":   {agent.Limits{Time: 10*time.Minute - time.Second}, 99, agent.MaxTime},
	} {
		t.Run(reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				usage := llm.Usage{Input: 125_000}
				if test.expected == agent.MaxCost {
					usage.Input = 100_001
				}
				f := newFixture(t, llmtest.Call("Echo", `{}`).Usage(usage).Always())
				f.setToolResult(func(llm.Call) string {
					time.Sleep(time.Minute)
					return fmt.Sprint(len(f.executedArgs))
				})
				// The limits are on the parent budget, as in a batch.
				f.MaxTurns = test.turnCount
				f.Budget = agent.NewBudget(agent.NewBudget(nil, test.limits), agent.Limits{})
				f.runPrompt(test.expected)
				assertEqual(t, "executed calls", 10, len(f.executedArgs))
				assertEqual(t, "limit warnings", 1, strings.Count(f.getLastRequestText(), "report what is incomplete"))
			})
		})
	}
}
