// Package verification runs check commands, and detects changes to the files that those checks depend on.
package verification

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/tools/bashtool"
)

const (
	checkTimeout = 30 * time.Minute
	// exitTimedOut is the exit code of timeout(1).
	exitTimedOut = 124
	// The shell's exit codes for a command that is not executable or not found.
	exitCannotRun = 126
	exitNotFound  = 127
)

// CheckResult is the result of one check command.
type CheckResult struct {
	Command string
	bashtool.Outcome
}

// Summary returns the command and its exit code. If the shell could not start the command, usually
// because of a typo, it appends the shell's error message.
func (r CheckResult) Summary() string {
	summary := fmt.Sprintf("check `%s` exited %d", r.Command, r.ExitCode)
	if output := strings.TrimSpace(r.Output); output != "" && (r.ExitCode == exitCannotRun || r.ExitCode == exitNotFound) {
		summary += ": " + sanitize.Line(output[strings.LastIndexByte(output, '\n')+1:], 200)
	}
	return summary
}

// Failures lists the checks that failed.
type Failures []CheckResult

// RunChecks runs commands sequentially, continues after a failure, and calls onResult after each.
func RunChecks(ctx context.Context, shell *bashtool.Shell, commands []string, isSandboxed bool, onResult func(CheckResult)) (failures Failures, err error) {
	for _, command := range commands {
		outcome, err := shell.Run(ctx, bashtool.Script{Text: command, Timeout: checkTimeout, Unsandboxed: !isSandboxed})
		if err != nil {
			return nil, err
		}
		run := newRun(command, outcome)
		onResult(run)
		if run.Failed() {
			failures = append(failures, run)
		}
	}
	return failures, nil
}

// newRun reports a timeout as exit code 124, because a script can trap the signal and exit 0. It
// omits the hint to raise the timeout, which the model cannot change.
func newRun(command string, outcome bashtool.Outcome) CheckResult {
	if outcome.TimedOut > 0 {
		outcome.Hints = append(outcome.Hints, fmt.Sprintf("the check timed out after %v", outcome.TimedOut))
		outcome.ExitCode = exitTimedOut
		outcome.TimedOut = 0
	}
	return CheckResult{command, outcome}
}

// FormatCommands returns the commands in backticks, separated by commas.
func (f Failures) FormatCommands() string {
	var names []string
	for _, run := range f {
		names = append(names, "`"+run.Command+"`")
	}
	return strings.Join(names, ", ")
}

// FormatReport formats the failures and their output for the model.
func (f Failures) FormatReport() string {
	var reports []string
	for _, run := range f {
		reports = append(reports, fmt.Sprintf("The check `%s` fails:\n%s", run.Command, sanitize.Fence("", run.String())))
	}
	return strings.Join(reports, "\n")
}
