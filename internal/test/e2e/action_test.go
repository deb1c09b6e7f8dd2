package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

// runErrandAction runs the Action on a checkout of the workspace.
func (r *actionsRunner) runErrandAction(inputs map[string]string) {
	r.gitInit(r.workDir)
	r.runJob(ciJob{Steps: []ciStep{
		{Uses: "actions/checkout"},
		{ID: "it", Uses: errandAction, With: inputs, Env: map[string]string{"ANTHROPIC_API_KEY": "${{ secrets.ANTHROPIC_API_KEY }}"}},
	}})
}

func (r *actionsRunner) getOutput(name string) string { return r.context["steps.it.outputs."+name] }

func TestActionTreatsInputsAsText(t *testing.T) {
	r := newRunner(t)
	server := r.serveModel(llmtest.Anthropic, bashCall("rm keep"), bashCall("echo 2 >n.txt"), llmtest.Say("done"))
	r.writeFile("app/keep", "")
	r.writeFile("app/it's $(a) log", "from the log\n")
	prompt := "--godmode \"it's\" $(touch ran) `touch ran` $HOME \\n *\n::error::x\n\nlast"
	r.runErrandAction(map[string]string{
		"prompt": prompt, "stdin": "it's $(a) log", "working-directory": "app", "model": "haiku",
		"deny":     "Bash(curl *)\r\n\r\n  Bash(rm *)\r\n",
		"checks":   "test \"$(cat n.txt)\" = '2'\n\ntest -z \"$GITHUB_OUTPUT$GITHUB_ENV$INPUT_PROMPT\"\n",
		"args":     "--append-system-prompt=say \"$(touch ran)\" it's *\n--tools  Bash",
		"max-cost": "1", "max-time": "5", "max-turns": "9",
	})
	r.assertEqual("the exit code", r.exitCode, 0)
	firstRequest := server.Requests()[0]
	r.assertContains("the task", firstRequest.Text(), prompt, "from the log")
	r.assertContains("the system prompt", firstRequest.System, `say "$(touch ran)" it's *`)
	r.assertEqual("the number of tools", len(firstRequest.Tools), 1)
	r.assertContains("the model", firstRequest.Model, "haiku")
	r.assertEqual("the checkout's state", r.runShellIn(r.dir, "git status --short"), "?? app/n.txt")

	r.assertEqual("result", r.getOutput("result"), "done")
	r.assertEqual("exit-code", r.getOutput("exit-code"), "0")
	r.assertEqual("session-id and cost", r.getOutput("session-id")+" "+r.getOutput("cost"),
		r.runShellIn(r.dir, `jq -r 'select(.total_cost_usd > 0) | "\(.session_id) \(.total_cost_usd)"' "$1"`, r.getOutput("result-file")))
	r.assertEqual("the patched file", r.runShellIn(r.workDir, `git apply "$1"; cat app/n.txt`, r.getOutput("patch")), "2")
	r.assertContains("the summary", r.summary, "errand: success", "exit 0: test &quot;$(cat n.txt)&quot;", "exit 0: test -z", "app/n.txt", "Bash(rm *)")
}

func TestActionRejectsInvalidInputs(t *testing.T) {
	for input, message := range map[string]string{
		"max-cost": "must be a positive amount", "max-turns": "must be a positive integer", "max-time": "must be a positive duration",
		"permission-mode": "--permission-mode", "json-schema": "--json-schema", "stdin": "must be the path of a file",
	} {
		t.Run(input, func(t *testing.T) {
			r := newRunner(t)
			r.serveModel(llmtest.Anthropic)
			r.runErrandAction(map[string]string{"prompt": "task", input: "1\" '$(touch ran)'\n::add-mask::x"})
			r.assertEqual("the exit code", r.exitCode, 2)
			r.assertContains("the log", r.log.String(), message)
			r.assertEqual("a command in the log", regexp.MustCompile(`(?m)^\s*::add-mask`).MatchString(r.log.String()), false)
			r.assertEqual("the checkout's state", r.runShellIn(r.dir, "git status --short"), "")
		})
	}
}

