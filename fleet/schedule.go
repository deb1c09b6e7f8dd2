package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
)

func (a *application) newScheduleCommand() *cobra.Command {
	var (
		flags        planFlags
		cron         string
		interval     time.Duration
		shouldDelete bool
	)
	cmd := &cobra.Command{
		Use: "schedule NAME TASKS.jsonl --cron SPEC|--every TIME", Short: "Submit a task file on a recurring schedule", Args: cobra.RangeArgs(1, 2),
		Example: `  errand-fleet schedule nightly tasks.jsonl --cron "0 3 * * *"
  errand-fleet schedule nightly --delete`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var spec client.ScheduleSpec
			var p batchPlan
			switch {
			case shouldDelete && len(args) == 1 && cron == "" && interval == 0:
			case shouldDelete || len(args) == 1 || (cron == "") == (interval == 0):
				return newUsageError("schedule requires either a task file with one of --cron and --every, or only --delete")
			case cron == "" && interval < time.Second:
				return newUsageError("--every must be at least 1s, got %v", interval)
			case cron == "":
				spec.Intervals = []client.ScheduleIntervalSpec{{Every: interval}}
			default:
				spec.CronExpressions = []string{cron}
			}
			if !shouldDelete {
				flags.repo = a.expandHome(flags.repo)
				p, err = flags.readPlan(args[1])
			}
			if err := cmp.Or(validateName(args[0]), err); err != nil {
				return err
			}
			connection, err := a.dialTemporal(cmd.Context())
			if err != nil {
				return err
			}
			defer connection.Close()
			if shouldDelete {
				return deleteSchedule(cmd.Context(), connection.ScheduleClient().GetHandle(cmd.Context(), args[0]))
			}
			return a.upsertSchedule(cmd.Context(), connection.ScheduleClient(), args[0], spec, p)
		},
	}
	cmd.Flags().StringVar(&cron, "cron", "", "Schedule as a cron `SPEC` in UTC")
	cmd.Flags().DurationVar(&interval, "every", 0, "Interval between runs, as a `TIME` such as 6h")
	cmd.Flags().BoolVar(&shouldDelete, "delete", false, "Delete the schedule")
	flags.addTo(cmd)
	return cmd
}

// upsertSchedule creates the schedule name, or replaces its spec and tasks if it exists.
func (a *application) upsertSchedule(ctx context.Context, schedules client.ScheduleClient, name string, spec client.ScheduleSpec, p batchPlan) error {
	action := &client.ScheduleWorkflowAction{ID: name, Workflow: batchType, Args: []any{p}, TaskQueue: a.queue}
	_, err := schedules.Create(ctx, client.ScheduleOptions{ID: name, Spec: spec, Action: action, Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP})
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		err = schedules.GetHandle(ctx, name).Update(ctx, client.ScheduleUpdateOptions{
			DoUpdate: func(current client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				schedule := current.Description.Schedule
				if err := checkScheduleOwnership(name, schedule); err != nil {
					return nil, err
				}
				schedule.Spec = &spec
				schedule.Action = action
				return &client.ScheduleUpdate{Schedule: &schedule}, nil
			},
		})
	}
	if err == nil {
		a.printMessage(fmt.Sprintf("scheduled; each run is a batch named %s-TIME, which errand-fleet status lists", name))
	}
	return err
}

func deleteSchedule(ctx context.Context, handle client.ScheduleHandle) error {
	found, err := handle.Describe(ctx)
	if err != nil {
		return fmt.Errorf("cannot find the schedule %s: %w", handle.GetID(), err)
	}
	if err := checkScheduleOwnership(handle.GetID(), found.Schedule); err != nil {
		return err
	}
	return handle.Delete(ctx)
}

// checkScheduleOwnership rejects a schedule that belongs to another program in the namespace.
func checkScheduleOwnership(name string, schedule client.Schedule) error {
	if action, ok := schedule.Action.(*client.ScheduleWorkflowAction); !ok || action.Workflow != batchType {
		return fmt.Errorf("the schedule %s was not created by errand-fleet, so it was not modified", name)
	}
	return nil
}
