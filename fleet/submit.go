package fleet

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/errand/errand/internal/frontend/batch"
)

// These limits keep payloads, requests and histories below Temporal's default limits.
const (
	tasksPerPage = 100
	maxPageSize  = 500 << 10
	maxPages     = 1000
	maxPlanSize  = 1 << 20
)

// planFlags contains the flags that submit and schedule share.
type planFlags struct {
	repo, ref string
	lostAfter time.Duration
}

func (f *planFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.repo, "repo", "", "The git `URL` for tasks without a repo")
	cmd.Flags().StringVar(&f.ref, "ref", "", "The branch, tag or commit `NAME` for tasks without a ref (default HEAD)")
	cmd.Flags().DurationVar(&f.lostAfter, "lost-after", 30*time.Second, "Retry a task if its worker sends no heartbeat for this `TIME` (default 30s)")
}

func (f *planFlags) readPlan(path string) (batchPlan, error) {
	p := batchPlan{Version: planVersion, LostAfter: f.lostAfter}
	if f.lostAfter < 2*time.Second {
		return p, newUsageError("--lost-after must be at least 2s, got %v", f.lostAfter)
	}
	var encodedTask [][]byte
	_, err := batch.ReadTasks(path, func(task *batch.Task) error {
		task.Repo = cmp.Or(task.Repo, f.repo)
		task.Ref = cmp.Or(task.Ref, f.ref)
		line, err := json.Marshal(task)
		encodedTask = append(encodedTask, line)
		if len(line) > maxPageSize {
			return fmt.Errorf("the task exceeds the limit of %d KiB; put its data in the repository", maxPageSize>>10)
		}
		return cmp.Or(err, validateTask(*task))
	})
	if err != nil {
		return p, err
	}
	for compressedData := 0; len(encodedTask) > 0; {
		n := 0
		for size := 0; n < min(len(encodedTask), tasksPerPage) && size+len(encodedTask[n]) <= maxPageSize; n++ {
			size += len(encodedTask[n])
		}
		tasks := compressGzip(slices.Concat([]byte("["), bytes.Join(encodedTask[:n], []byte(",")), []byte("]")))
		p.Pages = append(p.Pages, tasks)
		encodedTask = encodedTask[n:]
		compressedData += len(tasks)
		if compressedData > maxPlanSize || len(p.Pages) > maxPages {
			return p, newUsageError("%s exceeds the batch limit of %d tasks and %d MiB compressed; split it", path, maxPages*tasksPerPage, maxPlanSize>>20)
		}
	}
	return p, nil
}

func validateName(name string) error {
	if !regexp.MustCompile(`^\w[\w.-]{0,99}$`).MatchString(name) {
		return newUsageError("the name must be 1 to 100 letters, digits, dots, dashes and underscores, got %q", name)
	}
	return nil
}

func (a *application) newSubmitCommand() *cobra.Command {
	var flags planFlags
	var name string
	cmd := &cobra.Command{
		Use: "submit TASKS.jsonl", Short: "Submit a task file to the workers and print the batch name", Args: cobra.ExactArgs(1),
		Example: `  name=$(errand-fleet submit tasks.jsonl --repo https://git.example.com/acme/shop --ref main)
  errand-fleet status "$name" --wait --patches patches/`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("name") {
				file := batch.Task{ID: strings.TrimSuffix(filepath.Base(args[0]), ".jsonl")}
				name = file.Slug() + "-" + strings.ToLower(rand.Text()[:8])
			}
			flags.repo = a.expandHome(flags.repo)
			p, err := flags.readPlan(args[0])
			if err := cmp.Or(validateName(name), err); err != nil {
				return err
			}
			temporalClient, err := a.dialTemporal(cmd.Context())
			if err != nil {
				return err
			}
			defer temporalClient.Close()
			options := client.StartWorkflowOptions{ID: name, TaskQueue: a.queue, WorkflowExecutionErrorWhenAlreadyStarted: true}
			_, err = temporalClient.ExecuteWorkflow(cmd.Context(), options, batchType, p)
			if _, isRunning := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); isRunning {
				return fmt.Errorf("the batch %s is still running; wait for it with errand-fleet status %[1]s --wait", name)
			} else if err != nil {
				return err
			}
			_, err = fmt.Fprintln(a.stdout, name)
			return err
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "Batch `NAME`; reusing a name skips the tasks that succeeded")
	flags.addTo(cmd)
	return cmd
}
