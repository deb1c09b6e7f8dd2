package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func countCompactions(f *fixture) map[string]int {
	countsByMethod := map[string]int{}
	for _, compaction := range filterEvents[agent.Compacted](f) {
		countsByMethod[compaction.Method]++
	}
	return countsByMethod
}

func TestOldOutputIsRemovedBeforeSummarizing(t *testing.T) {
	f := newFixture(t, makeDistinctCalls(30))
	f.Model.Window = 20_000
	f.setToolResult(func(call llm.Call) string { return call.Args + strings.Repeat("x", 4000) })
	f.runPrompt("")
	assertEqual(t, "trims", 1, countCompactions(f)["trim"])
	assertEqual(t, "summaries", 0, countCompactions(f)["summary"])
	assertContains(t, f.getLastRequestText(), `{"n":30}xxx`)
}

func TestCompactionPreservesPromptAtEveryLimit(t *testing.T) {
	for _, limit := range []int{3_000, 20_000, 100_000} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			f := newFixture(t, makeDistinctCalls(500))
			f.provider.MaxBytes = limit // the stated window is far larger
			f.setToolResult(func(call llm.Call) string { return call.Args + strings.Repeat("é", 100) })
			assertEqual(t, "answer", "done", f.runPrompt("").Text)
			assertEqual(t, "executed calls", 500, len(f.executedArgs))
			assertContains(t, f.getLastRequestText(), "the task")
			assertEqual(t, "a summary was written", true, countCompactions(f)["summary"] > 0)
			assertAtMost(t, "requests", 800, len(f.provider.Requests()))
		})
	}
}

func TestCompactionAvoidsLongContextPriceTier(t *testing.T) {
	const tierThreshold = 20_000
	for name, test := range map[string]struct {
		longContextPrice llm.Price
		expectedOver     bool
	}{
		"five times the price": {llm.Price{Input: 5, CacheRead: 0.5}, false},
		"the same input price": {llm.Price{Input: 1, CacheRead: 0.1}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, makeDistinctCalls(40))
			f.Model.Price = &llm.Price{Input: 1, CacheRead: 0.1, Long: &test.longContextPrice, LongAbove: tierThreshold}
			f.setToolResult(func(call llm.Call) string { return call.Args + strings.Repeat("x", 4000) })
			f.runPrompt("")
			actual := slices.ContainsFunc(filterEvents[agent.Usage](f), func(e agent.Usage) bool { return e.Usage.Prompt() > tierThreshold })
			assertEqual(t, "a request is in the long tier", test.expectedOver, actual)
		})
	}
}

func TestSummaryRequestsAreNotCached(t *testing.T) {
	f := newFixture(t, makeDistinctCalls(300))
	f.provider.MaxBytes = 3000
	f.runPrompt("")
	assertEqual(t, "a summary was written", true, countCompactions(f)["summary"] > 0)
	for _, req := range f.provider.Requests() {
		assertEqual(t, "NoCache", req.System != "", req.NoCache)
	}
}

func TestCommentaryIsNotTheAnswerAndSurvivesCompaction(t *testing.T) {
	commentary := llm.Block{Type: llm.TextBlock, Text: "Checking.", Commentary: true}
	pausedReply := newReply("", llm.StopPause, 1)
	pausedReply.Message = &llm.Message{Role: llm.Assistant, Origin: "test", Blocks: []llm.Block{commentary}}
	finalReply := newReply("", llm.StopEndTurn, 1)
	finalReply.Message.Blocks = []llm.Block{commentary, llm.Text("done")}
	f := newFixture(t)
	f.Model.Provider = providerFunc(func(_ context.Context, req *llm.Request) (*llm.Reply, error) {
		switch {
		case len(req.Messages) == 1:
			return pausedReply, nil
		case req.Messages[1].Origin != "":
			return nil, &llm.Error{Kind: llm.StaleReasoning}
		}
		return finalReply, nil
	})
	assertEqual(t, "answer", "done", f.runPrompt("").Text)
	assertEqual(t, "Commentary", true, f.History.Messages()[1].Blocks[0].Commentary)
	var eventTexts []string
	for _, event := range filterEvents[agent.AssistantMessage](f) {
		eventTexts = append(eventTexts, event.Text)
	}
	assertEqual(t, "event texts", "Checking.|done", strings.Join(eventTexts, "|"))
}

func TestOversizedResultIsClipped(t *testing.T) {
	f := newFixture(t, makeDistinctCalls(1))
	f.provider.MaxBytes = 10_000
	f.setToolResult(func(llm.Call) string { return "head" + strings.Repeat("x", 1<<20) + "tail" })
	f.runPrompt("")
	for _, expected := range []string{"headxx", "xxtail", "request less output"} {
		assertContains(t, f.getLastRequestText(), expected)
	}
}

func TestOversizedPromptFailsWithoutRetry(t *testing.T) {
	f := newFixture(t)
	f.provider.MaxBytes = 1
	f.runPrompt(agent.ProviderError)
	assertEqual(t, "requests", 1, len(f.provider.Requests()))
}

func TestFinalAnswerNearWindowDoesNotCompact(t *testing.T) {
	f := newFixture(t, llmtest.Call("Echo", `{}`), llmtest.Say("done").Usage(llm.Usage{Input: 199_000}))
	f.runPrompt("")
	assertEqual(t, "requests", 2, len(f.provider.Requests()))
	assertEqual(t, "compactions", 0, len(countCompactions(f)))
}

func TestStaleReasoningIsDroppedOnce(t *testing.T) {
	staleReasoningStep := llmtest.Fail(&llm.Error{Kind: llm.StaleReasoning})
	f := newFixture(t, llmtest.Call("Echo", `{}`).Think("secret plan"), staleReasoningStep, staleReasoningStep)
	f.runPrompt(agent.ProviderError)
	assertEqual(t, "reasoning removals", 1, countCompactions(f)["reasoning"])
	assertEqual(t, "first block of the reply", llm.CallBlock, f.History.Messages()[1].Blocks[0].Type)
}
