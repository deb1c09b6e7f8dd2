package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
)

// listTaskFlags returns extra and the names of the flags that apply to each task of a multi-task command.
func listTaskFlags(extraFlags ...string) []string {
	return append(extraFlags, strings.Fields(`
		system-prompt system-prompt-file append-system-prompt append-system-prompt-file no-agents-md add-dir
		model base-url reasoning max-tokens temperature context-window fallback-model advisor agent
		permission-mode allow deny ask auto godmode tools fail-on-denied sandbox allow-net unsandboxed pass-env
		max-turns max-cost max-time no-session-persistence settings mcp-config no-mcp bare check policy intent`)...)
}

// Adopt installs errand's help format and usage errors on the command tree at root. Each of runners
// also gets the per-task flags, whose values are stored in the returned options during parsing.
func Adopt(root *cobra.Command, runners ...*cobra.Command) *errand.Options {
	a := &app{}
	a.flags.Env = os.Environ()
	for _, cmd := range runners {
		a.addFlags(cmd, listTaskFlags("json-schema")...)
		cmd.PreRunE = func(*cobra.Command, []string) error { return a.flags.readFiles() }
		a.definePendingFlags()
	}
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetHelpFunc(printHelp)
	root.SetHelpCommand(newHelpCommand())
	root.SetFlagErrorFunc(formatFlagError)
	installArgumentErrors(root)
	return &a.flags.Options
}
