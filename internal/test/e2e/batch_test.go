package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

func writeTasks(f *fixture, count int) {
	var tasks strings.Builder
	for i := range count {
		fmt.Fprintf(&tasks, `{"id":%d,"prompt":"task-%[1]d"}`+"\n", i)
	}
	f.writeFile("tasks.jsonl", tasks.String())
}

func TestBatchResumesAfterSIGKILL(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "git")
	const taskCount, jobCount, beforeKill = 9, 3, 4
	f := newFixture(t)
	writeTasks(f, taskCount)
	f.gitInit(f.workDir)
	var startedCount, answeredCount atomic.Int32
	var isResumed atomic.Bool
	f.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		if r.Turn() == 0 {
			startedCount.Add(1)
			return llmtest.Call("Bash", `{"command":"echo work >made; touch $TMPDIR/litter"}`)
		}
		if answeredCount.Add(1) > beforeKill && !isResumed.Load() {
			return llmtest.Say("never").Break(llmtest.StallBefore)
		}
		return llmtest.Say("done")
	}).Always())
	listTempFiles := func() (worktrees, tempFiles []string) {
		worktrees, _ = filepath.Glob(f.resolvePath("~/.cache/errand-worktrees/*/*/tree"))
		tempFiles, _ = filepath.Glob(filepath.Join(lookupEnv(f.env, "TMPDIR"), "*"))
		return worktrees, tempFiles
	}

	firstRun := f.newProcess("batch", "tasks.jsonl", "-j", fmt.Sprint(jobCount)).start()
	firstRun.waitFor("every worker to be running a task", func() bool { return answeredCount.Load() == beforeKill+jobCount })
	firstRun.sendSignal(os.Kill)
	firstRun.expectExit(killedExitCode)
	if worktrees, tempFiles := listTempFiles(); len(worktrees) != jobCount || tempFiles == nil {
		t.Fatalf("after SIGKILL: expected %d worktrees and some temporary files, actual %q and %q", jobCount, worktrees, tempFiles)
	}

	isResumed.Store(true)
	startedCount.Store(0)
	stdout := f.runErrand(0, "batch", "tasks.jsonl").stdout.String()
	assertEqual(t, "tasks started by the rerun", startedCount.Load(), taskCount-beforeKill)
	assertEqual(t, "skipped results", strings.Count(stdout, `"skipped":true`), beforeKill)
	assertEqual(t, "results with a branch", strings.Count(stdout, `"branch":`), taskCount)
	if worktrees, tempFiles := listTempFiles(); worktrees != nil || tempFiles != nil {
		t.Errorf("after the rerun: expected no worktrees or temporary files, actual %q and %q", worktrees, tempFiles)
	}
}

func TestBatchSharesBackoffAfter429(t *testing.T) {
	t.Parallel()
	const taskCount, jobCount = 8, 4
	f := newFixture(t)
	writeTasks(f, taskCount)
	var (
		mu           sync.Mutex
		arrivalTimes []time.Time
		batch        = f.newProcess("batch", "tasks.jsonl", "-j", fmt.Sprint(jobCount), "--tools", "")
	)
	// The last of the first concurrent requests gets a 429. The others block until errand has logged the retry.
	f.serveModel(llmtest.Anthropic, llmtest.Func(func(*llmtest.Request) llmtest.Step {
		mu.Lock()
		arrivalTimes = append(arrivalTimes, time.Now())
		requestNumber := len(arrivalTimes)
		mu.Unlock()
		if requestNumber == jobCount {
			return llmtest.Status(429).Header("Retry-After", "1")
		}
		waitUntil(testTimeout, func() bool { return strings.Contains(batch.stderr.String(), "retry 1") })
		return llmtest.Say("done")
	}).Always())
	batch.Env = f.env
	batch.start().expectExit(0)

	mu.Lock()
	defer mu.Unlock()
	if gap := arrivalTimes[jobCount].Sub(arrivalTimes[jobCount-1]); gap < time.Second {
		t.Errorf("delay after a 429 with Retry-After: expected at least 1s, actual %s", gap)
	}
	assertEqual(t, "request count", len(arrivalTimes), taskCount+1)
}
