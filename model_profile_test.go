package errand_test

import (
	"path/filepath"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func TestReplayContinuesAfterRejectedGiveUp(t *testing.T) {
	giveUp := llmtest.Call("GiveUp", `{"reason":"too hard"}`)
	for name, test := range map[string]struct {
		secondStep      llmtest.Step
		expectedIsError bool
	}{"answer": {llmtest.Say("done"), false}, "second GiveUp": {giveUp, true}} {
		t.Run(name, func(t *testing.T) {
			options, _ := newIsolatedOptions(t, giveUp, test.secondStep)
			options.Models[0].Profile = llm.ProfileOpen
			options.Record = filepath.Join(t.TempDir(), "recording.jsonl")
			recordedResult := errand.Run(t.Context(), "task", options)
			assertEqual(t, "IsError of the recorded run", test.expectedIsError, recordedResult.IsError)
			options.Replay = options.Record
			options.Record = ""
			replayedResult := errand.Run(t.Context(), "", options)
			assertEqual(t, "errors of the replay", recordedResult.Errors, replayedResult.Errors)
			assertEqual(t, "turns of the replay", 2, replayedResult.Turns)
		})
	}
}

func TestSubagentWithOwnSmallModelIsAssisted(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Agent", `{"prompt":"Explain notes.txt","subagent_type":"reader"}`), llmtest.Say("done"))
	provider := llmtest.NewProvider(llmtest.Say("information").Always())
	smallModel := provider.Model()
	smallModel.Name = "test/small"
	smallModel.Profile = llm.ProfileSmall
	options.Models = append(options.Models, smallModel)
	options.Agents = []errand.AgentDefinition{{Name: "reader", Model: smallModel.Name}}
	writeFile(t, filepath.Join(options.Dir, "notes.txt"), "prefetched text\n")
	assertSuccess(t, errand.Run(t.Context(), "task", options))
	assertContains(t, "first request of the subagent", "prefetched text", provider.Requests()[0].Text())
}
