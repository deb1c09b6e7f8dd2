package workspace

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/workspace/snapshot"
)

// TrackerConfig configures a [Tracker].
type TrackerConfig struct {
	Tree        Tree
	Environment *Environment
	Storage     *Storage
	// Root is the root directory of Tree, and Env the environment for git.
	Root  string
	InGit bool
	Env   []string

	SessionID string
	// StateDir stores the snapshots for undo. If it is empty or Tree is a copy, undo is
	// impossible and the snapshots are stored in ScratchDir.
	StateDir, ScratchDir string
	// PatchPath, if set, receives the cumulative changes after each prompt.
	PatchPath string
	// ListExcluded returns the paths of errand's own files, which are never reported as changes.
	ListExcluded func() []string
	// MayWriteUndeclared reports whether a call can write more files than it declares.
	MayWriteUndeclared func() bool
	Warn               func(string)
}

// Tracker records the files that an agent changes, and exports them as a patch or a commit.
// BeginChange and Diff are safe for concurrent use.
type Tracker struct {
	config TrackerConfig
	// changes accumulates over all prompts.
	changes          snapshot.Changes
	warnAboutPartial sync.Once

	mu sync.Mutex
	// snapshot belongs to the current prompt, and is nil until its first change.
	snapshot *snapshot.Snapshot
	// hasUnknownWriter is set once something has run that can change any file. It is never
	// cleared, because a background process may still be running.
	hasUnknownWriter bool
}

// NewTracker returns a tracker that has recorded nothing. It does no I/O.
func NewTracker(config TrackerConfig) *Tracker { return &Tracker{config: config} }

// Changes returns the cumulative changes of all finished prompts.
func (t *Tracker) Changes() snapshot.Changes { return t.changes }

// BeginChange must be called before an operation that may change files. paths lists those
// files, or is empty if they are unknown. The caller must call done after the operation.
func (t *Tracker) BeginChange(ctx context.Context, paths ...string) (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshot == nil {
		t.snapshot = t.newSnapshot()
	}
	t.hasUnknownWriter = t.hasUnknownWriter || len(paths) == 0
	environment := t.config.Environment
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		path = filepath.Clean(path)
		return !pathutil.IsWithinAny(path, environment.Roots) || pathutil.IsWithin(path, environment.TempPath)
	})
	// An export needs the full tree to omit the files that git ignores.
	if t.hasUnknownWriter || t.config.MayWriteUndeclared() || t.exportsChanges() {
		return t.snapshot.BeginChange(ctx, paths...)
	}
	return t.snapshot.BeginEdit(ctx, paths...)
}

func (t *Tracker) newSnapshot() *snapshot.Snapshot {
	c := &t.config
	storeParent := c.StateDir
	noUndo := storeParent == "" || c.Tree.IsCopy()
	if noUndo {
		storeParent = c.ScratchDir
	}
	config := snapshot.Config{Root: c.Root, Env: c.Env, Store: snapshot.GetStoreDir(storeParent, c.SessionID), NoUndo: noUndo, Skip: c.ListExcluded}
	if c.InGit {
		config.Git = c.Storage.GitHost()
	}
	return snapshot.New(config)
}

// exportsChanges reports whether the changes are delivered as a patch or from a worktree.
func (t *Tracker) exportsChanges() bool { return t.config.PatchPath != "" || t.config.Tree.IsCopy() }

// isHidden reports whether the content of the file with a root-relative name must be omitted
// from patches, commits and diffs.
func (t *Tracker) isHidden(name string) bool {
	return t.config.Environment.MainGate().IsHidden(filepath.Join(t.config.Root, name))
}

// Diff describes the changes of the current prompt for a model. It returns "" if there are none.
func (t *Tracker) Diff(ctx context.Context) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshot == nil {
		return ""
	}
	return t.snapshot.Describe(ctx, t.isHidden)
}

// FinishPrompt returns the changes of the current prompt and adds them to Changes. It ignores
// the cancellation of ctx. An error means that the changes are incomplete and must not be exported.
func (t *Tracker) FinishPrompt(ctx context.Context) (changes snapshot.Changes, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var fullTreeErr error
	if t.snapshot != nil {
		changes, err = t.snapshot.Finish(context.WithoutCancel(ctx))
		fullTreeErr = t.snapshot.FullTreeErr()
		t.snapshot = nil
	}
	if fullTreeErr != nil && t.hasUnknownWriter && (len(changes) > 0 || t.exportsChanges()) {
		t.warnAboutPartial.Do(func() {
			t.config.Warn(fullTreeErr.Error() + ", so undo, --patch and the list of changed files omit changes made by commands")
		})
	}
	t.changes = t.changes.Compose(changes)
	if t.config.Tree.IsCopy() {
		err = cmp.Or(fullTreeErr, err)
	}
	if err == nil {
		return changes, nil
	}
	if dir := t.config.Tree.Retain(); dir != "" {
		return changes, agent.Fail(agent.DuringExecution, "cannot determine the changed files, so the worktree is retained in %s for a week: %v", dir, err)
	}
	if t.exportsChanges() {
		return changes, agent.Fail(agent.DuringExecution, "cannot determine the changed files: %v", err)
	}
	t.config.Warn("files_changed and undo may omit changes: " + err.Error())
	return changes, nil
}

// Export writes the patch and commits to the branch, if they are configured. It ignores the
// cancellation of ctx. The patch also includes unapplied, and describeTask provides the commit
// subject. omitted lists, in sorted order, the files that the patch or the commit lacks.
func (t *Tracker) Export(ctx context.Context, unapplied snapshot.Changes, describeTask func() string) (branch string, omittedPaths []string, err error) {
	c := &t.config
	c.Tree.Retain() // until the commit succeeds
	if c.PatchPath != "" {
		omittedPaths, err = t.WritePatch(c.PatchPath, t.changes.Compose(unapplied), c.Warn)
	}
	branch, uncommitted, commitErr := c.Tree.Commit(context.WithoutCancel(ctx), CommitRequest{
		Changes: t.changes, IsHidden: t.isHidden, SessionID: c.SessionID,
		DescribeTask: func() string { return c.Environment.Masker.MaskText(describeTask()) },
	})
	omittedPaths = append(omittedPaths, uncommitted...)
	slices.Sort(omittedPaths)
	return branch, slices.Compact(omittedPaths), cmp.Or(err, commitErr)
}

// WritePatch writes changes to path, except for the files that it returns and reports to warn:
// those that are hidden, contain a secret or are too large.
func (t *Tracker) WritePatch(path string, changes snapshot.Changes, warn func(string)) (omittedPaths []string, err error) {
	shareableChanges, hiddenPaths := changes.PartitionShareable(t.isHidden)
	containsSecret := func(text string) bool { return t.config.Environment.Masker.MaskText(text) != text }
	patch, withheldPaths, err := shareableChanges.FormatPatch(snapshot.PatchOptions{Withhold: containsSecret})
	omittedPaths = slices.Concat(hiddenPaths, withheldPaths)
	if len(omittedPaths) > 0 {
		warn("the patch omits files that are denied, contain a secret or are too large: " + snapshot.FormatNames(omittedPaths))
	}
	if err == nil {
		err = snapshot.WriteOutput(path, patch)
	}
	if err != nil {
		return nil, agent.Fail(agent.DuringExecution, "cannot write the patch: %v", err)
	}
	return omittedPaths, nil
}
