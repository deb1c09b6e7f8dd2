package fleet

import (
	"encoding/json"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/errand/errand/internal/frontend/batch"
)

// A batch is a tree of workflows: the batch starts its pages, and each page starts its tasks,
// which bounds the size of each history. These names are stored in histories and must not change.
const (
	batchType = "errand-batch"
	pageType  = "errand-page"
	taskType  = "errand-task"
	partType  = "errand-part"
	runType   = "errand-run"

	// taskFailedErrorType is the type of an application error whose details are an outcomeRef.
	taskFailedErrorType = "TaskFailed"

	planVersion     = 1
	maxAttempts     = 5
	maxTaskDuration = 24 * time.Hour
)

// batchPlan is the input of a batch workflow.
type batchPlan struct {
	Version int
	// Pages are lists of tasks, as compressed JSON.
	Pages [][]byte
	// LostAfter is the heartbeat timeout, after which a task is retried on another worker.
	LostAfter time.Duration
}

type pageInput struct {
	Batch     string
	Tasks     []byte
	LostAfter time.Duration
}

type taskInput struct {
	Task      batch.Task
	LostAfter time.Duration
}

func batchWorkflow(ctx workflow.Context, p batchPlan) error {
	if p.Version != planVersion {
		return fmt.Errorf("the batch has version %d, but this worker supports %d; use the same errand-fleet version everywhere", p.Version, planVersion)
	}
	name := workflow.GetInfo(ctx).WorkflowExecution.ID
	var pages []workflow.Future
	for i, tasks := range p.Pages {
		ctx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{WorkflowID: fmt.Sprintf("%s/page/%d", name, i+1), WaitForCancellation: true})
		pages = append(pages, workflow.ExecuteChildWorkflow(ctx, pageType, pageInput{name, tasks, p.LostAfter}))
	}
	return awaitAll(ctx, pages, "pages")
}

func pageWorkflow(ctx workflow.Context, p pageInput) error {
	tasks, err := unpackTasks(p.Tasks)
	if err != nil {
		return err
	}
	var children []workflow.Future
	for _, task := range tasks {
		// A succeeded task's workflow ID cannot be reused, so a resubmitted batch skips it.
		ctx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
			WorkflowID: formatTaskID(p.Batch, task), WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY,
			WaitForCancellation: true,
		})
		children = append(children, workflow.ExecuteChildWorkflow(ctx, taskType, taskInput{task, p.LostAfter}))
	}
	return awaitAll(ctx, children, "tasks")
}

func awaitAll(ctx workflow.Context, children []workflow.Future, description string) error {
	failedCount := 0
	for _, child := range children {
		if err := child.Get(ctx, nil); err != nil && !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			failedCount++
		}
	}
	if failedCount > 0 && ctx.Err() == nil {
		return fmt.Errorf("%d of %d %s did not succeed", failedCount, len(children), description)
	}
	return ctx.Err()
}

// taskWorkflow gives a task exactly one result: Temporal accepts only the current attempt's, even
// if a timed-out worker is still running.
func taskWorkflow(ctx workflow.Context, input taskInput) (r outcomeRef, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: maxTaskDuration, HeartbeatTimeout: input.LostAfter,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: maxAttempts},
	})
	err = workflow.ExecuteActivity(ctx, runType, input.Task).Get(ctx, &r)
	return r, err
}

// partWorkflow exists only to store its input. See storeOutcome.
func partWorkflow(workflow.Context, []byte) error { return nil }

func formatTaskID(batchName string, task batch.Task) string {
	return batchName + "/" + formatTaskName(task)
}

func formatTaskName(task batch.Task) string { return task.Slug() + "-" + task.Digest() }

func unpackTasks(compressedData []byte) (tasks []batch.Task, err error) {
	data, err := decompressGzip(compressedData, 2*maxPageSize)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &tasks)
	return tasks, err
}
