package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/governance/memory"
)

func (a *app) newMemoryCommand() *cobra.Command {
	newCommand := func(usageLine, summary string, args cobra.PositionalArgs, runCommand func(ctx context.Context, store memory.Store, id string) error) *cobra.Command {
		cmd := &cobra.Command{Use: usageLine, Short: summary, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
			root, err := a.findWorkspaceRoot()
			if err != nil {
				return err
			}
			return runCommand(cmd.Context(), memory.Open(root), strings.Join(args, ""))
		}}
		a.addFlags(cmd, "cwd")
		return cmd
	}
	cmd := newCommand("memory", "List team memory, and accept or reject proposed notes", cobra.NoArgs, a.listMemory)
	cmd.AddCommand(
		newCommand("list", "List accepted and proposed notes", cobra.NoArgs, a.listMemory),
		newCommand("show ID", "Print a note", cobra.ExactArgs(1), a.showNote),
		newCommand("accept ID", "Add a proposed note to team memory; requires a terminal", cobra.ExactArgs(1), a.acceptNote),
		newCommand("reject ID", "Delete a proposed note", cobra.ExactArgs(1), a.rejectNote),
	)
	return cmd
}

// warnUnreadable prints err, if any, as a warning and returns the notes that were read.
func (a *app) warnUnreadable(notes []memory.Note, err error) []memory.Note {
	if err != nil {
		a.console.Warn(err.Error())
	}
	return notes
}

func (a *app) listMemory(_ context.Context, store memory.Store, _ string) error {
	var listing strings.Builder
	appendNotes := func(state string, notes []memory.Note) {
		for _, note := range notes {
			fmt.Fprintf(&listing, "%s  %s  %s\n", state, sanitize.Line(note.ID, 255), sanitize.Line(note.Text, 80))
		}
	}
	appendNotes("accepted", a.warnUnreadable(store.ListNotes()))
	appendNotes("proposed", a.warnUnreadable(store.ListProposals()))
	return a.printEscaped(cmp.Or(listing.String(), "There are no notes. Runs can propose notes once the directory "+memory.Dir+" exists\n"))
}

func findNote(notes []memory.Note, kind, id string) (memory.Note, error) {
	if i := slices.IndexFunc(notes, func(note memory.Note) bool { return strings.EqualFold(note.ID, id) }); i >= 0 {
		return notes[i], nil
	}
	return memory.Note{}, newUsageError("%s %q not found; run errand memory to list the notes", kind, id)
}

func (a *app) showNote(_ context.Context, store memory.Store, id string) error {
	note, err := findNote(append(a.warnUnreadable(store.ListProposals()), a.warnUnreadable(store.ListNotes())...), "note", id)
	if err != nil {
		return err
	}
	return a.printEscaped(note.Text + "\n")
}

func (a *app) acceptNote(ctx context.Context, store memory.Store, id string) error {
	note, err := findNote(a.warnUnreadable(store.ListProposals()), "proposal", id)
	if err != nil {
		return err
	}
	if !isTerminal(a.stdin) || !isTerminal(a.stdout) {
		return agent.Fail(agent.AccessDenied, "accepting a note requires an interactive terminal, because every later run reads it")
	}
	if err := a.printEscaped(prefixLines(note.Text)); err != nil {
		return err
	}
	if err := a.requireConfirmation(ctx, "Include this note in every run in this project?"); err != nil {
		return err
	}
	if err := store.Accept(note); err != nil {
		return err
	}
	return a.printEscaped("Accepted. Commit " + memory.Dir + " to share it\n")
}

func (a *app) rejectNote(_ context.Context, store memory.Store, id string) error {
	note, err := findNote(a.warnUnreadable(store.ListProposals()), "proposal", id)
	if err == nil {
		err = store.Reject(note)
	}
	if err != nil {
		return err
	}
	return a.printEscaped("Rejected " + note.ID + "\n")
}
