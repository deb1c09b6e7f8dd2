package fleet

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/errand/errand/internal/frontend/batch"
	"github.com/errand/errand/llm/llmtest"
)

func TestTasksAreRetriedAfterWorkerExits(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			// The model stalls after the first worker's two tasks have made their edits.
			var stalledCount atomic.Int32
			w := newFleetFixture(t, func(r *llmtest.Request) llmtest.Step {
				if r.Turn() == 1 && stalledCount.Add(1) <= 2 {
					return llmtest.Say("never").Break(llmtest.StallBefore)
				}
				return runPromptCommand(r)
			})
			var tasks []taskLine
			for i := range 6 {
				tasks = append(tasks, taskLine{"id": fmt.Sprint("../task ", i), "prompt": fmt.Sprintf("<run>echo once >>file%d</run>", i), "check": fmt.Sprint("test -f file", i)})
			}
			first := w.startWorker("-j", "2")
			name := w.runFleet(0, "submit", w.writeTaskFile(tasks...), "--repo", w.repo, "--ref", "main", "--lost-after", "5s")
			w.waitUntil("two tasks to start", func() bool { return stalledCount.Load() == 2 })
			w.runFleet(75, "status", name)
			w.startWorker("-j", "2")
			w.requireNoError(first.Process.Signal(signal))
			if err := first.wait(); (err == nil) != (signal == syscall.SIGTERM) {
				t.Errorf("expected a clean exit only after SIGTERM, got %v", err)
			}

			results := w.waitForResults(0, name)
			retriedCount := 0
			for i, task := range tasks {
				result := results[task["id"]]
				if result.Get("attempt").Int() > 1 {
					retriedCount++
				}
				if actual := result.Get("commit").Str; actual != w.runGit("rev-parse", "HEAD") {
					t.Fatalf("%s: expected the commit of HEAD, got %s", task["id"], result)
				}
				w.runGit("apply", result.Get("patch").Str)
				if actual, _ := os.ReadFile(filepath.Join(w.repo, fmt.Sprint("file", i))); string(actual) != "once\n" {
					t.Errorf("%s: expected content %q, got %q", task["id"], "once\n", actual)
				}
			}
			if retriedCount < 2 {
				t.Errorf("expected at least 2 retried tasks, got %d", retriedCount)
			}
			if len(results) != len(tasks) {
				t.Errorf("expected %d results, got %d", len(tasks), len(results))
			}
			w.startWorker()
			if remaining, _ := filepath.Glob(filepath.Join(w.dir, "errand-fleet-*", "task*")); remaining != nil {
				t.Errorf("expected the dead worker's clones to be removed, got %s", remaining)
			}
		})
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %v, got %v", name, expected, actual)
	}
}

func TestScheduleFires(t *testing.T) {
	w := newFleetFixture(t, runPromptCommand)
	tasks := w.writeTaskFile(taskLine{"id": "a", "prompt": "<run>touch made</run>", "repo": w.repo})
	w.runFleet(0, "schedule", "often", tasks, "--queue", "dev", "--cron", "0 0 29 2 *")
	w.runFleet(0, "schedule", "often", tasks, "--queue", "dev", "--every", "2s")
	var name string
	w.waitUntil("the schedule to fire", func() bool {
		name = gjson.Get(w.runFleet(0, "status"), "name").Str
		return strings.HasPrefix(name, "often-")
	})
	if actual := w.waitForResults(0, name)["a"]; actual.Get("files_changed.0").Str != "made" {
		t.Errorf(`expected the changed file "made", got %s`, actual)
	}
	w.runFleet(0, "schedule", "often", "--delete")
	w.runFleet(1, "schedule", "often", "--delete")

	backup, err := w.temporal.ScheduleClient().Create(t.Context(), client.ScheduleOptions{
		ID: "backup", Action: &client.ScheduleWorkflowAction{Workflow: "backup", TaskQueue: "other"},
	})
	w.requireNoError(err)
	w.runFleet(1, "schedule", "backup", tasks, "--every", "1h")
	w.runFleet(1, "schedule", "backup", "--delete")
	if _, err := backup.Describe(t.Context()); err != nil {
		t.Errorf("expected the other program's schedule to exist, got %v", err)
	}
}

