// Package fleet implements the errand-fleet command, which runs a batch task file on Temporal
// workers. It is a separate module so that errand does not depend on Temporal.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/cli"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/process"
)

// application is the state of one errand-fleet invocation.
type application struct {
	env            environment
	stdout, stderr io.Writer

	address, namespace, queue string
	// options are the run flags of worker and dev.
	options *errand.Options

	stderrMu sync.Mutex
}

// Main runs errand-fleet and returns its exit code.
func Main(args, env []string, stdout, stderr io.Writer) int {
	a := &application{env: env, stdout: stdout, stderr: stderr}
	if err := process.HideEnvironment(); err != nil {
		a.printMessage("commands outside the sandbox may be able to read errand-fleet's environment: " + err.Error())
	}
	ctx, interrupt := context.WithCancelCause(context.Background())
	defer interrupt(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		receivedSignal := <-signals
		signal.Stop(signals) // A second signal terminates the process.
		failure := agent.Fail(agent.Interrupted, "stopped by a signal (%s)", receivedSignal)
		failure.Signal = int(receivedSignal.(syscall.Signal))
		interrupt(failure)
	}()

	root := a.newRootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if _, isFailure := errors.AsType[*agent.Failure](err); err != nil && !isFailure {
		err = agent.Fail(agent.DuringExecution, "%v", err)
	}
	failure := agent.FailureOf(ctx, err)
	if failure != nil {
		a.printMessage(failure.Message)
	}
	return failure.ExitCode()
}

func (a *application) newRootCommand() *cobra.Command {
	root := &cobra.Command{Use: "errand-fleet COMMAND", Short: "Run errand's batches on Temporal workers", Version: errand.Version}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	worker := a.newWorkerCommand()
	dev := a.newDevCommand()
	for _, cmd := range []*cobra.Command{worker, a.newSubmitCommand(), a.newStatusCommand(), a.newScheduleCommand(), dev} {
		cmd.Flags().StringVar(&a.queue, "queue", "errand", "The task queue's `NAME` (default errand)")
		if cmd != dev {
			cmd.Flags().StringVar(&a.address, "address", "", "Temporal's `HOST:PORT` (default $TEMPORAL_ADDRESS, or localhost:7233)")
			cmd.Flags().StringVar(&a.namespace, "namespace", "", "Temporal's namespace `NAME` (default $TEMPORAL_NAMESPACE, or default)")
		}
		root.AddCommand(cmd)
	}
	a.options = cli.Adopt(root, worker, dev)
	return root
}

// dialTemporal connects with the same environment variables and profiles as the Temporal CLI.
func (a *application) dialTemporal(ctx context.Context) (client.Client, error) {
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{EnvLookup: a.env})
	if err != nil {
		return nil, agent.Fail(agent.InvalidConfig, "invalid Temporal configuration: %v", err)
	}
	options.HostPort = cmp.Or(a.address, options.HostPort, client.DefaultHostPort)
	options.Namespace = cmp.Or(a.namespace, options.Namespace)
	options.Logger = a.newLogger()
	temporalClient, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, agent.Fail(agent.NetworkUnreachable,
			"cannot connect to Temporal at %s; pass --address, or start one with errand-fleet dev: %v", options.HostPort, err)
	}
	return temporalClient, nil
}

func (a *application) newLogger() log.Logger {
	return log.NewStructuredLogger(slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
}

func (a *application) printMessage(text string) {
	a.stderrMu.Lock()
	defer a.stderrMu.Unlock()
	(&output.Console{W: a.stderr}).Warn(text)
}

func newUsageError(format string, args ...any) error {
	return agent.Fail(agent.BadUsage, format, args...)
}

// environment is a list of NAME=value entries that implements envconfig.EnvLookup.
type environment []string

func (e environment) Environ() []string { return e }

func (e environment) LookupEnv(name string) (string, bool) {
	value := e.getVariable(name)
	return value, value != ""
}

func (e environment) getVariable(name string) string { return process.Getenv(e, name) }

// expandHome expands a leading "~" in a flag's value. Other values, which may be URLs, are unchanged.
func (a *application) expandHome(value string) string {
	if !pathutil.HasHomePrefix(value) {
		return value
	}
	return pathutil.NewBase("", a.env.getVariable).Expand(value)
}
