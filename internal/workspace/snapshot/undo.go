package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/process"
)

// ErrNothingToUndo is returned when a session has no changes left to revert.
var ErrNothingToUndo = errors.New("there is nothing to undo")

// UndoResult is the result of [Undo].
type UndoResult struct {
	Root string
	// Changes lists the changes that Undo applied.
	Changes Changes
	// IndexRestored is set if a git index was restored.
	IndexRestored bool
	// Notes describes what was not reverted. Incomplete is set if that may include changes by the run.
	Notes      []string
	Incomplete bool
}

// Undo reverts the latest snapshot in store that has not been undone. If that would overwrite
// later changes and force is false, it modifies nothing and returns a [*ConflictError].
func Undo(ctx context.Context, store string, git process.Launcher, force bool) (undoResult UndoResult, err error) {
	s, err := loadLatestSnapshot(store, git)
	if err != nil {
		return undoResult, err
	}
	undoResult.Root = s.metadata.Root
	if _, err := os.Stat(undoResult.Root); err != nil {
		return undoResult, fmt.Errorf("cannot access the run's directory: %w", err)
	}
	changes, err := s.loadChanges()
	if errors.Is(err, fs.ErrNotExist) {
		changes, err = s.reconstructChanges(ctx, &undoResult, force)
	}
	if err != nil {
		return undoResult, err
	}
	var uncopied, movedIn []string
	for i, change := range changes {
		switch {
		case !change.Before.isRestorable():
			uncopied = append(uncopied, change.Name)
		case s.metadata.MovedIn[i]:
			movedIn = append(movedIn, change.Name)
		default:
			undoResult.Changes = append(undoResult.Changes, Change{Name: change.Name, Before: change.After, After: change.Before})
		}
	}
	undoResult.addIncompleteNote("not restored, because the original was unreadable, too large, or pruned from git", uncopied)
	undoResult.addIncompleteNote("these files predate the run and may have been moved from outside the snapshot, so they are kept", movedIn)
	indexes, err := s.findRestorableIndexes(ctx, &undoResult, force)
	if err == nil && !force {
		err = undoResult.Changes.checkApplicable(undoResult.Root)
	}
	if err == nil {
		err = undoResult.Changes.writeFiles(undoResult.Root, s.getStartTime())
	}
	for _, state := range indexes {
		undoResult.IndexRestored = true
		if err == nil {
			err = s.restoreIndex(ctx, state)
		}
	}
	if err != nil || undoResult.Incomplete && !force {
		return undoResult, err
	}
	return undoResult, writeStoreFile(s.getStorePath(undoneFile), nil)
}

func (u *UndoResult) addIncompleteNote(reason string, names []string) {
	if len(names) > 0 {
		u.Notes = append(u.Notes, reason+": "+FormatNames(names))
		u.Incomplete = true
	}
}

func loadLatestSnapshot(store string, git process.Launcher) (*Snapshot, error) {
	entries, _ := os.ReadDir(store)
	for _, entry := range slices.Backward(entries) {
		dir := filepath.Join(store, entry.Name())
		if _, err := os.Stat(filepath.Join(dir, undoneFile)); err == nil || !entry.IsDir() {
			continue
		}
		// A snapshot without metadata was interrupted before any file changed.
		if s, err := loadSnapshot(dir, git); !errors.Is(err, fs.ErrNotExist) {
			return s, err
		}
	}
	return nil, ErrNothingToUndo
}

func (s *Snapshot) loadChanges() (changes Changes, err error) {
	records, err := s.readRecords(changesFile)
	for i := 0; i+1 < len(records); i += 2 {
		changes = append(changes, Change{Name: records[i].name, Before: records[i].Version, After: records[i+1].Version})
	}
	return changes, err
}

// reconstructChanges computes the changes of a run that was killed. Unless force is set, it
// excludes files that changed after the run's lease expired.
func (s *Snapshot) reconstructChanges(ctx context.Context, undoResult *UndoResult, force bool) (changes Changes, err error) {
	lease, err := os.Stat(s.getStorePath(beforeFile))
	if err != nil {
		return nil, err
	}
	isLater := func(info fingerprint) bool { return !force && info.ChangeTime > lease.ModTime().UnixNano() }
	s.files, err = s.readRecords(beforeFile)
	if err != nil {
		return nil, err
	}
	watched, err := s.readRecords(watchedFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, f := range watched {
		s.watched[f.name] = f.Version
	}
	if s.hasFullTree() {
		if _, err := s.getRepo("").ListFiles(ctx); err != nil {
			return nil, err
		}
	}
	all, err := s.computeChanges(ctx)
	found := s.loadLaterOriginals()
	var laterOriginals []string
	for _, change := range all {
		finalVersion := change.After
		if version, ok := found[change.Name]; ok && version.equal(finalVersion) {
			finalVersion = version // undoing the later run updated the file's timestamps
		}
		if isLater(finalVersion.fingerprint) {
			laterOriginals = append(laterOriginals, change.Name)
		} else {
			changes = append(changes, change)
		}
	}
	for i := range s.metadata.Repos {
		state := &s.metadata.Repos[i]
		s.recordFinalState(ctx, state)
		if state.StagedAfter != "" && isLater(statFile(s.getRepo(state.Prefix).IndexPath())) {
			state.StagedAfter = ""
			laterOriginals = append(laterOriginals, "git's index")
		}
	}
	undoResult.addIncompleteNote("these files changed after the run was killed, so they are not reverted", laterOriginals)
	s.metadata.MovedIn = s.findMovedIn(changes)
	return changes, err
}

// loadLaterOriginals returns, for each file that later runs of the session changed, the earliest Before version.
func (s *Snapshot) loadLaterOriginals() map[string]Version {
	found := map[string]Version{}
	store := filepath.Dir(s.dir)
	entries, _ := os.ReadDir(store)
	for _, entry := range slices.Backward(entries) {
		if entry.Name() <= filepath.Base(s.dir) {
			break
		}
		changes, _ := (&Snapshot{dir: filepath.Join(store, entry.Name())}).loadChanges() // on failure, undo reverts fewer files
		for _, change := range changes {
			found[change.Name] = change.Before
		}
	}
	return found
}

// findRestorableIndexes returns the repositories whose index the run changed and, unless force is
// set, nothing has changed since.
func (s *Snapshot) findRestorableIndexes(ctx context.Context, undoResult *UndoResult, force bool) (states []*repoState, err error) {
	for i := range s.metadata.Repos {
		state := &s.metadata.Repos[i]
		repo := s.getRepo(state.Prefix)
		if note := s.describeHeadChange(ctx, state); note != "" {
			undoResult.Notes = append(undoResult.Notes, note)
		}
		if state.StagedAfter == "" {
			continue
		}
		switch currentHash := s.hashIndexEntries(ctx, state, repo.IndexPath()); {
		case currentHash == state.StagedAfter || force:
			states = append(states, state)
		case currentHash != s.hashIndexEntries(ctx, state, s.getStorePath(state.Index)):
			return nil, &ConflictError{[]string{"git's index"}}
		}
	}
	return states, nil
}
