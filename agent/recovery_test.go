package agent_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/tool"
)

func newImage() llm.Media { return llm.Media{MIME: "image/png", Name: "a.png", Data: []byte("pixels")} }

func hasMedia(m *llm.Message) bool {
	return slices.ContainsFunc(m.Blocks, func(block llm.Block) bool { return block.Media != nil })
}

func TestRejectedImageDoesNotEndRun(t *testing.T) {
	for _, rejection := range []llmtest.Step{llmtest.Status(400), llmtest.Fail(&llm.Error{Kind: llm.Overflow})} {
		f := newFixture(t, llmtest.Call("Echo", `{}`), rejection, makeDistinctCalls(30))
		f.Dispatch = func(call llm.Call) agent.Job {
			result := tool.Result{Text: strings.Repeat("word ", 200)}
			if call.Args == "{}" {
				result.Media = []llm.Media{newImage()}
			}
			return agent.Job{Run: func(context.Context) agent.Outcome { return agent.Outcome{Result: result} }}
		}
		f.runPrompt("")
		// An overflow caused by the image must not lower the compaction threshold.
		assertEqual(t, "compactions", 1, len(filterEvents[agent.Compacted](f)))
		assertContains(t, f.getLastRequestText(), "a.png is omitted")
	}
}

// attachImages makes each call return an image of byteCount bytes, named after its arguments.
func (f *fixture) attachImages(byteCount int) {
	data := make([]byte, byteCount)
	f.Dispatch = func(call llm.Call) agent.Job {
		result := tool.Result{Text: call.Args, Media: []llm.Media{{MIME: "image/png", Name: call.Args, Data: data}}}
		return agent.Job{Run: func(context.Context) agent.Outcome { return agent.Outcome{Result: result} }}
	}
}

func countMedia(messages []*llm.Message) int {
	return len(slices.DeleteFunc(slices.Clone(messages), func(m *llm.Message) bool { return !hasMedia(m) }))
}

func TestOldestMediaIsRemovedFirst(t *testing.T) {
	for name, test := range map[string]struct {
		imageBytes, serverLimit int
		rejection               *llm.Error
	}{
		"over the byte limit": {3_000_000, 5, nil},
		"HTTP 413":            {10, 4, &llm.Error{Kind: llm.Overflow, Status: 413}},
		"HTTP 400":            {10, 4, &llm.Error{Kind: llm.Rejected, Status: 400}},
		"invalid media":       {10, 4, &llm.Error{Kind: llm.InvalidMedia}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, makeDistinctCalls(16))
			f.attachImages(test.imageBytes)
			f.Model.Provider = providerFunc(func(ctx context.Context, req *llm.Request) (*llm.Reply, error) {
				if count := countMedia(req.Messages); count > test.serverLimit {
					if test.rejection == nil {
						t.Fatalf("images: expected at most %d, actual %d", test.serverLimit, count)
					}
					return nil, test.rejection
				}
				lastMessage := req.Messages[len(req.Messages)-1]
				assertEqual(t, "newest result has its image", lastMessage.Role == llm.Tool, hasMedia(lastMessage))
				return f.provider.Stream(ctx, req, nil)
			})
			f.setFallback()
			f.runPrompt("")
			assertEqual(t, "unused fallbacks", 1, len(f.Fallbacks))
		})
	}
}

func TestInvalidMediaInEarlierTurnIsRemoved(t *testing.T) {
	f := newFixture(t, llmtest.Fail(&llm.Error{Kind: llm.InvalidMedia}), llmtest.Say("done"))
	f.History = agent.NewHistory([]*llm.Message{
		{Role: llm.User, Blocks: llm.Blocks("look", newImage()), Pinned: true},
		{Role: llm.Assistant, Blocks: llm.Blocks("seen")},
	})
	f.runPrompt("")
	assertEqual(t, "images", 0, countMedia(f.History.Messages()))
}

func TestUnrecognizedErrorNearWindowCompactsOnce(t *testing.T) {
	for name, test := range map[string]struct {
		contextWindow, status, failureCount int
		expectedReason                      agent.Reason
		expectedCompactions                 int
	}{
		"400 near the window":     {30_000, 400, 1, "", 1},
		"400 with unknown window": {0, 400, 1, "", 1},
		"413":                     {200_000, 413, 1, "", 1},
		"400 that persists":       {30_000, 400, 2, agent.ProviderError, 1},
		"400 far from the window": {200_000, 400, 1, agent.ProviderError, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, makeDistinctCalls(20).Times(20), llmtest.Status(test.status).Times(test.failureCount), llmtest.Say("done"))
			f.Model.Window = test.contextWindow
			f.setToolResult(func(call llm.Call) string { return call.Args + strings.Repeat("x", 4000) })
			f.runPrompt(test.expectedReason)
			assertEqual(t, "compactions", test.expectedCompactions, len(filterEvents[agent.Compacted](f)))
		})
	}
}

func TestRejectedPromptImageFailsOnlyThatPrompt(t *testing.T) {
	f := newFixture(t, llmtest.Status(400).Times(2), llmtest.Say("done"))
	_, err := f.Run(t.Context(), &llm.Message{Role: llm.User, Blocks: llm.Blocks("look", newImage()), Pinned: true})
	if _, ok := errors.AsType[*llm.Error](agent.FailureOf(t.Context(), err)); !ok {
		t.Fatalf("expected an *llm.Error, actual %v", err)
	}
	f.runPrompt("")
	assertEqual(t, "images in the history", 0, countMedia(f.History.Messages()))
}

func TestTextOnlyModelReceivesImagePlaceholders(t *testing.T) {
	f := newFixture(t, llmtest.Say("done"))
	f.Model.TextOnly = true
	f.History = agent.NewHistory([]*llm.Message{{Role: llm.User, Blocks: llm.Blocks("look", newImage())}})
	f.runPrompt("")
	assertContains(t, f.getLastRequestText(), "a.png is omitted")
	assertEqual(t, "the history keeps the image", true, hasMedia(f.History.Messages()[0]))
}

func TestOversizedPromptIsOffloaded(t *testing.T) {
	f := newFixture(t, llmtest.Fail(&llm.Error{Kind: llm.Overflow}), llmtest.Say("done"))
	f.OffloadMessage = func(m *llm.Message) *llm.Message { return m.With(llm.Blocks("see the file")) }
	_, err := f.Run(t.Context(), &llm.Message{Role: llm.User, Blocks: llm.Blocks(strings.Repeat("data ", 1000)), Pinned: true})
	assertEqual(t, "error", nil, err)
	assertNotContains(t, f.getLastRequestText(), "data")
}

func TestOverflowLimitIsPerModel(t *testing.T) {
	f := newFixture(t, makeDistinctCalls(2).Times(2), llmtest.Fail(&llm.Error{Kind: llm.Overflow}), llmtest.Say("done"), makeDistinctCalls(20))
	f.setToolResult(func(call llm.Call) string { return call.Args + strings.Repeat("word ", 1000) })
	f.runPrompt("")
	f.Model.Name = "larger"
	f.events = nil
	f.runPrompt("")
	assertEqual(t, "compactions with the larger model", 0, len(filterEvents[agent.Compacted](f)))
}
