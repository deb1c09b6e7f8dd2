package batch

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

func TestCanceledTaskHasExactlyOneResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stdout strings.Builder
		r := &progressReporter{
			lines: output.NewLines(&stdout), console: &output.Console{W: io.Discard}, budget: agent.NewBudget(nil, agent.Limits{}),
			taskCount: 2, runningJobs: map[string]string{}, finishedJobs: map[string]bool{},
		}
		ctx, interrupt := context.WithCancel(t.Context())
		r.startTask("slow", "s1")
		interrupt()
		r.reportCancellation(ctx, []plannedTask{{ID: "slow"}, {ID: "waiting"}})
		time.Sleep(1200 * time.Millisecond) // synctest's fake clock.
		_ = r.writeResult("slow", errand.Result{}, sourceExecuted)

		const expected = `[["waiting","",130,true],["slow","s1",130]]`
		if actual := gjson.Get(stdout.String(), "..#.[id,session_id,exit_code,not_started]").Raw; actual != expected {
			t.Errorf("expected lines %s, got %s", expected, actual)
		}
		if r.startTask("waiting", "s2") {
			t.Error("expected a task with a result not to start, but it started")
		}
	})
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	for width, expected := range map[int]bool{100: true, 0: false} {
		var stderr strings.Builder
		r := &progressReporter{
			lines: output.NewLines(io.Discard), console: &output.Console{W: &stderr, Width: width}, budget: agent.NewBudget(nil, agent.Limits{}),
			taskCount: 4, runningJobs: map[string]string{}, finishedJobs: map[string]bool{},
		}
		r.startTask("a", "s1")
		r.startTask("b", "s2")
		_ = r.writeResult("a", errand.Failed(t.Context(), agent.Fail(agent.Blocked, "no")), sourceExecuted)
		if strings.Contains(stderr.String(), "1/4 · 1 running · 1 failed") != expected {
			t.Errorf("width %d: expected progress=%v, got %q", width, expected, stderr.String())
		}
	}
}
