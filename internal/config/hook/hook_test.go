package hook_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/tool"
)

func runHooks(t *testing.T, in hook.Input, matcher hook.Matcher, hooks ...hook.Hook) (hook.Outcome, []hook.Report) {
	t.Helper()
	testenv.RequireProgram(t, "sh")
	host := process.NewHost([]string{"PATH=" + os.Getenv("PATH")})
	defer host.Close()
	var reports []hook.Report
	runner, err := hook.New(hook.Options{
		Hooks:    hook.Config{in.Event: {{Matcher: matcher, Hooks: hooks}}},
		Launcher: host, ProjectDir: "/the project", OnReport: func(r hook.Report) { reports = append(reports, r) },
	})
	if err != nil {
		t.Fatal(err)
	}
	in.Cwd = t.TempDir()
	return runner.Run(t.Context(), in), reports
}

func newShellHook(command string) hook.Hook { return hook.Hook{Command: command} }

func newDecisionHook(decision string) hook.Hook {
	return newShellHook(`echo '{"hookSpecificOutput":{"permissionDecision":"` + decision + `","permissionDecisionReason":"said ` + decision + `"}}'`)
}

func newBashInput() hook.Input {
	return hook.Input{Event: hook.PreToolUse, ToolName: "Bash", ToolInput: json.RawMessage(`{"command":"a &\u0026 b > c"}`)}
}

func TestPreToolUseHookFailsClosed(t *testing.T) {
	unblock := make(chan struct{})
	defer close(unblock)
	for expected, failingHook := range map[string]hook.Hook{
		"not here":             newShellHook("echo not here >&2; exit 2"),
		"specified no reason":  newShellHook("exit 2"),
		"exit status 1: oops":  newShellHook("echo oops >&2; exit 1"),
		"exit status 127":      newShellHook("./no-such-hook"),
		"exit status 137":      newShellHook("kill -9 $$"),
		"exit status 3":        newShellHook(newDecisionHook("allow").Command + "; exit 3"),
		"timed out after 50":   {Command: "sleep 60", Timeout: 0.05},
		"not a valid response": newShellHook(`echo "{'decision': 'block'}"`),
		`returned "denied"`:    newDecisionHook("denied"),
		"said deny":            newDecisionHook("deny"),
		"said defer":           newDecisionHook("defer"),
		"old style":            newShellHook(`echo '{"decision":"block","reason":"old style"}'`),
		"after a BOM":          newShellHook(`printf '\357\273\277{"decision":"block","reason":"after a BOM"}'`),
		"callback failed: no":  {Callback: func(context.Context, hook.Input) (hook.Output, error) { return hook.Output{}, errors.New("no") }},
		"callback timed out": {Timeout: 0.01, Callback: func(context.Context, hook.Input) (hook.Output, error) {
			<-unblock
			return hook.Output{}, nil
		}},
	} {
		if out, _ := runHooks(t, newBashInput(), "", newDecisionHook("allow"), failingHook); !out.Blocked || out.Allow || !strings.Contains(out.Reason, expected) {
			t.Errorf("expected a block with reason %q, actual %+v", expected, out)
		}
	}
}

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		event    hook.Event
		hooks    []hook.Hook
		expected hook.Outcome
	}{
		"plain output is no decision": {hook.PreToolUse, []hook.Hook{newShellHook("echo checking")}, hook.Outcome{}},
		"allow":                       {hook.PreToolUse, []hook.Hook{newDecisionHook("allow")}, hook.Outcome{Allow: true, Reason: "said allow"}},
		"ask overrides allow":         {hook.PreToolUse, []hook.Hook{newDecisionHook("ask"), newDecisionHook("allow")}, hook.Outcome{Ask: true, Reason: "said ask"}},
		"updated input": {
			hook.PreToolUse, []hook.Hook{newShellHook(`echo '{"hookSpecificOutput":{"updatedInput":{"command":"ls"}}}'`)},
			hook.Outcome{UpdatedInput: json.RawMessage(`{"command":"ls"}`)},
		},
		"context in order": {
			hook.UserPromptSubmit, []hook.Hook{newShellHook("echo one"), newShellHook(`echo '{"hookSpecificOutput":{"additionalContext":"two"}}'`), newShellHook("echo one")},
			hook.Outcome{Context: "one\n\ntwo"},
		},
		"project directory": {hook.SessionStart, []hook.Hook{newShellHook(`echo "$CLAUDE_PROJECT_DIR"`)}, hook.Outcome{Context: "/the project"}},
		"prompt blocked":    {hook.UserPromptSubmit, []hook.Hook{newShellHook("echo no >&2; exit 2")}, hook.Outcome{Blocked: true, Reason: "no"}},
		"other failures are notes": {
			hook.UserPromptSubmit, []hook.Hook{newShellHook("exit 1")},
			hook.Outcome{Notes: []string{"the UserPromptSubmit hook `exit 1` failed: exit status 1"}},
		},
		"a start cannot be blocked": {
			hook.SessionStart, []hook.Hook{newShellHook("echo no >&2; exit 2")},
			hook.Outcome{Notes: []string{"the SessionStart hook `echo no >&2; exit 2`: no"}},
		},
		"halt": {
			hook.Stop, []hook.Hook{newShellHook(`echo '{"continue":false,"stopReason":"enough","systemMessage":"note"}'`)},
			hook.Outcome{Halt: true, HaltReason: "enough", Notes: []string{"note"}},
		},
		// Opening a FIFO blocks until the other end is opened, so this passes only if the hooks run concurrently.
		"parallel": {
			hook.SessionStart, []hook.Hook{{Command: "mkfifo f; echo met >f", Timeout: 20}, {Command: "mkfifo f; cat f", Timeout: 20}},
			hook.Outcome{Context: "met"},
		},
	} {
		actual, _ := runHooks(t, hook.Input{Event: c.event}, "", c.hooks...)
		actual.By = ""
		if !reflect.DeepEqual(actual, c.expected) {
			t.Errorf("%s: expected %+v, actual %+v", name, c.expected, actual)
		}
	}
}