func TestResubmitRerunsOnlyFailedTasks(t *testing.T) {
	var requests atomic.Int32
	var isFixed atomic.Bool
	w := newFleetFixture(t, func(r *llmtest.Request) llmtest.Step {
		requests.Add(1)
		if strings.Contains(r.TaskText(), "flaky") && !isFixed.Load() {
			if r.Turn() == 0 {
				return llmtest.Call("Write", `{"file_path":"half-done","content":"x"}`)
			}
			return llmtest.Call("GiveUp", `{"reason":"not yet"}`)
		}
		return runPromptCommand(r)
	})
	submitBatch := []string{"submit", w.writeTaskFile(taskLine{"id": "a", "prompt": "steady"}, taskLine{"id": "b", "prompt": "flaky"}), "--repo", w.repo, "--queue", "dev", "--name", "twice"}
	before := w.waitForResults(5, w.runFleet(0, submitBatch...))
	isFixed.Store(true)
	after := w.waitForResults(0, w.runFleet(0, submitBatch...))
	if before["b"].Get("patch_bytes").Int() == 0 {
		t.Errorf("expected a patch from the failed attempt, got %s", before["b"])
	}
	if _, err := os.Stat(before["b"].Get("patch").Str); err == nil {
		t.Error("expected the failed attempt's patch to be removed, but it exists")
	}
	assertEqual(t, "request count", requests.Load(), 4)
	assertEqual(t, "repeated result of a", strings.Replace(after["a"].Raw, `"skipped":true,`, "", 1), before["a"].Raw)
	assertEqual(t, "a skipped", after["a"].Get("skipped").Bool(), true)
	assertEqual(t, "b skipped", after["b"].Get("skipped").Bool(), false)
	assertEqual(t, "first subtype of b", before["b"].Get("subtype").Str, "error_blocked")
	w.runFleet(2, "status", "missing")
}

func TestWorkerWithoutAPIKeyFailsToStart(t *testing.T) {
	w := newFleetFixture(t, runPromptCommand)
	w.runFleet(1, "worker", "--allow-repo", w.repo, "--model", "anthropic/claude-sonnet-5-5")
}

func TestWorkerWithoutAccessStopsAndRequeuesItsTask(t *testing.T) {
	for _, status := range []int{401, 402, 403} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			var hasAccess atomic.Bool
			w := newFleetFixture(t, func(r *llmtest.Request) llmtest.Step {
				if !hasAccess.Load() {
					return llmtest.Status(status)
				}
				return runPromptCommand(r)
			})
			name := w.runFleet(0, "submit", w.writeTaskFile(taskLine{"id": "a", "prompt": "p"}), "--repo", w.repo)
			if denied := w.startWorker(); denied.wait() == nil {
				t.Errorf("expected a nonzero exit code, got 0:\n%s", denied.stderr.String())
			}
			hasAccess.Store(true)
			w.startWorker()
			if actual := w.waitForResults(0, name)["a"]; actual.Get("attempt").Int() != 2 {
				t.Errorf("expected attempt 2, got %s", actual)
			}
		})
	}
}

func TestPatchLargerThanAPayload(t *testing.T) {
	w := newFleetFixture(t, runPromptCommand)
	task := taskLine{"id": "big", "prompt": "<run>head -c 5000000 /dev/urandom >blob; git hash-object blob</run>", "repo": w.repo}
	result := w.waitForResults(0, w.runFleet(0, "submit", w.writeTaskFile(task), "--queue", "dev"))["big"]
	w.runGit("apply", result.Get("patch").Str)
	if !strings.Contains(result.Get("result").Str, w.runGit("hash-object", "blob")) {
		t.Errorf("expected a result containing the patched file's hash, got %s", result)
	}
}

