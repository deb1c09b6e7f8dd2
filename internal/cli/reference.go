package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Reference describes every flag and command, for generating documentation.
type Reference struct {
	Summary, Examples, ExitCodes string
	// Groups are the flags of a run. The group of hidden flags has an empty title.
	Groups   []FlagGroup
	Commands []Command
}

// FlagGroup is a section of the flag table.
type FlagGroup struct {
	Title string
	Flags []Flag
}

// Flag describes one flag. Names and aliases include their leading dashes.
type Flag struct {
	// Names are shown in help. Aliases are accepted for compatibility with other agents.
	Names, Aliases []string
	Value, Help    string

	group string
}

// Command describes a subcommand.
type Command struct {
	Usage, Summary string
	// LocalFlags are specific to the command. SharedFlags names the flags that it accepts from Groups.
	LocalFlags  []Flag
	SharedFlags []string
}

// Describe builds the Reference from the flag table and the command tree.
func Describe() Reference {
	a := &app{}
	root := a.newRootCommand()
	a.definePendingFlags()
	reference := Reference{Summary: root.Short, Examples: root.Example, ExitCodes: exitCodes, Commands: describeCommands(root)}
	for _, group := range a.flags.buildTable() {
		flagGroupInfo := FlagGroup{Title: group.title}
		for _, def := range group.flags {
			flagGroupInfo.Flags = append(flagGroupInfo.Flags, describeFlag(root.Flags().Lookup(strings.Fields(def.names)[0])))
		}
		reference.Groups = append(reference.Groups, flagGroupInfo)
	}
	return reference
}

func describeCommands(parent *cobra.Command) (commands []Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		command := Command{Usage: formatUsageLine(cmd), Summary: cmd.Short}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flagInfo := describeFlag(flag); flagInfo.group == localFlagGroup {
				command.LocalFlags = append(command.LocalFlags, flagInfo)
			} else if !flag.Hidden {
				command.SharedFlags = append(command.SharedFlags, "--"+flag.Name)
			}
		})
		commands = append(append(commands, command), describeCommands(cmd)...)
	}
	return commands
}

func describeFlag(flag *pflag.Flag) Flag {
	flagInfo := Flag{Names: []string{"--" + flag.Name}, group: localFlagGroup}
	if flag.Shorthand != "" {
		flagInfo.Names = []string{"-" + flag.Shorthand, "--" + flag.Name}
	}
	for _, alias := range flag.Annotations[aliasAnnotation] {
		flagInfo.Aliases = append(flagInfo.Aliases, "--"+alias)
	}
	flagInfo.Value, flagInfo.Help = pflag.UnquoteUsage(flag)
	if annotation := flag.Annotations[helpAnnotation]; annotation != nil {
		flagInfo.group = annotation[0]
		flagInfo.Value = annotation[1]
	}
	if s, ok := flag.Value.(flagSetter); ok && s.isRepeatable {
		flagInfo.Help += " (repeatable)"
	}
	return flagInfo
}
