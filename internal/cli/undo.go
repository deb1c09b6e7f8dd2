package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/workspace/snapshot"
)

func (a *app) newUndoCommand() *cobra.Command {
	s := &sessionCommands{app: a}
	var force bool
	var cmd *cobra.Command
	cmd = s.newCommand("undo [ID]", "Revert a run's changes (default: this directory's latest)", cobra.MaximumNArgs(1), func(store session.Store, args []string) error {
		id, err := s.selectUndoSession(store, args)
		if err != nil {
			return err
		}
		// Opening the session locks it, which prevents undo during an active run.
		lockedSession, err := store.Open(id)
		if errors.Is(err, session.ErrInUse) {
			return fmt.Errorf("session %s is still running; wait for it to finish", id)
		} else if err != nil {
			return err
		}
		defer lockedSession.Close()
		hostLauncher := git.NewHost(a.env)
		defer hostLauncher.Close()
		undoResult, err := snapshot.Undo(cmd.Context(), snapshot.GetStoreDir(store.Dir, lockedSession.ID), hostLauncher, force)
		if _, ok := errors.AsType[*snapshot.ConflictError](err); ok {
			return fmt.Errorf("no changes were reverted, because %w; add --force to overwrite those changes", err)
		} else if errors.Is(err, snapshot.ErrNothingToUndo) {
			return fmt.Errorf("%w: session %s changed no files in the workspace, or has already been undone", err, lockedSession.ID)
		} else if err != nil {
			return err
		}
		return a.reportUndone(undoResult, force)
	})
	addLocalFlags(cmd, []flagDef{{"force", "", "", "Overwrite later edits to the same files", bindBool(&force)}})
	return cmd
}

// selectUndoSession returns the session ID in args, or else the latest session. If only an older session
// has changes, it returns an error that names it, because the user may have already accepted those changes.
func (s *sessionCommands) selectUndoSession(store session.Store, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	const maxSessions = 100
	found, err := store.List(s.cwd, maxSessions)
	if err != nil {
		return "", err
	}
	switch i := slices.IndexFunc(found, func(s session.Summary) bool { return snapshot.Exists(snapshot.GetStoreDir(store.Dir, s.ID)) }); {
	case i < 0:
		return "", fmt.Errorf("%w: no saved run in this directory changed a file; pass a session ID to undo a run in another directory", snapshot.ErrNothingToUndo)
	case i > 0:
		return "", fmt.Errorf("the latest run changed no files in the workspace; `errand undo %s` reverts the last run that did (%s)", found[i].ID, sanitize.Line(found[i].Title, 60))
	}
	return found[0].ID, nil
}

func (a *app) reportUndone(undoResult snapshot.UndoResult, force bool) error {
	for _, change := range undoResult.Changes {
		verb := "Restored"
		if !change.After.Exists() {
			verb = "Removed"
		}
		fmt.Fprintln(a.stdout, verb, sanitize.Line(change.Name, 1000))
	}
	if undoResult.IndexRestored {
		fmt.Fprintln(a.stdout, "Restored git's index")
	}
	for _, note := range undoResult.Notes {
		a.console.Warn(note)
	}
	if undoResult.Incomplete && !force {
		return errors.New("undo is incomplete; add --force to revert the remaining changes where possible")
	}
	return nil
}
