// Package bashtool implements the Bash tool and runs shell scripts.
package bashtool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

//go:embed bash.md
var description string

// Claude Code's "description" argument is accepted, but omitted from the schema to save tokens.
const schema = `{"type":"object","properties":{"command":{"type":"string"},` +
	`"timeout":{"type":"number","description":"ms"},` +
	`"run_in_background":{"type":"boolean"}},"required":["command"]}`

const defaultTimeout = 10 * time.Minute

// Sandbox confines scripts.
type Sandbox interface {
	// SelectScriptLauncher returns the launcher for the shell that runs script.
	SelectScriptLauncher(script string) process.Launcher
	// ExplainDenials returns hints about what the sandbox blocked or reverted in the command that produced
	// output, with the flag that allows it. It usually returns none.
	ExplainDenials(output string, failed bool) []string
	// AllowProtectedChanges allows unsandboxed changes to protected paths until done is called.
	AllowProtectedChanges() (done func())
}

// Shell runs the scripts of one run. It is safe for concurrent use and must not be copied.
type Shell struct {
	// Dir is the working directory of every script.
	Dir string
	// Sandbox launches scripts unless Script.Unsandboxed is set. If it is nil, the host launcher
	// starts every script.
	Sandbox      Sandbox
	HostLauncher process.Launcher
	// TempDir returns the run's private temporary directory, and is called lazily. If it is nil, long
	// output is not saved and background commands fail.
	TempDir func() (string, error)
	// Mask replaces secrets. It is applied before truncation, so that no partial secret is shown.
	Mask func(text string) string

	savedOutputs savedOutputFiles
}

type bashArgs struct {
	Command    string  `json:"command"`
	Timeout    float64 `json:"timeout"`
	Background bool    `json:"run_in_background"`
}

// Tool returns the Bash tool.
func (s *Shell) Tool() tool.Tool {
	return tool.New(tool.Def[bashArgs]{Name: tools.Bash, Description: description, Schema: schema, Needs: declareAccess, Run: s.runToolCall})
}

func declareAccess(in bashArgs) ([]tool.Access, error) {
	switch {
	case strings.TrimSpace(in.Command) == "":
		return nil, errors.New("command must not be empty")
	case strings.ContainsRune(in.Command, 0):
		return nil, errors.New(`command contains a NUL byte; write it as printf '\0'`)
	case strings.Contains(in.Command, secret.Mask):
		return nil, errors.New("not run: the command contains " + secret.Mask + ", a placeholder for a redacted value, and would use " +
			"it literally; omit the masked text, or reference its variable or file")
	case in.Timeout < 0:
		return nil, fmt.Errorf("timeout must be >= 0 milliseconds, got %v; omit it for the default of 10 minutes", in.Timeout)
	}
	return []tool.Access{{Kind: tool.Exec, Target: in.Command}}, nil
}

func (s *Shell) runToolCall(ctx context.Context, call *tool.Call, in bashArgs) (tool.Result, error) {
	script := Script{Text: in.Command, Timeout: defaultTimeout, Unsandboxed: call.Unsandboxed, Progress: call.Progress}
	if in.Background {
		text, err := s.startBackground(ctx, script)
		return tool.Result{Text: text}, err
	}
	if in.Timeout > 0 {
		const maxTimeoutMillis = 1e12 // below the overflow limit of time.Duration
		script.Timeout = time.Duration(min(in.Timeout, maxTimeoutMillis) * float64(time.Millisecond))
	}
	outcome, err := s.Run(ctx, script)
	for _, hint := range outcome.Hints {
		call.Notice(hint)
	}
	if err != nil && outcome.Output == "" {
		return tool.Result{}, err
	}
	if err != nil {
		return tool.Result{}, fmt.Errorf("%w; partial output:\n%s", err, outcome.Output)
	}
	return tool.Result{Text: outcome.String(), Failed: outcome.Failed()}, nil
}
