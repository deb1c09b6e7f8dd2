package errand_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

func TestStreamBreakInterruptsOnlyCurrentPrompt(t *testing.T) {
	options, provider := newIsolatedOptions(t, llmtest.Call("Wait", `{}`), llmtest.Say("again"))
	options.CustomTools = []tool.Tool{newCustomTool("Wait", false, func(ctx context.Context) (tool.Result, error) {
		<-ctx.Done()
		return tool.Result{}, ctx.Err()
	})}
	a := startAgent(t, options)
	for event := range a.Stream(t.Context(), errand.Prompt{Text: "first"}) {
		if _, ok := event.(errand.ToolCall); ok {
			break
		}
	}
	assertEqual(t, "second answer", "again", a.Run(t.Context(), errand.Prompt{Text: "second"}).Text)
	assertContains(t, "second request", "first", provider.Requests()[1].Text())
}

func TestInterruptedCallHasFailedResult(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Stop", `{}`))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options.CustomTools = []tool.Tool{newCustomTool("Stop", false, func(ctx context.Context) (tool.Result, error) {
		cancel()
		return tool.Result{}, ctx.Err()
	})}
	a := startAgent(t, options)
	assertEqual(t, "exit code", 130, a.Run(ctx, errand.Prompt{Text: "task"}).ExitCode)
	history := a.History()
	lastMessage := history[len(history)-1]
	assertEqual(t, "Failed of the last message", true, lastMessage.Failed)
	assertEqual(t, "text of the last message", agent.InterruptedResultText, lastMessage.Text())
}

func TestUsageIsPerPromptAndCostIsCumulative(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Say("hi").Usage(llm.Usage{Input: 1_000_000}).Always())
	options.Models[0].Window = 0
	options.Settings = []string{`{"budget":{"cost":2}}`}
	a := startAgent(t, options)
	a.Run(t.Context(), errand.Prompt{Text: "one"})
	secondResult := a.Run(t.Context(), errand.Prompt{Text: "two"})
	assertSuccess(t, secondResult)
	assertEqual(t, "input tokens of the second prompt", 1_000_000, secondResult.Usage.Input)
	assertEqual(t, "cost after the second prompt", 2, *secondResult.CostUSD)
	thirdResult := a.Run(t.Context(), errand.Prompt{Text: "three"})
	assertEqual(t, "failure of the third prompt", agent.MaxCost, thirdResult.Failure().Reason)
}

func TestPerPromptLimitResets(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Glob", `{"pattern":"*"}`).Times(3), llmtest.Say("done"))
	options.Settings = []string{`{"budget":{"perPrompt":{"toolCalls":1}}}`}
	a := startAgent(t, options)
	assertEqual(t, "first exit code", 3, a.Run(t.Context(), errand.Prompt{Text: "one"}).ExitCode)
	assertEqual(t, "second exit code", 0, a.Run(t.Context(), errand.Prompt{Text: "two"}).ExitCode)
}

func TestSetPermissionModeReenablesSandbox(t *testing.T) {
	options, _ := newIsolatedOptions(t)
	options.PermissionMode = permission.Unsupervised
	a := startAgent(t, options)
	assertEqual(t, "sandbox in the unsupervised mode", "off", a.Info().Sandbox)
	a.SetPermissionMode(permission.Sandboxed)
	if actual := a.Info().Sandbox; actual == "off" {
		t.Errorf("sandbox in the sandboxed mode: expected a tier, actual %q", actual)
	}
}

func TestSetModel(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Say("first").Think("provider-specific reasoning"))
	otherProvider := llmtest.NewProvider(llmtest.Say("second"))
	otherProvider.Name = "other/model"
	options.Models = append(options.Models, otherProvider.Model())
	a := startAgent(t, options)
	a.Run(t.Context(), errand.Prompt{Text: "one"})
	if err := a.SetModel(t.Context(), otherProvider.Name); err != nil {
		t.Fatal(err)
	}
	result := a.Run(t.Context(), errand.Prompt{Text: "two"})
	assertEqual(t, "answer", "second", result.Text)
	assertEqual(t, "model count in ModelUsage", 2, len(result.ModelUsage))
}

func TestToolPanicFailsOnlyItsRun(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Panic", `{}`).Call("Panic", `{}`))
	options.CustomTools = []tool.Tool{newCustomTool("Panic", true, func(context.Context) (tool.Result, error) { panic("panic value") })}
	failure := errand.Run(t.Context(), "task", options).Failure()
	assertEqual(t, "failure reason", agent.Internal, failure.Reason)
	assertContains(t, "failure message", "panic value", failure.Message)
}

func TestMentionsAttachOnlyReadableFiles(t *testing.T) {
	options, provider := newIsolatedOptions(t, llmtest.Say("done"))
	for name, content := range map[string]string{"notes.md": "plain notes", ".env": "MODE=closed", "piped.md": "never expanded"} {
		writeFile(t, filepath.Join(options.Dir, name), content)
	}
	startAgent(t, options).Run(t.Context(), errand.Prompt{Text: "see @notes.md, @.env and @missing", Piped: strings.NewReader("@piped.md")})
	request := provider.Requests()[0].Text()
	assertContains(t, "request", "plain notes", request)
	assertNotContains(t, "request", "closed", request)
	assertNotContains(t, "request", "never expanded", request)
}

func TestClosedAgentRejectsPrompt(t *testing.T) {
	options, provider := newIsolatedOptions(t)
	a := startAgent(t, options)
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "exit code", 2, a.Run(t.Context(), errand.Prompt{Text: "task"}).ExitCode)
	assertEqual(t, "request count", 0, len(provider.Requests()))
}
