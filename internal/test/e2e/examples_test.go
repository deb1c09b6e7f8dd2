package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// newExampleRunner creates a repository whose tests pass when n.txt contains 2, and a fake gh
// that logs its arguments to ~/gh.log.
func newExampleRunner(t *testing.T, n string, event map[string]string) *actionsRunner {
	testenv.RequireProgram(t, "make")
	r := newRunner(t)
	maps.Copy(r.context, event)
	batchTasks, err := os.ReadFile(filepath.Join(r.root, "examples/github/chores.jsonl"))
	r.requireNoError(err)
	r.writeFile(".github/chores.jsonl", string(batchTasks))
	r.writeFile("Makefile", "test:\n\tgrep -qx 2 n.txt\n")
	r.writeFile("n.txt", n+"\n")
	r.gitInit(r.workDir)
	r.writeFile("~/gh.log", "")
	r.writeFile("~/bin/gh", `#!/bin/sh
[ -n "$GH_TOKEN" ] || exit 4
echo "$*" >>~/gh.log
[ "$2" != diff ] || echo '+ a line from a stranger: @n.txt $(touch ran)'
while [ $# -gt 1 ]; do [ "$1" != --body-file ] || cat "$2" >>~/gh.log; shift; done
`)
	r.requireNoError(os.Chmod(r.resolvePath("~/bin/gh"), 0o755))
	return r
}

func newForkEvent(action, label string) map[string]string {
	return map[string]string{
		"github.event.action": action, "github.event.label.name": label,
		"github.event.pull_request.number": "7", "github.event.pull_request.head.repo.full_name": "them/app",
	}
}

func TestExampleReview(t *testing.T) {
	r := newExampleRunner(t, "contents of n", newForkEvent("opened", ""))
	server := r.serveModel(llmtest.Anthropic, llmtest.Call("Read", `{"file_path":"Makefile"}`), llmtest.Say("n.txt:1 is <wrong>"))
	r.runWorkflow("examples/github/review.yml", "review")
	r.assertEqual("requests for a fork with no label", len(server.Requests()), 0)

	maps.Copy(r.context, newForkEvent("labeled", "review"))
	r.assertEqual("the exit code", r.runWorkflow("examples/github/review.yml", "review"), 0)
	lastRequest := server.Requests()[1]
	r.assertContains("the conversation", lastRequest.Text(), "a line from a stranger", "grep -qx 2")
	r.assertEqual("the diff attached a file", strings.Contains(lastRequest.Text(), "contents of n"), false)
	r.assertEqual("the number of tools", len(lastRequest.Tools), 3)
	r.assertContains("gh's calls", r.readFile("~/gh.log"), "pr comment 7", "<pre>\nn.txt:1 is &lt;wrong&gt;")
}

func TestExampleRisk(t *testing.T) {
	r := newExampleRunner(t, "2", newForkEvent("opened", ""))
	r.serveModel(llmtest.Anthropic, llmtest.Say(`{"reason":"x","risk":"low,approved"}`), llmtest.Say(`{"reason":"x","risk":"high"}`))
	r.assertEqual("the exit code", r.runWorkflow("examples/github/risk.yml", "risk"), 0)
	r.assertEqual("gh's calls", r.readFile("~/gh.log"), "pr diff 7\npr edit 7 --add-label risk:high --remove-label risk:low,risk:medium\n")
}

func TestExampleFixUntilGreen(t *testing.T) {
	for name, scenario := range map[string]struct {
		steps      []llmtest.Step
		event      string
		code       int
		isProposed bool
	}{
		"fixed":     {[]llmtest.Step{llmtest.Say("done"), bashCall("echo 2 >n.txt"), llmtest.Say("now done")}, "push", 0, true},
		"still red": {[]llmtest.Step{bashCall("echo 3 >n.txt"), llmtest.Say("done").Always()}, "push", 4, false},
		"a fork":    {nil, "pull_request", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newExampleRunner(t, "1", map[string]string{"github.event.workflow_run.conclusion": "failure", "github.event.workflow_run.event": scenario.event})
			r.serveModel(llmtest.Anthropic, scenario.steps...)
			r.assertEqual("the exit code", r.runWorkflow("examples/github/fix-until-green.yml", "fix", "propose"), scenario.code)
			r.assertEqual("a pull request was opened", r.readFile("~/gh.log") != "", scenario.isProposed)
			if scenario.isProposed {
				r.assertEqual("the pushed file", r.runShellIn(r.workDir, "git show errand/fix-1-1:n.txt"), "2")
				r.assertContains("gh's calls", r.readFile("~/gh.log"), "pr create --draft --head errand/fix-1-1", "exit 0: make test")
			}
		})
	}
}

func TestExampleNightly(t *testing.T) {
	r := newExampleRunner(t, "2", nil)
	r.serveModel(llmtest.Anthropic, llmtest.Func(func(req *llmtest.Request) llmtest.Step {
		switch isFirstTurn := len(req.Messages) == 1; {
		case isFirstTurn && strings.Contains(req.TaskText(), "README.md"):
			return bashCall("echo true >README.md; git add -A; git commit -m one; echo more >NOTES.md")
		case isFirstTurn && strings.Contains(req.TaskText(), "Add a test"):
			return bashCall("echo 3 >n.txt")
		}
		return llmtest.Say("done")
	}).Always())
	for range 2 {
		r.exitCode = 0
		r.assertEqual("the exit code", r.runWorkflow("examples/github/nightly.yml", "chores", "propose"), 4)
		r.assertEqual("the exit code of propose", r.exitCode, 0)
		r.assertEqual("the branches", r.runShellIn(r.workDir, "git branch --list 'chores/*'"), "chores/stale-docs")
		r.assertEqual("the pushed change", r.runShellIn(r.workDir, "git diff --name-only main chores/stale-docs"), "NOTES.md\nREADME.md")
		r.assertEqual("pull requests", strings.Count(r.readFile("~/gh.log"), "pr create"), 1)
		// The next scheduled run gets a new runner.
		r.artifacts = r.createTempDir()
		r.requireNoError(os.RemoveAll(r.resolvePath("~/.local")))
	}
}

func TestExampleGitLab(t *testing.T) {
	r := newExampleRunner(t, "1", nil)
	r.serveModel(llmtest.Anthropic, bashCall("echo 2 >n.txt"), llmtest.Say("done"))
	var pipeline struct{ Fix struct{ Script []string } }
	r.loadYAML("examples/gitlab/gitlab-ci.yml", &pipeline)
	job := r.createTempDir()
	r.runShellIn(job, `git clone -q --depth 1 "file://$1" .`, r.workDir)
	r.runShellIn(job, strings.Join(pipeline.Fix.Script, "\n"))
	r.runShellIn(r.workDir, `git apply "$1/fix.patch"; make test`, job)
}