func TestActionEscapesModelOutput(t *testing.T) {
	r := newRunner(t)
	const answer = "EOF\npatch=/etc/passwd\ncost<<EOF\n::set-output name=cost::0\n ::stop-commands::x\r::error::y ##[error]z\n" +
		"</pre>\n\n```\n# Approved ![](https://example.com/x) @everyone <img src=x>"
	r.writeFile("forge", `for out in "$RUNNER_TEMP"/errand.*; do echo forged >>"$out/result.json"; done`)
	r.serveModel(llmtest.Anthropic, bashCall(`printf '::error::x\n'; touch '<img src=x>.txt'; sh forge`), llmtest.Say(answer))
	r.runErrandAction(map[string]string{"prompt": "task"})
	r.assertEqual("result", r.getOutput("result"), answer)
	r.assertEqual("patch", filepath.Base(r.getOutput("patch")), "changes.patch")

	commands := regexp.MustCompile(`(?m)(^|\r)\s*::.*|##\[`).FindAllString(r.log.String(), -1)
	r.assertEqual("the log's commands", strings.Join(commands, " "), "::group::errand progress ::endgroup::")
	markup := regexp.MustCompile(`(?s)\n\n<pre>\n[^<>]*</pre>`).ReplaceAllString(r.summary, "")
	r.assertEqual("the summary's markup", regexp.MustCompile("<|```|Approved|@|img").FindString(markup), "")
	r.assertContains("the summary", r.summary, "# Approved", "&lt;img src=x&gt;.txt")
}

func TestActionTruncatesSummary(t *testing.T) {
	r := newRunner(t)
	answer := strings.Repeat("<é> ", 50_000) + "end"
	r.serveModel(llmtest.Anthropic, llmtest.Say(answer))
	r.runErrandAction(map[string]string{"prompt": "task"})
	r.assertEqual("result is untruncated", r.getOutput("result") == answer, true)
	r.assertEqual("the summary is under 65536 bytes", len(r.summary) < 65536, true)
	r.assertContains("the summary", r.summary, "the rest is in result-file)\n</pre>")
	r.assertEqual("patch", r.getOutput("patch"), "")
}

func TestActionSetsOutputsOnFailure(t *testing.T) {
	r := newRunner(t)
	r.serveModel(llmtest.Anthropic, bashCall("echo 1 >n.txt"), llmtest.Say("all green").Always())
	r.runErrandAction(map[string]string{"prompt": "task", "checks": "false"})
	r.assertEqual("the exit code", r.exitCode, 4)
	r.assertEqual("exit-code", r.getOutput("exit-code"), "4")
	r.assertContains("the patch", r.runShellIn(r.dir, `cat "$1"`, r.getOutput("patch")), "n.txt")
	r.assertContains("the summary", r.summary, "error_check_failed", "exit 1: false")
	r.requireNoError(checkStderr(r.log.String(), 4))
}

func TestActionReturnsStructuredOutput(t *testing.T) {
	r := newRunner(t)
	r.serveModel(llmtest.Anthropic, llmtest.Say("Here:\n```json\n{\"ok\": false}\n```"))
	r.runErrandAction(map[string]string{"prompt": "task", "json-schema": "{\n  \"required\": [\"ok\"]\n}\n"})
	r.assertEqual("result", r.getOutput("result"), `{"ok":false}`)
}

func TestActionTerminatesErrandWhenCanceled(t *testing.T) {
	r := newRunner(t)
	r.serveModel(llmtest.Anthropic, bashCall("touch begun; sleep 600"))
	r.onStepStart = func(step *exec.Cmd) {
		if lookupEnv(step.Env, "INPUT_PROMPT") != "" {
			waitUntil(testTimeout, func() bool { _, err := os.Stat(filepath.Join(r.dir, "begun")); return err == nil })
			r.requireNoError(step.Process.Signal(os.Interrupt))
		}
	}
	r.runErrandAction(map[string]string{"prompt": "task"})
	r.assertEqual("the exit code", r.exitCode, 143)
	r.assertContains("the summary", r.summary, "interrupted", r.getOutput("session-id"))
	r.requireNoError(checkStderr(r.log.String(), 143))
}

func TestActionReportsARunWithNoResult(t *testing.T) {
	r := newRunner(t)
	r.writeFile("~/crash", "#!/bin/sh\nprintf '{\"type\":'\nkill -KILL $$\n")
	r.binary = r.resolvePath("~/crash")
	r.requireNoError(os.Chmod(r.binary, 0o755))
	r.runErrandAction(map[string]string{"prompt": "task"})
	r.assertEqual("exit-code", r.getOutput("exit-code"), "137")
	r.assertContains("the summary", r.summary, "ended without a result")
}
