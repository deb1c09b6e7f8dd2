package errand_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

func TestQuestionReportsTruncatedDiff(t *testing.T) {
	for lineCount, expected := range map[int]bool{1: false, 4000: true} {
		t.Run(fmt.Sprint(lineCount, " lines"), func(t *testing.T) {
			content := strings.Repeat(strings.Repeat("x", 99)+"\n", lineCount)
			options, _ := newIsolatedOptions(t, llmtest.Call("Write", fmt.Sprintf(`{"file_path":"f","content":%q}`, content)), llmtest.Say("done"))
			options.Models[0].Window = 10_000_000
			options.PermissionMode = permission.Unsupervised
			options.Ask = []string{"Write"}
			var lastQuestion errand.Question
			options.CanUseTool = func(_ context.Context, question errand.Question) (errand.Permit, error) {
				lastQuestion = question
				return errand.Permit{Allow: true}, nil
			}
			startAgent(t, options).Run(t.Context(), errand.Prompt{Text: "task"})
			assertEqual(t, "DiffTruncated", expected, lastQuestion.DiffTruncated)
			assertEqual(t, "diff is shorter than the content", expected, len(lastQuestion.Diff) < len(content))
		})
	}
}

func TestReplacedInputIsEvaluatedAgain(t *testing.T) {
	writeCall := llmtest.Call("Write", `{"file_path":"requested.txt","content":"x"}`)
	options, _ := newIsolatedOptions(t, writeCall, writeCall, llmtest.Say("done"))
	options.Deny = []string{"Edit(denied.txt)"}
	targets := []string{"denied.txt", "other.txt"}
	options.CanUseTool = func(context.Context, errand.Question) (errand.Permit, error) {
		input := json.RawMessage(`{"file_path":"` + targets[0] + `","content":"x"}`)
		targets = targets[1:]
		return errand.Permit{Allow: true, Input: input}, nil
	}
	result := errand.Run(t.Context(), "task", options)
	files, _ := filepath.Glob(filepath.Join(options.Dir, "*"))
	assertEqual(t, "denial count", 1, len(result.Denials))
	assertEqual(t, "files", []string{filepath.Join(options.Dir, "other.txt")}, files)
}

func TestPermitRulesApplyToLaterCalls(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Bash", `{"command":"touch a"}`).Times(2), llmtest.Say("done"))
	questionCount := 0
	options.CanUseTool = func(_ context.Context, question errand.Question) (errand.Permit, error) {
		questionCount++
		return errand.Permit{Allow: true, Rules: question.Suggestions}, nil
	}
	result := errand.Run(t.Context(), "task", options)
	assertSuccess(t, result)
	assertEqual(t, "denial count", 0, len(result.Denials))
	assertEqual(t, "question count", 1, questionCount)
}

func TestPermitRulesApplyToConcurrentCalls(t *testing.T) {
	outsidePath := filepath.Join(t.TempDir(), "notes.txt")
	writeFile(t, outsidePath, "notes")
	args := fmt.Sprintf(`{"file_path":%q}`, outsidePath)
	options, _ := newIsolatedOptions(t, llmtest.Call("Read", args).Call("Read", args), llmtest.Say("done"))
	callCount := 0
	bothEvaluated := make(chan struct{})
	options.Observe = func(event errand.Event) {
		if _, ok := event.(errand.ToolCall); ok {
			callCount++
			if callCount == 2 {
				close(bothEvaluated)
			}
		}
	}
	questionCount := 0
	options.CanUseTool = func(_ context.Context, question errand.Question) (errand.Permit, error) {
		<-bothEvaluated
		questionCount++
		return errand.Permit{Allow: true, Rules: question.Suggestions}, nil
	}
	result := errand.Run(t.Context(), "task", options)
	assertSuccess(t, result)
	assertEqual(t, "denial count", 0, len(result.Denials))
	assertEqual(t, "question count", 1, questionCount)
}

func TestCallIsEvaluatedAfterPrecedingCallsFinish(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Link", `{}`).Call("Save", `{}`), llmtest.Say("done").Always())
	linkPath := filepath.Join(options.Dir, "link")
	savePrepared := make(chan struct{}, 2)
	options.CustomTools = []tool.Tool{
		// Link is concurrent although it modifies files, like a subagent.
		newCustomTool("Link", true, func(context.Context) (tool.Result, error) {
			<-savePrepared
			return tool.Result{}, os.Symlink(t.TempDir(), linkPath)
		}),
		tool.New(tool.Def[struct{}]{
			Name: "Save",
			Needs: func(struct{}) ([]tool.Access, error) {
				dir, err := filepath.EvalSymlinks(linkPath)
				savePrepared <- struct{}{}
				if err != nil {
					dir = linkPath
				}
				return []tool.Access{{Kind: tool.Write, Target: filepath.Join(dir, "file")}}, nil
			},
			Run: func(context.Context, *tool.Call, struct{}) (tool.Result, error) { return tool.Result{}, nil },
		}),
	}
	assertEqual(t, "denial count for a write outside the workspace", 1, len(errand.Run(t.Context(), "task", options).Denials))
}

func TestApprovableRulesLimitQuestions(t *testing.T) {
	for _, test := range []struct {
		toolName, input string
		isApprovable    bool
	}{
		{"Write", `{"file_path":"docs/a.md","content":"a"}`, true},
		{"Write", `{"file_path":"docs/../a.go","content":"a"}`, false},
		{"Bash", `{"command":"touch a"}`, true},
		{"Bash", `{"command":"touch a && mkdir b"}`, false},
		{"Bash", `{"command":"touch a; cat notes.txt"}`, false},
		{"Bash", `{"command":"touch $(mkdir b)"}`, false},
		{"Read", `{"file_path":"notes.txt"}`, false},
		{"Read", `{"file_path":"plans.txt"}`, true},
		{"Read", `{"file_path":".env"}`, false},
	} {
		options, _ := newIsolatedOptions(t, llmtest.Call(test.toolName, test.input), llmtest.Say("done").Always())
		options.Ask = []string{"Read(*.txt)"}
		options.Approvable = []string{"Edit(docs/**), Bash(touch *)", "Read(plans.txt)"}
		writeFile(t, filepath.Join(options.Dir, ".env"), "")
		wasPrompted := false
		options.CanUseTool = func(context.Context, errand.Question) (errand.Permit, error) {
			wasPrompted = true
			return errand.Permit{Allow: true}, nil
		}
		result := errand.Run(t.Context(), "task", options)
		assertEqual(t, test.toolName+test.input+" prompted", test.isApprovable, wasPrompted)
		assertEqual(t, test.toolName+test.input+" allowed", test.isApprovable, len(result.Denials) == 0)
	}
}

func TestPlanModeDeniesCustomToolsWithUndeclaredEffects(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Call("Deploy", `{}`).Call("Inspect", `{}`).Call("Allowed", `{}`), llmtest.Say("OK").Always())
	options.PermissionMode = permission.Plan
	options.Allow = []string{"Allowed"}
	for _, name := range []string{"Deploy", "Inspect", "Allowed"} {
		options.CustomTools = append(options.CustomTools, newCustomTool(name, name == "Inspect", func(context.Context) (tool.Result, error) {
			return tool.Result{Text: "ran"}, nil
		}))
	}
	var deniedTools []string
	for _, denial := range errand.Run(t.Context(), "task", options).Denials {
		deniedTools = append(deniedTools, denial.Name)
	}
	assertEqual(t, "denied tools", []string{"Deploy"}, deniedTools)
}