func TestInputAndReports(t *testing.T) {
	_, reports := runHooks(t, newBashInput(), "Bash", newShellHook("cat"))
	if len(reports) != 2 || reports[0].Done || reports[0].ID != reports[1].ID {
		t.Fatalf("expected a start and an end report with the same ID, actual %+v", reports)
	}
	done := reports[1]
	if !done.Done || done.Name != "PreToolUse:Bash" || done.Outcome != "success" || *done.ExitCode != 0 {
		t.Errorf("expected a successful PreToolUse:Bash report, actual %+v", done)
	}
	const expected = `"tool_name":"Bash","tool_input":{"command":"a && b > c"}`
	if !strings.Contains(done.Stdout, expected) {
		t.Errorf("expected input containing %s, actual %s", expected, done.Stdout)
	}
}

func TestInputUsesClaudeCodeFormat(t *testing.T) {
	_, reports := runHooks(t, hook.Input{
		Event: hook.PostToolUse, ToolName: "Write", Needs: []tool.Access{{Kind: tool.Write, Target: "/w/go.sum"}},
		ToolInput: json.RawMessage(`{"file_path":"./x/../go.sum","content":"<"}`), ToolResponse: json.RawMessage(`"done"`),
	}, "", newShellHook("cat"))
	expected := `"tool_input":{"content":"<","file_path":"/w/go.sum"},"tool_response":{"output":"done","filePath":"/w/go.sum","success":true}`
	if !strings.Contains(reports[1].Stdout, expected) {
		t.Errorf("expected input containing %s, actual %s", expected, reports[1].Stdout)
	}
}

func TestLargeStreamsAreTruncatedWithoutBlocking(t *testing.T) {
	in := hook.Input{Event: hook.UserPromptSubmit, Prompt: strings.Repeat("unread ", 1<<18)}
	out, reports := runHooks(t, in, "", newShellHook("yes | head -c 20000000"))
	if len(out.Context) < 5000 || len(out.Context) > 11_000 {
		t.Errorf("context: expected 5000 to 11000 bytes, actual %d, with notes %q", len(out.Context), out.Notes)
	}
	if actual := len(reports[1].Stdout); actual > 11_000 {
		t.Errorf("reported stdout: expected at most 11000 bytes, actual %d", actual)
	}
}

func newBlockingHook(receivedInputs chan<- hook.Input) hook.Hook {
	return hook.Hook{Callback: func(_ context.Context, in hook.Input) (hook.Output, error) {
		receivedInputs <- in
		return hook.Output{Decision: "block"}, nil
	}}
}

func TestMatchers(t *testing.T) {
	for _, c := range []struct {
		matcher  hook.Matcher
		tool     string
		expected bool
	}{
		{"", "Bash", true}, {"*", "Bash", true}, {"bash", "Bash", true}, {"Edit|Write", "Write", true}, {"Edit, Write", "Write", true},
		{"Fetch", "WebFetch", false}, {"Web.*", "WebFetch", true}, {"mcp__my-db__.*", "mcp__my-db__query", true},
		{"^Read$", "Bash", false}, {"Task", "Agent", true},
	} {
		in := hook.Input{Event: hook.PreToolUse, ToolName: c.tool}
		if out, _ := runHooks(t, in, c.matcher, newBlockingHook(make(chan hook.Input, 1))); out.Blocked != c.expected {
			t.Errorf("%q on %s: expected %v, actual %v", c.matcher, c.tool, c.expected, out.Blocked)
		}
	}
}

func TestIfRuleFiltersCalls(t *testing.T) {
	in := newBashInput()
	in.Matches = func(rule string) bool { return rule == "Bash(a *)" }
	for rule, expected := range map[string]bool{"Bash(a *)": true, "Bash(git *)": false} {
		if out, _ := runHooks(t, in, "", hook.Hook{Command: "exit 2", If: rule}); out.Blocked != expected {
			t.Errorf("%s: expected Blocked %v, actual %+v", rule, expected, out)
		}
	}
}

func TestEditHookRunsForEachPatchFile(t *testing.T) {
	in := hook.Input{Event: hook.PreToolUse, ToolName: "ApplyPatch", Needs: []tool.Access{{Kind: tool.Write, Target: "/a"}, {Kind: tool.Write, Target: "/go.sum"}}}
	out, reports := runHooks(t, in, "Edit|Write", newShellHook(`! grep '"file_path":"/go.sum"' >/dev/null`))
	if !out.Blocked || len(reports) != 4 {
		t.Errorf("expected a block after 4 reports, actual %+v after %d", out, len(reports))
	}
}

func TestRunWithoutHooksDoesNotAllocate(t *testing.T) {
	runner, err := hook.New(hook.Options{})
	in := newBashInput()
	if allocationCount := testing.AllocsPerRun(10, func() { runner.Run(t.Context(), in) }); err != nil || allocationCount > 0 {
		t.Errorf("expected 0 allocations and no error, actual %v, %v", allocationCount, err)
	}
}