func TestHistoryContainsNoAPIKey(t *testing.T) {
	w := newFleetFixture(t, func(r *llmtest.Request) llmtest.Step {
		switch text := r.TaskText(); {
		case strings.Contains(text, "echoed"):
			return llmtest.Say("Your key is " + dummyAPIKey)
		case strings.Contains(text, "refused"):
			return llmtest.Status(400).Body(`{"error":{"message":"the key ` + dummyAPIKey + ` is invalid"}}`)
		}
		return runPromptCommand(r)
	})
	w.startWorker("--pass-env", "ANTHROPIC_API_KEY")
	tasks := []taskLine{
		{"id": "answer", "prompt": "echoed"},
		{"id": "error", "prompt": "refused"},
		{"id": "output", "prompt": "<run>env | grep -e ANTHROPIC_API -e TEMPORAL_</run>"},
		{"id": "patch", "prompt": "<run>echo $ANTHROPIC_API_KEY >leak</run>"},
	}
	name := w.runFleet(0, "submit", w.writeTaskFile(tasks...), "--repo", w.repo)
	results := w.waitForResults(1, name)
	for id, expected := range map[string]string{"answer": "key is [masked", "error": "is invalid", "output": "KEY=[masked", "patch": "the patch omits"} {
		if actual := results[id].Raw; !strings.Contains(actual, expected) || strings.Contains(actual, "TEMPORAL_ADDRESS") {
			t.Errorf("%s: expected %q and no TEMPORAL_ADDRESS, got %s", id, expected, actual)
		}
	}
	if !results["patch"].Get("is_error").Bool() {
		t.Errorf("expected a failure for an incomplete patch, got %s", results["patch"])
	}

	// Expect the batch, its page, and one task workflow and one part workflow per task.
	var ids []string
	w.waitUntil("every workflow to be listed", func() bool {
		found, err := w.temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
		w.requireNoError(err)
		ids = nil
		for _, info := range found.Executions {
			ids = append(ids, info.Execution.WorkflowId)
		}
		return len(ids) == 2+2*len(tasks)
	})
	var all []byte
	for _, id := range ids {
		for history := w.temporal.GetWorkflowHistory(t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); history.HasNext(); {
			event, err := history.Next()
			w.requireNoError(err)
			data, err := event.Marshal()
			w.requireNoError(err)
			all = append(all, data...)
		}
		if strings.HasPrefix(id, partType) {
			var part []byte
			w.requireNoError(readWorkflowInput(t.Context(), w.temporal, id, "", &part))
			data, err := decompressGzip(part, maxPatchBytes)
			w.requireNoError(err)
			all = append(all, data...)
		}
	}
	assertEqual(t, "history contains the API key", bytes.Contains(all, []byte(dummyAPIKey)), false)
	assertEqual(t, "history contains the outcomes", bytes.Contains(all, []byte("Your key is")), true)
}

func TestTaskCannotExceedWorkerPermissions(t *testing.T) {
	w := newFleetFixture(t, runPromptCommand)
	w.startWorker("--permission-mode", "accept-edits", "--allow", "Bash(make test)", "--allow", "Bash(mkdir out)")
	results := w.waitForResults(1, w.runFleet(0, "submit", "--repo", w.repo, w.writeTaskFile(
		taskLine{"id": "repo", "prompt": "p", "repo": w.dir},
		taskLine{"id": "model", "prompt": "p", "model": "opus"},
		taskLine{"id": "check", "prompt": "p", "check": "make install"},
		taskLine{"id": "longer check", "prompt": "p", "check": "make test:*"},
		taskLine{"id": "cwd", "prompt": "p", "cwd": "up"},
		taskLine{"id": "command", "prompt": "<run>touch made; make</run>"},
		taskLine{"id": "allowed", "prompt": "p", "check": "mkdir out"},
	)))
	for id, expected := range map[string]string{
		"repo": "--allow-repo", "model": "--allow-model", "check": "does not allow the check", "longer check": "does not allow the check",
		"cwd": "inside the repository", "command": `"permission_denials":[{`, "allowed": `"subtype":"success"`,
	} {
		if actual := results[id]; !strings.Contains(actual.Raw, expected) || actual.Get("patch_bytes").Int() > 0 {
			t.Errorf("%s: expected %q and an empty patch, got %s", id, expected, actual)
		}
	}

	policy := filepath.Join(w.dir, "policy.json")
	w.requireNoError(os.WriteFile(policy, []byte("{}"), 0o644))
	w.startWorker("--policy", policy, "--queue", "governed")
	name := w.runFleet(0, "submit", "--repo", w.repo, "--queue", "governed", w.writeTaskFile(taskLine{"id": "a", "prompt": "p", "check": "true"}))
	if actual := w.waitForResults(1, name)["a"].Raw; !strings.Contains(actual, "the worker's policy") {
		t.Errorf("expected the policy to reject the task's check, got %s", actual)
	}

	// Tasks can reach Temporal without submit's validation.
	r := taskRunner{repos: []repoLocation{"ssh://git.example.com/"}}
	if _, err := r.authorizeTask(batch.Task{ID: "a", Prompt: "p", Repo: "git.example.com:shop", Ref: "--depth=2"}); err == nil {
		t.Error("expected the worker to reject an invalid ref, got nil")
	}
}
