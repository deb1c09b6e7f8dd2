package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/internal/base/suggest"
)

// normalizeArgs rewrites a command line that contains a prompt as flags, "--" and the
// prompt's arguments, so that pflag need not distinguish flag values and subcommands
// from the prompt. Other command lines are returned unchanged.
func (a *app) normalizeArgs(root *cobra.Command, args []string) ([]string, error) {
	line := splitCommandLine(root, args)
	if line.command != "" {
		a.definePendingFlags()
	}
	printMode := slices.Contains(line.options, "--print")
	switch {
	case strings.HasPrefix(line.command, cobra.ShellCompRequestCmd):
		return args, nil // Shell completion must never start a run.
	case line.command == "run" || line.command == "chat" && !printMode:
		line.options = slices.Insert(line.options, 0, line.command)
		line.positional = line.positional[1:]
	case line.command != "" && !printMode:
		if line.multiValueFlag != "" {
			// cobra would parse the second value as the start of a prompt.
			return nil, newUsageError("%s takes one argument with errand %s; join rules with commas", line.multiValueFlag, line.command)
		}
		return args, nil
	}
	// Select the output format first, because a usage error is also reported in that format.
	for _, option := range line.options {
		name, value, _ := strings.Cut(strings.TrimPrefix(option, "--"), "=")
		if name == "output-format" || name == "format" || name == "json" && value == "" {
			_ = root.Flags().Set(name, cmp.Or(value, "true"))
		}
	}
	a.printer = a.newPrinter()
	if len(line.options) > 0 && consumesNextArgument(root.Flags(), line.options[len(line.options)-1], "") {
		return line.options, nil // The last flag lacks its value, and must not consume "--".
	}
	return slices.Concat(line.options, []string{"--"}, line.positional), line.ambiguityErr
}

// commandLine is a command line split into flags and positional arguments.
type commandLine struct {
	// options are the flags, each in the form --name or --name=value.
	options    []string
	positional []string
	// command is the first positional argument, if it names a subcommand and -p does not precede it.
	command string
	// multiValueFlag is a flag that consumed several arguments before the first positional argument.
	multiValueFlag string
	// ambiguityErr reports the first argument that could be either a rule or part of the prompt.
	ambiguityErr error
}

func splitCommandLine(root *cobra.Command, args []string) commandLine {
	var line commandLine
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			line.positional = append(line.positional, args...)
			return line
		case looksLikeFlag(arg):
			args = line.consumeFlag(root.Flags(), arg, args)
		default:
			if len(line.positional) == 0 && !slices.Contains(line.options, "--print") && isCommand(root, arg) {
				line.command = arg
			}
			line.positional = append(line.positional, arg)
		}
	}
	return line
}

// consumeFlag appends arg and its values to line.options, and returns the unconsumed part of remainingArgs.
func (line *commandLine) consumeFlag(flagSet *pflag.FlagSet, arg string, remainingArgs []string) []string {
	line.options = append(line.options, expandToLongFlags(flagSet, arg)...)
	option := &line.options[len(line.options)-1]
	separateValue := len(remainingArgs) > 0 && consumesNextArgument(flagSet, *option, remainingArgs[0])
	if separateValue {
		*option += "=" + remainingArgs[0]
		remainingArgs = remainingArgs[1:]
	} else if hasOptionalValue(*option) {
		*option += "=" + noValue
	}
	name, value, _ := strings.Cut(*option, "=")
	// --tools "" and --tools default are complete lists.
	if !acceptsRuleList(name) || name == "--tools" && (value == "" || value == "default") {
		return remainingArgs
	}
	followingArgs := remainingArgs
	if i := slices.IndexFunc(remainingArgs, looksLikeFlag); i >= 0 {
		followingArgs = remainingArgs[:i]
	}
	var extraRules []string
	if separateValue {
		extraRules = followingArgs[:countLeadingRules(followingArgs)]
	}
	if len(extraRules) > 0 {
		*option += "," + strings.Join(extraRules, ",")
		if len(line.positional) == 0 {
			line.multiValueFlag = name
		}
	}
	line.ambiguityErr = cmp.Or(line.ambiguityErr, checkRuleListEnd(name, extraRules, followingArgs[len(extraRules):]))
	return remainingArgs[len(extraRules):]
}

func hasOptionalValue(option string) bool { return option == "--tools" || option == "--resume" }

// looksLikeFlag reports whether arg has flag syntax. Text that starts with a dash, such as a Markdown list, does not.
func looksLikeFlag(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return len(arg) > 1 && arg[0] == '-' && !strings.ContainsFunc(name, unicode.IsSpace)
}

func isCommand(root *cobra.Command, arg string) bool {
	builtIn := []string{"help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}
	return slices.Contains(builtIn, arg) || slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == arg })
}

// expandToLongFlags returns the canonical long flags for arg: -cp yields --continue and --print.
func expandToLongFlags(flagSet *pflag.FlagSet, arg string) []string {
	// Accept a long name after a single dash. As shorthands, -model would parse as -m odel, and -print as -p -r int.
	if name, _, _ := strings.Cut(arg[1:], "="); flagSet.Lookup(name) != nil {
		arg = "-" + arg
	}
	if option, ok := strings.CutPrefix(arg, "--"); ok {
		name, _, _ := strings.Cut(option, "=")
		if flag := flagSet.Lookup(name); flag != nil {
			return []string{"--" + flag.Name + option[len(name):]}
		}
		return []string{arg}
	}
	var longFlags []string
	for i := 1; i < len(arg); i++ {
		flag := flagSet.ShorthandLookup(arg[i : i+1])
		switch {
		case flag == nil:
			return []string{arg}
		case flag.NoOptDefVal == "" && i+1 < len(arg):
			return append(longFlags, "--"+flag.Name+"="+strings.TrimPrefix(arg[i+1:], "="))
		}
		longFlags = append(longFlags, "--"+flag.Name)
	}
	return longFlags
}

// consumesNextArgument reports whether nextArg is the value of option.
func consumesNextArgument(flagSet *pflag.FlagSet, option, nextArg string) bool {
	flag := flagSet.Lookup(strings.TrimPrefix(option, "--"))
	switch {
	case flag == nil || flag.NoOptDefVal != "":
		return false
	case hasOptionalValue("--" + flag.Name):
		return !looksLikeFlag(nextArg)
	}
	return true
}

func formatFlagError(cmd *cobra.Command, err error) error {
	if invalidValueErr, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return newUsageError("--%s: %v", invalidValueErr.GetFlag().Name, invalidValueErr.Unwrap())
	}
	if unknownFlagErr, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			names = append(append(names, flag.Name), flag.Annotations[aliasAnnotation]...)
		})
		if name := suggest.FindNearest(cmp.Or(unknownFlagErr.GetSpecifiedShortnames(), unknownFlagErr.GetSpecifiedName()), names); name != "" {
			return newUsageError("%v; did you mean --%s?", err, name)
		}
	}
	return newUsageError("%v; see %s --help", err, cmd.CommandPath())
}
