package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/batch"
	"github.com/errand/errand/internal/frontend/output"
)

// statusReader prints the results of a batch.
type statusReader struct {
	*application
	wait     bool
	patchDir string

	temporal client.Client
	batch    *workflowpb.WorkflowExecutionInfo
}

type patchFields struct {
	Size int    `json:"patch_bytes"`
	File string `json:"patch,omitempty"`
}

func (a *application) newStatusCommand() *cobra.Command {
	s := statusReader{application: a}
	cmd := &cobra.Command{
		Use: "status [NAME]", Short: "Print the results of a batch, or list the batches", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 && (s.wait || s.patchDir != "") || len(args) == 1 && args[0] == "" {
				return newUsageError("a batch name is required; run errand-fleet status without arguments to list batches")
			}
			s.patchDir = a.expandHome(s.patchDir)
			s.temporal, err = a.dialTemporal(cmd.Context())
			if err != nil {
				return err
			}
			defer s.temporal.Close()
			if len(args) == 0 {
				return s.listBatches(cmd.Context())
			}
			return s.printBatch(cmd.Context(), args[0])
		},
	}
	cmd.Flags().BoolVar(&s.wait, "wait", false, "Wait for the batch to finish")
	cmd.Flags().StringVar(&s.patchDir, "patches", "", "Write each task's patch into this `DIR`")
	return cmd
}

func (s *statusReader) listBatches(ctx context.Context) error {
	lines := output.NewLines(s.stdout)
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType = '" + batchType + "'"}
	for {
		found, err := s.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, info := range found.Executions {
			if err := lines.Write(output.Kind{Type: "batch"}, struct {
				Name    string    `json:"name"`
				Status  string    `json:"status"`
				Started time.Time `json:"started"`
			}{info.Execution.WorkflowId, strings.ToLower(info.Status.String()), info.StartTime.AsTime().Round(time.Second)}); err != nil {
				return err
			}
		}
		request.NextPageToken = found.NextPageToken
		if len(found.NextPageToken) == 0 {
			return nil
		}
	}
}

func (s *statusReader) printBatch(ctx context.Context, name string) (err error) {
	tasks, err := s.loadTasks(ctx, name)
	if err != nil {
		return err
	}
	var tally batch.Tally
	lines := output.NewLines(s.stdout)
	for _, task := range tasks {
		o, err := s.fetchOutcome(ctx, formatTaskID(name, task))
		if err != nil {
			return fmt.Errorf("task %q: %w", task.ID, err)
		} else if o == nil {
			continue
		}
		patch, err := s.savePatch(task, o.Patch)
		if err != nil {
			return err
		}
		if err := lines.Write(batch.ResultLabel{ID: task.ID, Skipped: o.skipped}, output.NewResultLine(o.Result), o.Origin, patch); err != nil {
			return err
		}
		tally.Add(task.ID, o.Failure)
	}
	pending := len(tasks) - tally.Succeeded - tally.Failed
	s.printMessage(fmt.Sprintf("%d succeeded, %d failed, %d pending", tally.Succeeded, tally.Failed, pending))
	if pending > 0 {
		// This reason maps to exit code 75 (EX_TEMPFAIL).
		return agent.Fail(agent.RateLimited, "the batch is still running; pass --wait to wait for it")
	}
	return tally.Err()
}

// loadTasks returns the tasks of the batch name, after waiting for it to finish if s.wait is set.
func (s *statusReader) loadTasks(ctx context.Context, name string) (tasks []batch.Task, err error) {
	for {
		s.batch, err = s.describeWorkflow(ctx, name)
		if err != nil {
			return nil, err
		}
		if s.batch.GetType().GetName() != batchType {
			return nil, newUsageError("batch %q not found; run errand-fleet status to list batches", name)
		}
		if !s.wait || !isRunning(s.batch) {
			break
		}
		// A failed batch is not an error here; each task reports its own outcome.
		err := s.temporal.GetWorkflow(ctx, name, "").Get(ctx, nil)
		if _, hasEnded := errors.AsType[*temporal.WorkflowExecutionError](err); err != nil && !hasEnded {
			return nil, err
		}
	}
	var p batchPlan
	if err := readWorkflowInput(ctx, s.temporal, name, s.batch.Execution.RunId, &p); err != nil {
		return nil, err
	}
	if p.Version != planVersion || len(p.Pages) == 0 {
		return nil, fmt.Errorf("another version of errand-fleet submitted %s; use that version to read it", name)
	}
	for _, compressedData := range p.Pages {
		pageTasks, err := unpackTasks(compressedData)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, pageTasks...)
	}
	return tasks, nil
}

// fetchOutcome returns the outcome of the task workflow id, or nil if it has not finished.
func (s *statusReader) fetchOutcome(ctx context.Context, id string) (*taskOutcome, error) {
	info, err := s.describeWorkflow(ctx, id)
	if err != nil {
		return nil, err
	}
	isFromEarlierSubmission := info.GetStartTime().AsTime().Before(s.batch.StartTime.AsTime())
	hasSucceeded := info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED
	// A failure from an earlier submission is about to be retried.
	if isRunning(info) || isRunning(s.batch) && isFromEarlierSubmission && !hasSucceeded {
		return nil, nil
	}
	if info == nil {
		return newUnavailableOutcome(ctx, "it never started, or Temporal's retention period has expired"), nil
	}
	var r outcomeRef
	if err := s.temporal.GetWorkflow(ctx, id, info.Execution.RunId).Get(ctx, &r); err != nil {
		executionErr, ok := errors.AsType[*temporal.WorkflowExecutionError](err)
		if !ok {
			return nil, err
		}
		applicationErr, ok := errors.AsType[*temporal.ApplicationError](err)
		if temporal.IsTimeoutError(err) || !ok || applicationErr.Type() != taskFailedErrorType || applicationErr.Details(&r) != nil {
			return newUnavailableOutcome(ctx, executionErr.Unwrap().Error()), nil
		}
	}
	o, err := r.loadOutcome(ctx, s.temporal)
	if _, isExpired := errors.AsType[*serviceerror.NotFound](err); isExpired {
		return newUnavailableOutcome(ctx, "Temporal's retention period has expired"), nil
	}
	o.skipped = isFromEarlierSubmission && hasSucceeded
	return &o, err
}

func newUnavailableOutcome(ctx context.Context, reason string) *taskOutcome {
	failure := agent.Fail(agent.DuringExecution, "the result is unavailable: %s", reason)
	return &taskOutcome{Result: errand.Failed(ctx, failure), Failure: failure}
}

// describeWorkflow returns nil for a workflow that does not exist.
func (s *statusReader) describeWorkflow(ctx context.Context, id string) (*workflowpb.WorkflowExecutionInfo, error) {
	description, err := s.temporal.DescribeWorkflow(ctx, id, "")
	if _, isNotFound := errors.AsType[*serviceerror.NotFound](err); isNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return description.RawResponse.GetWorkflowExecutionInfo(), nil
}

func isRunning(info *workflowpb.WorkflowExecutionInfo) bool {
	return info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING
}

func (s *statusReader) savePatch(task batch.Task, patch []byte) (patchFields, error) {
	fields := patchFields{Size: len(patch)}
	if s.patchDir == "" {
		return fields, nil
	}
	path := filepath.Join(s.patchDir, formatTaskName(task)+".patch")
	if len(patch) == 0 {
		return fields, os.RemoveAll(path) // Remove the stale patch of an earlier attempt.
	}
	if err := os.MkdirAll(s.patchDir, 0o777); err != nil {
		return fields, err
	}
	fields.File = path
	return fields, os.WriteFile(path, patch, 0o666)
}
