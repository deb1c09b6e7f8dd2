package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

const lockHolderSessionID = "11111111-1111-4111-8111-111111111111"

// newFileLockFixture serves a model that reads a.txt and then makes the calls in its prompt, one per line.
func newFileLockFixture(t *testing.T) *fixture {
	t.Parallel()
	testenv.RequireProgram(t, "sh")
	f := newFixture(t)
	f.writeFile("a.txt", "one\n")
	f.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		_, calls, ok := strings.Cut(r.Last().Text(), "calls:\n")
		if !ok {
			return llmtest.Say("OK")
		}
		step := llmtest.Call("Read", `{"file_path":"a.txt"}`)
		for line := range strings.Lines(calls) {
			name, arguments, _ := strings.Cut(strings.TrimSpace(line), " ")
			step = step.Call(name, arguments)
		}
		return step
	}).Always())
	return f
}

// startLockHolder starts a run that executes calls, and keeps its file locks until its stdin is closed.
func (f *fixture) startLockHolder(calls ...string) (*errandProcess, io.Closer) {
	r := f.newProcess("--input-format", "stream-json", "--output-format", "stream-json", "--mode", "sandboxed", "--session-id", lockHolderSessionID)
	stdin, err := r.StdinPipe()
	f.requireNoError(err)
	r.start()
	_, err = fmt.Fprintf(stdin, `{"type":"user","message":{"role":"user","content":%q}}`+"\n", "calls:\n"+strings.Join(calls, "\n"))
	f.requireNoError(err)
	r.waitFor("its result", func() bool { return strings.Contains(r.stdout.String(), `"permission_denials":[]`) })
	return r, stdin
}

// tryEdit executes call in a second run, and reports whether it was allowed.
func (f *fixture) tryEdit(call string, flags ...string) bool {
	f.t.Helper()
	r := f.runErrand(0, append([]string{"-p", "calls:\n" + call, "--json"}, flags...)...)
	rule := r.parseResult().Get("permission_denials.0.rule").Str
	if rule != "" && (rule != "person-only overlap" || !strings.Contains(r.stderr.String(), "the active run "+lockHolderSessionID)) {
		r.failWithOutput(fmt.Errorf("expected a lock conflict with session %s", lockHolderSessionID))
	}
	return rule == ""
}

const (
	firstEdit  = `Edit {"file_path":"a.txt","old_string":"one","new_string":"two"}`
	secondEdit = `Edit {"file_path":"a.txt","old_string":"two","new_string":"three"}`
)

func TestFileLockBlocksConcurrentEdit(t *testing.T) {
	f := newFileLockFixture(t)
	f.requireNoError(os.Symlink("a.txt", f.resolvePath("link")))
	lockHolder, stdin := f.startLockHolder(firstEdit)
	for _, call := range []string{
		secondEdit, `Write {"file_path":"link","content":"x"}`,
		`Bash {"command":"echo x >> a.txt"}`, `Bash {"command":"sed -i s/two/x/ *.txt"}`, `Bash {"command":"rm a.txt"}`,
	} {
		if f.tryEdit(call, "--godmode", "--auto") {
			t.Errorf("%s: expected a denial, actual allowed", call)
		}
	}
	requests := f.servers[0].Requests()
	assertContains(t, "last request", requests[len(requests)-1].Text(), lockHolderSessionID)
	f.assertFileContent("a.txt", "two\n")
	if !f.tryEdit(`Bash {"command":"cp a.txt b.txt && rm link"}`) {
		t.Error("command on unlocked files: expected allowed, actual denied")
	}
	f.requireNoError(stdin.Close())
	lockHolder.expectExit(0)
	assertEqual(t, "edit allowed after the lock holder exited", f.tryEdit(secondEdit), true)
	f.assertFileContent("a.txt", "three\n")
}

func TestFileLockIsReleasedAfterSIGKILL(t *testing.T) {
	f := newFileLockFixture(t)
	lockHolder, _ := f.startLockHolder(`Bash {"command":"echo two > a.txt; echo x > b.txt"}`)
	if f.tryEdit(secondEdit) {
		t.Fatal("edit of a file that a command modified: expected a denial, actual allowed")
	}
	lockHolder.sendSignal(os.Kill)
	lockHolder.expectExit(killedExitCode)
	assertEqual(t, "edit allowed after the lock holder was killed", f.tryEdit(secondEdit), true)
	f.assertFileContent("a.txt", "three\n")
	if staleLocks, _ := os.ReadDir(f.resolvePath("~/.local/state/errand/holds")); len(staleLocks) != 1 {
		t.Errorf("lock directory: expected only the shared lock file, actual %v", staleLocks)
	}
}

func TestUnmodifiedFileIsNotLocked(t *testing.T) {
	f := newFileLockFixture(t)
	lockHolder, stdin := f.startLockHolder(secondEdit, `Bash {"command":"test -e missing && echo x > a.txt"}`)
	assertEqual(t, "edit of an unmodified file allowed", f.tryEdit(firstEdit), true)
	f.assertFileContent("a.txt", "two\n")
	f.requireNoError(stdin.Close())
	lockHolder.expectExit(0)
}

func TestFileLockBlocksWinningAttempt(t *testing.T) {
	testenv.RequireProgram(t, "git")
	f := newFileLockFixture(t)
	f.gitInit(f.workDir)
	lockHolder, stdin := f.startLockHolder(`Write {"file_path":"a.txt","content":"first"}`)
	r := f.runErrand(1, "-p", "calls:\n"+`Write {"file_path":"a.txt","content":"second"}`, "--attempts", "2", "--check", "true")
	if !strings.Contains(r.stderr.String(), "was not applied: it conflicts with the active run "+lockHolderSessionID) {
		r.failWithOutput(fmt.Errorf("expected a lock conflict with session %s", lockHolderSessionID))
	}
	f.requireNoError(stdin.Close())
	lockHolder.expectExit(0)
}
