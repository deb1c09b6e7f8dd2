package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/frontend/batch"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/secret"
)

// shutdownTimeout is how long a stopping worker waits for its tasks to be requeued.
const shutdownTimeout = 1500 * time.Millisecond

// workerFlags contains the worker's flags other than the run flags.
type workerFlags struct {
	jobs          int
	repos, models []string
}

func (f *workerFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().IntVarP(&f.jobs, "jobs", "j", 4, "Run `N` tasks concurrently (default 4)")
	cmd.Flags().StringArrayVar(&f.repos, "allow-repo", nil, "Accept tasks for repositories at or below this `URL` (repeatable)")
	cmd.Flags().StringArrayVar(&f.models, "allow-model", nil, "Allow tasks to select this `MODEL` (repeatable)")
}

func (a *application) newWorkerCommand() *cobra.Command {
	var flags workerFlags
	cmd := &cobra.Command{
		Use: "worker --allow-repo URL", Short: "Run queued tasks with this machine's API keys and the permissions in these flags", Args: cobra.NoArgs,
		Example: "  errand-fleet worker -j 8 --allow-repo https://git.example.com/acme -m sonnet --max-cost 2",
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.newRunner(flags)
			if err != nil {
				return err
			}
			temporalClient, err := a.dialTemporal(cmd.Context())
			if err != nil {
				return err
			}
			defer temporalClient.Close()
			return r.serveQueue(cmd.Context(), temporalClient)
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (a *application) newRunner(flags workerFlags) (_ *taskRunner, err error) {
	switch {
	case flags.jobs < 1:
		return nil, newUsageError("--jobs must be at least 1, got %d", flags.jobs)
	case len(flags.repos) == 0:
		return nil, newUsageError("--allow-repo is required, because a worker fetches with this machine's git credentials; for example, --allow-repo https://git.example.com/acme")
	}
	r := &taskRunner{application: a, jobs: flags.jobs, models: flags.models}
	for _, repo := range flags.repos {
		allowedRepo, err := parseRepoLocation(a.expandHome(repo))
		if err != nil {
			return nil, newUsageError("--allow-repo: %v", err)
		}
		r.repos = append(r.repos, allowedRepo)
	}
	r.options, err = batch.ResolveOptionPaths(*a.options)
	if err != nil {
		return nil, err
	}
	// A task must not be able to submit other tasks, and git must use only the task's clone.
	r.options.Env = slices.DeleteFunc(append([]string{}, a.env...), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "TEMPORAL_") || slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}, name)
	})
	r.options.Backoff = &agent.Backoff{}
	r.options.Secrets = strings.Fields(a.env.getVariable("TEMPORAL_API_KEY"))

	setup, err := errand.Prepare(r.options)
	if err != nil {
		return nil, err
	}
	settings := effective.Unseal(setup)
	_, policyStatErr := os.Stat(policy.SystemFile())
	r.hasCommandPolicy = r.options.Policy != "" || !errors.Is(policyStatErr, os.ErrNotExist) || len(settings.Hooks[hook.PreToolUse]) > 0
	storedKeys, _ := settings.Dirs.Keys() // Each run reports a corrupt key file.
	env := settings.SecretEnv(r.options.Env, storedKeys, r.options.Secrets)
	r.gitEnv = env.Host()
	r.masker = secret.NewMasker(slices.Concat(env.Values(), settings.Secrets(), r.options.Secrets), secret.Files{Home: settings.Dirs.Home})
	r.masker.ReadFiles()
	return r, nil
}

// serveQueue executes tasks until ctx ends, which is a normal shutdown, or a fatal error occurs.
func (r *taskRunner) serveQueue(ctx context.Context, temporalClient client.Client) error {
	releaseScratchDir, err := r.createScratchDir()
	if err != nil {
		return err
	}
	defer releaseScratchDir()
	r.options.Env = append(r.options.Env, "TMPDIR="+r.scratchDir)
	if err := r.validateWorkerConfig(ctx); err != nil {
		return err
	}
	r.stopCtx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	host, _ := os.Hostname()
	r.temporal = temporalClient
	r.name = fmt.Sprintf("%d@%s", os.Getpid(), host)

	w := worker.New(temporalClient, r.queue, worker.Options{
		Identity: r.name, MaxConcurrentActivityExecutionSize: r.jobs, WorkerStopTimeout: shutdownTimeout,
		MaxHeartbeatThrottleInterval: time.Second, OnFatalError: r.stop,
		// High CPU load from builds must not be reported as a workflow deadlock.
		DeadlockDetectionTimeout: 10 * time.Second,
	})
	w.RegisterWorkflowWithOptions(batchWorkflow, workflow.RegisterOptions{Name: batchType})
	w.RegisterWorkflowWithOptions(pageWorkflow, workflow.RegisterOptions{Name: pageType})
	w.RegisterWorkflowWithOptions(taskWorkflow, workflow.RegisterOptions{Name: taskType})
	w.RegisterWorkflowWithOptions(partWorkflow, workflow.RegisterOptions{Name: partType})
	w.RegisterActivityWithOptions(r.runActivity, activity.RegisterOptions{Name: runType})
	if err := w.Start(); err != nil {
		return err
	}
	r.printMessage(fmt.Sprintf("worker %s runs up to %d tasks from the queue %s", r.name, r.jobs, r.queue))
	<-r.stopCtx.Done()
	w.Stop()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(r.stopCtx)
}

// validateWorkerConfig starts and closes an agent. A worker with a missing key or an invalid rule
// would drain the queue by failing every task.
func (r *taskRunner) validateWorkerConfig(ctx context.Context) error {
	options := r.options
	// The agent definition may exist only in the tasks' repositories.
	options.Dir = r.scratchDir
	options.Agent = ""
	options.NoSessionPersistence = true
	options.NoMCP = true
	if options.Model == "" && len(r.models) > 0 {
		options.Model = r.models[0]
	}
	trialAgent, err := errand.New(ctx, options)
	if err != nil {
		return err
	}
	return trialAgent.Close()
}

// createScratchDir creates and locks r.scratchDir, and removes the directories of dead workers.
func (r *taskRunner) createScratchDir() (releaseScratchDir func(), err error) {
	const prefix, lockName = "errand-fleet-", "lock"
	r.scratchDir, err = os.MkdirTemp(r.env.getVariable("TMPDIR"), prefix)
	if err != nil {
		return nil, err
	}
	// Lock the file before renaming it, so that no other worker sees it unlocked.
	ownLock := flock.New(filepath.Join(r.scratchDir, "new"))
	if err := ownLock.Lock(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.scratchDir))
	}
	_ = os.Rename(ownLock.Path(), filepath.Join(r.scratchDir, lockName)) // On failure, other workers never remove this directory.

	locks, _ := filepath.Glob(filepath.Join(filepath.Dir(r.scratchDir), prefix+"*", lockName))
	for _, path := range locks {
		lock := flock.New(path, flock.SetFlag(os.O_RDWR))
		if isUnlocked, _ := lock.TryLock(); isUnlocked {
			_ = os.RemoveAll(filepath.Dir(path))
			_ = lock.Unlock()
		}
	}
	return func() {
		_ = ownLock.Unlock()
		_ = os.RemoveAll(r.scratchDir)
	}, nil
}
