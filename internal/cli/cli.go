// Package cli implements the command line. It converts arguments to errand.Options, and
// every outcome to one result and an exit code.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/process"
)

// After a signal, the run has shutdownTimeout to stop, and the result has resultWriteTimeout
// to be written. The sum must stay below the documented two seconds.
const (
	shutdownTimeout    = 1500 * time.Millisecond
	resultWriteTimeout = 300 * time.Millisecond
)

// finalizeTimeout is the additional time that a timed-out run has to write its patch and branch and run its hooks.
const finalizeTimeout = 30 * time.Second

// app contains the state of one invocation.
type app struct {
	env                   []string
	stdin, stdout, stderr *os.File

	flags        flagValues
	pendingFlags []pendingFlags
	console      *output.Console
	// printer writes stdout for commands that produce a result. It is nil for other commands.
	printer output.Printer
	// showSummary is set after a single task has run.
	showSummary atomic.Bool

	// result is the invocation's final result, unless the command returns an error.
	result     errand.Result
	reportOnce sync.Once
	closers    []func() error
	// deadlineMissed receives a failure if the run has not stopped after its time limit, because
	// it is blocked in a system call, such as opening a FIFO that has no writer.
	deadlineMissed chan *agent.Failure
}

// Main runs errand and returns its exit code.
func Main(args, env []string, stdin, stdout, stderr *os.File) int {
	a := &app{env: env, stdin: stdin, stdout: stdout, stderr: stderr, deadlineMissed: make(chan *agent.Failure)}
	a.flags.Env = env
	a.result = errand.Failed(context.Background(), nil)
	a.console = &output.Console{W: stderr, Width: getTerminalWidth(stderr)}
	a.console.Color = a.console.Width > 0 && a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb"
	a.console.Groups = a.console.Width == 0 && a.getenv("GITHUB_ACTIONS") == "true"
	if err := process.HideEnvironment(); err != nil {
		a.console.Warn("commands outside the sandbox may be able to read errand's environment: " + err.Error())
	}

	ctx, interrupt := context.WithCancelCause(context.Background())
	defer interrupt(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// By default, SIGPIPE on a closed stdout would terminate errand before it stops its child processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	exit := make(chan int, 2)
	go func() { exit <- a.reportOutcome(ctx, a.executeCommand(ctx, args)) }()
	var failure *agent.Failure
	var gracePeriod time.Duration
	select {
	case code := <-exit:
		return code
	case failure = <-a.deadlineMissed:
	case receivedSignal := <-signals:
		failure = newSignalFailure(receivedSignal.(syscall.Signal))
		gracePeriod = shutdownTimeout
		interrupt(failure)
	}
	time.AfterFunc(gracePeriod, func() { exit <- a.reportOutcome(ctx, failure) })
	select {
	case code := <-exit:
		return code
	case <-time.After(gracePeriod + resultWriteTimeout):
		return failure.ExitCode()
	}
}

func newSignalFailure(receivedSignal syscall.Signal) *agent.Failure {
	return &agent.Failure{Reason: agent.Interrupted, Message: fmt.Sprintf("stopped by a signal (%s)", receivedSignal), Signal: int(receivedSignal)}
}

func (a *app) executeCommand(ctx context.Context, args []string) (err error) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			err = agent.Fail(agent.Internal, "%v\n%s", panicValue, debug.Stack())
		}
	}()
	root := a.newRootCommand()
	args, err = a.normalizeArgs(root, args)
	if err != nil {
		return err
	}
	root.SetArgs(args)
	executedCommand, err := root.ExecuteContextC(ctx)
	if errors.Is(err, syscall.EPIPE) && slices.Contains([]string{"models", "sessions", "list", "show"}, executedCommand.Name()) {
		err = nil // The reader, such as head, closed the pipe early.
	}
	for _, closer := range a.closers {
		err = errors.Join(err, closer())
	}
	return err
}

// reportOutcome prints the result, at most once, and returns the exit code.
func (a *app) reportOutcome(ctx context.Context, err error) int {
	a.reportOnce.Do(func() {
		if err != nil {
			a.result = a.result.With(classifyError(ctx, err))
		}
		a.console.Clear()
		// EPIPE means that the reader closed the pipe, which does not change the task's outcome.
		if a.printer != nil {
			if err := a.printer.Result(a.result); err != nil && !errors.Is(err, syscall.EPIPE) && !a.result.IsError {
				a.result = a.result.With(newOutputFailure(err))
			}
		}
		if a.showSummary.Load() {
			a.console.PrintSummary(a.result)
		}
		_ = a.console.Result(a.result)
	})
	return a.result.ExitCode
}

// classifyError converts err to a Failure. An untyped error is an execution failure, not an internal error.
func classifyError(ctx context.Context, err error) *agent.Failure {
	failure := agent.FailureOf(ctx, err)
	if _, isTypedFailure := errors.AsType[*agent.Failure](err); !isTypedFailure && failure.Reason == agent.Internal {
		failure.Reason = agent.DuringExecution
	}
	return failure
}

func newOutputFailure(err error) *agent.Failure {
	if failure, ok := errors.AsType[*agent.Failure](err); ok {
		return failure
	}
	return agent.Fail(agent.DuringExecution, "cannot write the output: %v", err)
}

func newUsageError(format string, args ...any) error {
	return agent.Fail(agent.BadUsage, format, args...)
}

// printJSON writes value to stdout as one line of JSON, for a subcommand's --json flag.
func (a *app) printJSON(value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(a.stdout, "%s\n", sanitize.JSON(data))
	}
	return err
}

func (a *app) getenv(name string) string { return process.Getenv(a.env, name) }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// getTerminalWidth returns the column count of file, or zero if it is not a terminal.
func getTerminalWidth(file *os.File) int {
	width, _, err := term.GetSize(int(file.Fd()))
	if err == nil && width == 0 {
		return 80
	}
	return max(width, 0)
}
