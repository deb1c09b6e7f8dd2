package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/base/shellquote"
	"github.com/errand/errand/internal/git"
)

// readMergeState reads the merge state files. They are saved with the index, because committing a
// merge from a different index drops one side's changes.
func readMergeState(repo git.Repo) map[string][]byte {
	mergeState := map[string][]byte{}
	for _, name := range git.ListMergeStateFiles() {
		if data, err := os.ReadFile(filepath.Join(repo.GitDir(), name)); err == nil {
			mergeState[name] = data
		}
	}
	return mergeState
}

func writeMergeState(repo git.Repo, mergeState map[string][]byte) (err error) {
	for _, name := range git.ListMergeStateFiles() {
		path := filepath.Join(repo.GitDir(), name)
		if data, existed := mergeState[name]; existed {
			err = errors.Join(err, writeStoreFile(path, data))
		} else if fileErr := os.Remove(path); !errors.Is(fileErr, fs.ErrNotExist) {
			err = errors.Join(err, fileErr)
		}
	}
	return err
}

// describeHeadChange returns a message if the run moved HEAD, which undo does not revert. If it is
// safe, the message includes the commands that restore HEAD.
func (s *Snapshot) describeHeadChange(ctx context.Context, state *repoState) string {
	if state.Head == state.HeadAfter || state.HeadAfter == "" {
		return ""
	}
	repo := s.getRepo(state.Prefix)
	note := fmt.Sprintf("the run moved HEAD in %s to %.12s, and undo does not revert commits or branches", repo.Root, state.HeadAfter)
	branch, commit := repo.Head(ctx)
	if commit != state.HeadAfter {
		return note // restoring HEAD would drop later commits
	}
	var steps []string
	if state.Branch != "" && state.Branch != branch {
		// Switch branches first, because a reset would move the branch that the run checked out.
		steps = append(steps, "symbolic-ref HEAD "+shellquote.Quote(state.Branch))
		commit = repo.ResolveCommit(ctx, state.Branch)
	}
	switch {
	case commit == state.Head:
	case state.Head == "":
		steps = append(steps, "update-ref -d HEAD")
	case state.Branch == "":
		steps = append(steps, "update-ref --no-deref HEAD "+state.Head)
	case len(state.MergeState) > 0: // git refuses a soft reset during a merge
		steps = append(steps, "update-ref HEAD "+state.Head)
	default:
		steps = append(steps, "reset --soft "+state.Head)
	}
	program := "git "
	if state.Prefix != "" {
		program += "-C " + shellquote.Quote(repo.Root) + " "
	}
	return note + "; `" + program + strings.Join(steps, " && "+program) + "` restores HEAD"
}
