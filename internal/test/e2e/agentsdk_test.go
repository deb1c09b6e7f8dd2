package e2e

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"testing"
	"time"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// sdkScenario is the model script for the scenario of the same name in agentsdk/suite.mts
// and agentsdk/suite.py. The suites assert what the host receives. A step's "when" asserts
// what the model receives, because an unconsumed step fails the test.
type sdkScenario struct {
	name, script string
	api          llmtest.API
	// system is a substring that the first request's system prompt must contain.
	system string
}

func sdkScenarios() []sdkScenario {
	newWriteScript := func(name string) string {
		return `call Write {"file_path":"` + name + `.txt","content":"from the model"}` + "\n"
	}
	return []sdkScenario{
		{name: "single_query", system: "You are terse.", script: `
call Read {"file_path":"a.txt"}
	think Look first.
	when what is in a.txt
say a greeting
	when hello`},
		{name: "other_provider", api: llmtest.Gemini, script: "say from elsewhere"},
		{name: "multiple_turns", script: "say one\n\twhen first\nsay two\n\twhen second\n\ttask first"},
		{name: "queued_permission_prompts", script: newWriteScript("early") + "say one\n" + newWriteScript("late") + "say two"},
		{name: "allow_and_deny", script: newWriteScript("yes") + newWriteScript("no") + "say done\n\twhen not that one\nsay done\n\talways"},
		{name: "always_allow", script: `
call Bash {"command":"touch x"}
call Bash {"command":"touch x"}
say done`},
		{name: "hooks", script: `
call Bash {"command":"echo forbidden"}
	when the ticket is T-7
call Bash {"command":"echo fine"}
	when the hook says no
say done
	when rewritten
say done
	always`},
		{name: "failing_blocking_hook"},
		{name: "mcp_tool", script: `
call mcp__calc__add {"a":40,"b":2}
say 42
	when sum: 42`},
		{name: "large_result", script: `
call mcp__big__dump {}
call Bash {"command":"head -c 2000000 /dev/zero | tr '\\0' '\\1'; echo; echo $((6*7))nd"}
	when THE END
say read both
	when 42nd`},
		{name: "partial_messages", script: "say A reply that is long enough to arrive in several pieces, one after another."},
		{name: "interrupt", script: `
call Bash {"command":"touch started; sleep 600"}
say back again
	when go on`},
		{name: "interrupt_permission_prompt", script: newWriteScript("never")},
		{name: "mode_and_model", script: newWriteScript("free") + "say done"},
		{name: "resume_and_fork", script: `
say noted
say forked
	when in the fork
	task the word is heron
say resumed
	when in the original
	task the word is heron`},
		{name: "structured_output", script: `
say {"risk":"none"}
say {"risk":3}
	when risk`},
		{name: "subagent", script: `
call Agent {"description":"count","prompt":"count the files","subagent_type":"counter"}
say there is one
	when count the files
say one file
	when there is one`},
		{name: "error_result", script: "status 400 the model is unavailable"},
		{name: "turn_limit", script: `call Read {"file_path":"a.txt"}`},
		{name: "startup_failure"},
	}
}

func TestAgentSDKs(t *testing.T) {
	cache, _ := os.UserCacheDir()
	sdks := filepath.Join(cmp.Or(os.Getenv("TOOLS"), filepath.Join(cache, "errand-ci")), "agent-sdk")
	if _, err := os.Stat(filepath.Join(sdks, "pins")); err != nil {
		testenv.SkipUnavailable(t, "the Agent SDKs are not installed; .ci/setup.d/60-agent-sdks.sh does that")
	}
	t.Parallel()
	node := testenv.RequireProgram(t, "node")
	buildDir := t.TempDir()
	if err := cmp.Or(os.CopyFS(buildDir, os.DirFS("agentsdk")), os.Symlink(filepath.Join(sdks, "node_modules"), filepath.Join(buildDir, "node_modules"))); err != nil {
		t.Fatal(err)
	}

	for language, host := range map[string][2]string{
		"typescript": {node, filepath.Join(buildDir, "suite.mts")},
		"python":     {filepath.Join(sdks, "venv", "bin", "python"), filepath.Join(buildDir, "suite.py")},
	} {
		for _, scenario := range sdkScenarios() {
			t.Run(language+"/"+scenario.name, func(t *testing.T) {
				t.Parallel()
				scenario.run(t, host[0], host[1])
			})
		}
	}
}

func (s sdkScenario) run(t *testing.T, interpreter, suite string) {
	f := newFixture(t)
	f.writeFile("a.txt", "hello\n")
	var steps []llmtest.Step
	if s.script != "" {
		var err error
		steps, err = llmtest.Parse(s.script)
		f.requireNoError(err)
	}
	server := f.serveModel(cmp.Or(s.api, llmtest.Anthropic), steps...)

	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	host := exec.CommandContext(ctx, interpreter, suite, s.name, f.binary)
	host.Dir = f.workDir
	host.Env = f.env
	host.WaitDelay = time.Second
	out, err := host.CombinedOutput()
	if err != nil || !bytes.HasSuffix(out, []byte("passed\n")) {
		t.Fatalf("%v\n%s", err, truncateMiddle(string(out)))
	}
	f.requireNoError(f.checkRejections())
	if s.system != "" {
		assertContains(t, "system prompt", server.Requests()[0].System, s.system)
	}
}
