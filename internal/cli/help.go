package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Keys of pflag annotations. helpAnnotation stores a flag's group and placeholder, and aliasAnnotation its aliases.
const (
	helpAnnotation  = "errand-help"
	aliasAnnotation = "errand-aliases"
)

// localFlagGroup is the title of the flags that are specific to a subcommand.
const localFlagGroup = "Flags"

const exitCodes = `Exit codes:
  0 success   1 failure   2 usage error   3 cost or time limit   4 check failed
  5 blocked   75 rate limited   130, 143 interrupted
`

// newHelpCommand returns a help command that, unlike cobra's, fails for an unknown command, as in "help me fix this".
func newHelpCommand() *cobra.Command {
	return &cobra.Command{Use: "help [COMMAND]", Short: "Show help for a command", SuggestFor: []string{"man"}, RunE: func(help *cobra.Command, commandPath []string) error {
		cmd, remainingArgs, _ := help.Root().Find(commandPath)
		if len(remainingArgs) > 0 && cmd.HasSubCommands() {
			return rejectUnknownSubcommand(cmd, remainingArgs)
		}
		printHelp(cmd, nil)
		return nil
	}}
}

func printHelp(cmd *cobra.Command, _ []string) {
	out := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	defer out.Flush()
	fmt.Fprintf(out, "%s\n\nUsage: %s\n", strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short)), formatUsageLine(cmd))
	if cmd.Example != "" {
		fmt.Fprintf(out, "\nExamples:\n%s\n", cmd.Example)
	}
	if cmd.HasAvailableSubCommands() {
		fmt.Fprint(out, "\nCommands:\n")
		for _, subcommand := range cmd.Commands() {
			if subcommand.IsAvailableCommand() {
				fmt.Fprintf(out, "  %s\t%s\n", subcommand.Name(), subcommand.Short)
			}
		}
	}
	printFlags(out, cmd.Flags())
	if cmd.Flags().Lookup("print") != nil {
		fmt.Fprint(out, "\n"+exitCodes)
	}
}

func formatUsageLine(cmd *cobra.Command) string { return strings.TrimSuffix(cmd.UseLine(), " [flags]") }

func printFlags(out io.Writer, flagSet *pflag.FlagSet) {
	const maxUngroupedFlags = 10
	var visibleFlags []Flag
	flagSet.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "help" {
			visibleFlags = append(visibleFlags, describeFlag(flag))
		}
	})
	var title string
	for _, flag := range visibleFlags {
		if len(visibleFlags) <= maxUngroupedFlags {
			flag.group = localFlagGroup
		}
		if flag.group != title {
			title = flag.group
			fmt.Fprintf(out, "\n%s:\n", title)
		}
		names := strings.Join(flag.Names, ", ")
		if len(flag.Names) == 1 {
			names = "    " + names
		}
		fmt.Fprintf(out, "  %s %s\t%s\n", names, flag.Value, flag.Help)
	}
}
