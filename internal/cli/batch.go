package cli

import (
	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/frontend/batch"
)

func (a *app) newBatchCommand() *cobra.Command {
	batchRun := batch.Batch{Concurrency: 4}
	cmd := &cobra.Command{
		Use:   "batch TASKS.jsonl [-j N]",
		Short: "Run the tasks in a file concurrently, each in its own worktree",
		Long: `Run the tasks in a file concurrently, each in its own worktree.

A task is a line of JSON with "id" and "prompt", and optionally "cwd", "check" and
"model". The flags apply to every task; --max-cost and --max-time limit the total.
A rerun skips the tasks that succeeded.`,
		Example: `  errand batch tasks.jsonl -j 8 --check "go test ./..." --max-cost 20 >results.jsonl`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, options, err := a.prepareRun(cmd.Context())
			if err != nil {
				return err
			}
			a.console.Verbose = a.flags.verbose
			batchRun.Options = options
			batchRun.File = args[0]
			batchRun.Attachments = a.flags.files
			batchRun.Stdout = a.stdout
			batchRun.Console = a.console
			if batchRun.RecordPath != "" {
				batchRun.RecordPath = a.flags.resolvePath(batchRun.RecordPath)
			}
			return batchRun.Run(ctx)
		},
	}
	addLocalFlags(cmd, []flagDef{
		{"jobs", "j", "N", "Maximum number of concurrent tasks (default 4)", bindPositiveInt(&batchRun.Concurrency)},
		{"fresh", "", "", "Run every task, including those that previously succeeded", bindBool(&batchRun.Fresh)},
		{"progress", "", "PATH", "Path of the progress file", bindString(&batchRun.RecordPath)},
	})
	a.addFlags(cmd, listTaskFlags("json-schema", "file", "cwd", "verbose", "debug")...)
	return cmd
}
