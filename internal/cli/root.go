package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/suggest"
)

const overview = `With -p, errand runs one task and exits. It can edit files in the workspace, and runs commands
in a sandbox without network access. Without -p, it opens the terminal UI, which prompts for approval.
To configure a model, set a provider's API key or run errand login, then verify with errand doctor.`

const examples = `  errand -p "fix the failing test"
  git diff | errand -p "review this" --permission-mode plan
  errand -p "make the tests pass" --check "go test ./..." --max-cost 2
  errand -p "is this risky?" --json-schema risk.json -m ollama/qwen3:8b
  errand -c -p "now add a test for it"`

func (a *app) newRootCommand() *cobra.Command {
	root := a.newPromptCommand("errand [-p] [PROMPT]", "A coding agent for scripts and CI")
	root.Long = root.Short + ".\n\n" + overview
	a.definePendingFlags()
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	runCommand := a.newPromptCommand("run [PROMPT]", "Run one task and exit; equivalent to -p")
	runCommand.SuggestFor = []string{"exec"}
	root.AddCommand(
		runCommand,
		a.newChatCommand(),
		a.newModelsCommand(),
		a.newLoginCommand(),
		a.newLogoutCommand(),
		a.newDoctorCommand(),
		a.newSessionsCommand(),
		a.newUndoCommand(),
		a.newTrustCommand(),
		a.newPermissionsCommand(),
		a.newApproveCommand(),
		a.newMemoryCommand(),
		a.newBatchCommand(),
		a.newServeCommand(),
		a.newShellIntegrationCommand(),
	)
	root.InitDefaultCompletionCmd()
	Adopt(root)
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		a.printer = nil // Help output has no result object.
		printHelp(cmd, args)
	})
	return root
}

// newPromptCommand returns a command whose positional arguments form the prompt.
func (a *app) newPromptCommand(usageLine, summary string) *cobra.Command {
	cmd := &cobra.Command{Use: usageLine, Short: summary, Example: examples, Args: cobra.ArbitraryArgs}
	a.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, promptArgs []string) error {
		// Without -p or run, the first argument may be a misspelled subcommand.
		implicitPrompt := !cmd.HasParent() && !a.flags.printMode
		switch suggestion := suggestCommand(cmd, promptArgs); {
		case implicitPrompt && suggestion != "":
			return newUsageError("unknown command %q; did you mean %s? To send it as a prompt, add -p", promptArgs[0], suggestion)
		case a.flags.version || implicitPrompt && slices.Equal(promptArgs, []string{"version"}):
			a.printer = nil
			_, err := fmt.Fprintln(a.stdout, "errand", errand.Version)
			return err
		case a.flags.inputFormat == "stream-json":
			return a.runTwoWayProtocol(cmd.Context(), promptArgs)
		case cmd.HasParent() || a.flags.printMode || a.flags.outputFormat != "" || !isTerminal(a.stdin) || !isTerminal(a.stdout):
			return a.runHeadless(cmd.Context(), promptArgs)
		}
		return a.runTerminalUI(cmd.Context(), promptArgs)
	}
	return cmd
}

// suggestCommand returns the subcommand or flag that promptArgs such as "docter", "logn openai" or "session list"
// probably intend, or "". As a prompt, they would start a run that incurs cost and may modify files.
func suggestCommand(root *cobra.Command, promptArgs []string) string {
	if len(promptArgs) == 0 || isCommand(root, promptArgs[0]) { // A valid command name reaches here only after "--".
		return ""
	}
	if promptArgs[0] == "resume" || promptArgs[0] == "continue" && len(promptArgs) == 1 {
		return "--" + promptArgs[0]
	}
	var names []string
	for _, subcommand := range root.Commands() {
		if slices.Contains(subcommand.SuggestFor, promptArgs[0]) { // The equivalent command of another coding agent.
			return subcommand.Name()
		}
		if isTypo(strings.ToLower(promptArgs[0]), subcommand.Name()) && (len(promptArgs) <= 2 || isCommand(subcommand, promptArgs[1])) {
			names = append(names, subcommand.Name())
		}
	}
	return suggest.FindNearest(promptArgs[0], names)
}

// isTypo reports whether word is name with transposed, repeated, missing or substituted letters. It rejects
// unrelated words at a small edit distance, such as "test" for trust and "hello" for help.
func isTypo(arg, name string) bool {
	onlyNameLetters := !strings.ContainsFunc(arg, func(r rune) bool { return !strings.ContainsRune(name, r) })
	samePrefix := len(arg) > 3 && arg[:2] == name[:2] && name != "help" && !strings.Contains(arg, " ")
	return len(arg) > 2 && (onlyNameLetters || samePrefix)
}

// installArgumentErrors makes invalid arguments a usage error for cmd and its descendants.
// That includes an unknown subcommand, for which cobra would print help and exit with code 0.
func installArgumentErrors(cmd *cobra.Command) {
	if !cmd.Runnable() {
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = rejectUnknownSubcommand
	}
	if validateArgs := cmd.Args; validateArgs != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			switch {
			case validateArgs(cmd, args) == nil:
				return nil
			case len(args) == 0:
				return newUsageError("missing required argument; usage: %s", formatUsageLine(cmd))
			case cmd.HasSubCommands():
				return rejectUnknownSubcommand(cmd, args)
			}
			return newUsageError("too many arguments (got %d); usage: %s", len(args), formatUsageLine(cmd))
		}
	}
	for _, subcommand := range cmd.Commands() {
		installArgumentErrors(subcommand)
	}
}

func rejectUnknownSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, subcommand := range cmd.Commands() {
		names = append(names, subcommand.Name())
	}
	if len(args) == 0 {
		return newUsageError("%s requires a subcommand: %s", cmd.CommandPath(), strings.Join(names, ", "))
	}
	return newUsageError("%s has no command %q; %s", cmd.CommandPath(), args[0], suggest.FormatHint(args[0], names))
}
