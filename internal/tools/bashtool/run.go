package bashtool

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/errand/errand/internal/process"
)

const (
	progressInterval = 2 * time.Second
	// Linux limits a single argument to less than 128 KiB.
	maxArgumentSize = 100 << 10
)

// Script is a shell script and its execution options.
type Script struct {
	Text string
	// A zero Timeout means no limit.
	Timeout     time.Duration
	Unsandboxed bool
	// Progress, if set, periodically receives the elapsed time and the last line of output.
	Progress func(text string)
}

// Outcome is the result of running a script.
type Outcome struct {
	// Output is the interleaved stdout and stderr, masked and converted to valid UTF-8. The middle of
	// long output is omitted.
	Output   string
	ExitCode int
	// TimedOut is the timeout that expired, or 0.
	TimedOut time.Duration
	// Hints describe what the sandbox blocked or reverted. The caller should also show them to the user.
	Hints []string
}

// Failed reports whether the script timed out or exited non-zero.
func (o Outcome) Failed() bool { return o.ExitCode != 0 || o.TimedOut > 0 }

// String formats the outcome as a tool result.
func (o Outcome) String() string {
	var lines []string
	if output := strings.TrimRight(o.Output, "\r\n"); output != "" {
		lines = append(lines, output)
	}
	switch {
	case o.TimedOut > 0:
		lines = append(lines, fmt.Sprintf("[timed out after %v: set a longer timeout (in ms), or use run_in_background]", o.TimedOut))
	case o.ExitCode != 0:
		lines = append(lines, fmt.Sprintf("[exit code %d]", o.ExitCode))
	}
	for _, hint := range o.Hints {
		lines = append(lines, "["+hint+"]")
	}
	return cmp.Or(strings.Join(lines, "\n"), "(no output)")
}

// Run runs script until its shell exits. It returns an error if the shell could not start or ctx
// was canceled; outcome then contains the partial output.
func (s *Shell) Run(ctx context.Context, script Script) (outcome Outcome, err error) {
	timeoutCtx := ctx
	if script.Timeout > 0 {
		var cancel context.CancelFunc
		timeoutCtx, cancel = context.WithTimeout(ctx, script.Timeout)
		defer cancel()
	}
	if s.Sandbox != nil && script.Unsandboxed {
		defer s.Sandbox.AllowProtectedChanges()()
	}
	output := &outputCapture{shell: s}
	stopProgress := output.startProgress(script.Progress, progressInterval)
	outcome.ExitCode, err = process.Run(timeoutCtx, s.newLauncher(script), process.Spec{Stdout: output, Stderr: output})
	stopProgress()
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		outcome.TimedOut = script.Timeout
		err = nil
	}
	outcome.Output = output.finishOutput()
	if s.Sandbox != nil && !script.Unsandboxed {
		outcome.Hints = s.Sandbox.ExplainDenials(outcome.Output, outcome.Failed())
	}
	return outcome, err
}

// scriptLauncher sets a Spec's Argv, Dir and Env to run one script.
type scriptLauncher struct {
	shell *Shell
	process.Launcher
	text string
}

func (s *Shell) newLauncher(script Script) process.Launcher {
	if s.Sandbox == nil || script.Unsandboxed {
		return scriptLauncher{s, s.HostLauncher, script.Text}
	}
	return scriptLauncher{s, s.Sandbox.SelectScriptLauncher(script.Text), script.Text}
}

func (l scriptLauncher) Start(spec process.Spec) (process.Process, error) {
	spec.Dir = l.shell.Dir
	// Scripts are non-interactive, so disable editors, pagers and password prompts.
	spec.Env = []string{"GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0", "GIT_PAGER=cat", "PAGER=cat"}
	text := l.text
	if len(text) > maxArgumentSize {
		// Pass the script in environment variables: a background command could modify a script file
		// between approval and execution.
		var parts, names string
		for i := 0; text != ""; i++ {
			name := fmt.Sprint("ERRAND_SCRIPT_", i)
			size := min(len(text), maxArgumentSize)
			spec.Env = append(spec.Env, name+"="+text[:size])
			text = text[size:]
			parts = parts + "$" + name
			names = names + " " + name
		}
		text = `eval "unset` + names + ";" + parts + `"`
	}
	for _, shell := range []string{"bash", "sh", "/bin/sh"} {
		spec.Argv = []string{shell, "-c", "--", text}
		process, err := l.Launcher.Start(spec)
		if errors.Is(err, syscall.E2BIG) {
			return nil, fmt.Errorf("the command (%d bytes) exceeds the OS argument limit; run it from a script file", len(l.text))
		}
		if !errors.Is(err, exec.ErrNotFound) {
			return process, err
		}
	}
	return nil, errors.New("neither bash nor sh is on PATH")
}

// startBackground starts script without waiting, and returns a tool result with its log path and
// process group ID.
func (s *Shell) startBackground(ctx context.Context, script Script) (string, error) {
	log, err := s.createFile("background-*.log")
	if err != nil {
		return "", fmt.Errorf("cannot create the output log: %w", err)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return "", errors.Join(err, log.Close())
	}
	// Only the shell knows its PID in the sandbox's namespace. The echo is on a separate line so that
	// it runs even if the script has a syntax error.
	script.Text = "echo $$\n" + script.Text
	process, err := s.newLauncher(script).Start(process.Spec{Stdout: w, Stderr: w})
	_ = w.Close()
	if err != nil {
		return "", errors.Join(err, r.Close(), log.Close())
	}
	pid := make(chan string, 1)
	go func() {
		defer r.Close()
		defer log.Close()
		output := bufio.NewReader(r)
		line, _ := output.ReadString('\n')
		pid <- strings.TrimSpace(line)
		boundedLog := &truncatingLog{file: log}
		_, _ = io.Copy(boundedLog, output)
		exit, _ := process.Wait()
		fmt.Fprintf(boundedLog, "\n[exit code %d]\n", exit)
	}()
	select {
	case <-ctx.Done():
		process.Stop()
		return "", ctx.Err()
	case pid := <-pid:
		return fmt.Sprintf("Started in the background. Its output, and at last its exit code, go to %s. To stop it: kill -- -%s", log.Name(), pid), nil
	}
}
