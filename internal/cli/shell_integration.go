package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/cli/shellrc"
)

func (a *app) newShellIntegrationCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "shell-integration COMMAND",
		Short:   "Send unknown commands at the shell prompt to errand, in plan mode",
		Example: "  errand shell-integration install\n  errand shell-integration uninstall zsh",
	}
	cmd.AddCommand(
		a.newShellCommand("install", "Add the command-not-found handler to the shell's startup file (default: $SHELL)", func(s shellrc.Shell) (string, error) {
			isChanged, err := s.Install()
			if !isChanged {
				return "Already installed in " + s.File + "\n", err
			}
			return "Installed in " + s.File + "\nIn a new shell, a command that is not found is sent to the model, with its arguments.\n", err
		}),
		a.newShellCommand("uninstall", "Remove the handler from the shell's startup file", func(s shellrc.Shell) (string, error) {
			isChanged, err := s.Uninstall()
			if !isChanged {
				return "Not installed in " + s.File + "\n", err
			}
			return "Removed from " + s.File + "\nRunning shells keep the handler until they exit.\n", err
		}),
		a.newShellCommand("print", "Print the handler for manual installation", func(s shellrc.Shell) (string, error) { return s.Handler, nil }),
	)
	return cmd
}

func (a *app) newShellCommand(name, summary string, runAction func(shellrc.Shell) (statusMessage string, err error)) *cobra.Command {
	return &cobra.Command{
		Use: name + " [bash|zsh|fish]", Short: summary, Args: cobra.MaximumNArgs(1), ValidArgs: shellrc.Names(),
		RunE: func(_ *cobra.Command, args []string) error {
			shellName := cmp.Or(append(args, a.getenv("SHELL"))...)
			if shellName == "" {
				return newUsageError("SHELL is not set; specify the shell: bash, zsh or fish")
			}
			shell, err := shellrc.Find(shellName, a.getenv)
			if err != nil {
				return newUsageError("%v", err)
			}
			statusMessage, err := runAction(shell)
			if err == nil {
				_, err = fmt.Fprint(a.stdout, statusMessage)
			}
			return err
		},
	}
}
