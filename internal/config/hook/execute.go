package hook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/errand/errand/internal/base/async"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/tool"
)

const (
	// maxOutputBytes limits each captured stream. An updated input can contain a whole file.
	maxOutputBytes = 4 << 20
	// maxMessageBytes limits the output included in one message or report.
	maxMessageBytes = 10_000
	// blockingExitCode is the exit code with which a hook blocks the event.
	blockingExitCode = 2
)

func (r *Runner) executeHook(ctx context.Context, inv *invocation) {
	timeout := inv.hook.getTimeout(inv.in.Event)
	timeoutCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var err error
	if inv.hook.Callback != nil {
		inv.output, err = async.Await(timeoutCtx, func() (Output, error) { return inv.hook.Callback(timeoutCtx, inv.in) })
	} else {
		err = r.runCommand(timeoutCtx, inv)
	}
	inv.report.Done = true
	inv.report.Outcome = "success"
	switch {
	case err != nil && ctx.Err() != nil:
		inv.report.Outcome = "cancelled"
		inv.failure = "was interrupted"
	case err != nil && timeoutCtx.Err() != nil:
		inv.report.Outcome = "cancelled"
		inv.failure = "timed out after " + timeout.String()
	case err != nil:
		inv.report.Outcome = "error"
		inv.failure = "failed: " + err.Error()
	case inv.report.ExitCode != nil && *inv.report.ExitCode != 0:
		inv.report.Outcome = "error"
	}
}

func (r *Runner) runCommand(ctx context.Context, inv *invocation) error {
	stdin := encodeLine(inv.in)
	if len(stdin) == 0 {
		return errors.New("the tool call arguments must be valid JSON")
	}
	var stdout, stderr prefixBuffer
	spec := process.Spec{
		Argv:  inv.hook.buildArgv(),
		Dir:   inv.in.Cwd,
		Env:   []string{"CLAUDE_PROJECT_DIR=" + inv.hook.projectDir, "ERRAND_PROJECT_DIR=" + inv.hook.projectDir},
		Stdin: bytes.NewReader(stdin), Stdout: &stdout, Stderr: &stderr,
	}
	exitCode, err := process.Run(ctx, r.options.Launcher, spec)
	if errors.Is(err, exec.ErrNotFound) && inv.hook.Args == nil {
		spec.Argv[0] = "sh"
		exitCode, err = process.Run(ctx, r.options.Launcher, spec)
	}
	inv.report.Stdout = clipMessage(string(stdout))
	inv.report.Stderr = clipMessage(string(stderr))
	if err != nil {
		return err
	}
	inv.report.ExitCode = &exitCode
	// Strip a BOM, which would cause a JSON denial to be treated as plain text.
	return inv.parseOutput(exitCode, strings.TrimSpace(textfile.TrimBOM(string(stdout))), strings.TrimSpace(inv.report.Stderr))
}

func (h compiledHook) buildArgv() []string {
	if h.Args == nil {
		return []string{"bash", "-c", h.Command}
	}
	argv := append([]string{h.Command}, h.Args...)
	replacer := strings.NewReplacer("${CLAUDE_PROJECT_DIR}", h.projectDir, "${ERRAND_PROJECT_DIR}", h.projectDir)
	for i := range argv {
		argv[i] = replacer.Replace(argv[i])
	}
	return argv
}

// parseOutput sets inv.output from a command's exit code, stdout and stderr.
func (inv *invocation) parseOutput(exitCode int, stdout, stderr string) error {
	var parseErr error
	isJSON := strings.HasPrefix(stdout, "{")
	if isJSON {
		parseErr = json.Unmarshal([]byte(stdout), &inv.output)
	}
	switch event := inv.in.Event; {
	case exitCode == blockingExitCode:
		inv.output.Decision = "block"
		if stderr != "" {
			inv.output.Reason = stderr
		}
	case exitCode != 0:
		return errors.New(strings.TrimSuffix(fmt.Sprintf("exit status %d: %s", exitCode, stderr), ": "))
	case (!isJSON || parseErr != nil) && (event == UserPromptSubmit || event == SessionStart):
		inv.output.Specific.AdditionalContext = stdout
	case parseErr != nil:
		return fmt.Errorf("its output starts with { but is not a valid response: %w", parseErr)
	}
	return nil
}

// prefixBuffer keeps the first maxOutputBytes of a stream and discards the rest, so
// that the writer never blocks.
type prefixBuffer []byte

func (h *prefixBuffer) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxOutputBytes-len(*h))]...)
	return len(p), nil
}

func clipMessage(text string) string {
	return strings.ToValidUTF8(tool.Clip(text, maxMessageBytes), "\uFFFD")
}
