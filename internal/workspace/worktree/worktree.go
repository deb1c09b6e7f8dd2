// Package worktree creates an isolated copy of a work tree for a run, and commits the run's
// changes to a branch. Unlike with `git worktree add`, the copy has a private repository that uses
// the user's object database as an alternate. Copies can therefore be created and removed
// concurrently without locking, a run cannot modify the user's refs, stash or index, and a killed
// run leaves nothing in the user's repository.
//
// The tree has a private repository that borrows the user's objects, rather than
// a share of the user's repository as `git worktree add` gives. So any number can
// come and go at once with no lock, a run cannot touch the user's refs, stash or
// index, and a killed run leaves nothing there.
package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand/errand/internal/base/parallel"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// retentionPeriod is how long a tree is kept if its run did not remove it.
const retentionPeriod = 7 * 24 * time.Hour

const lockSuffix = ".lock"

// ErrIgnoredDir is returned if git ignores Config.Dir, so that changes in it could not be committed.
var ErrIgnoredDir = errors.New("git ignores the directory")

// Config describes the source and the branch of a new tree.
type Config struct {
	Source git.Repo
	// Dir is the run's working directory in Source.
	Dir string
	// TreesDir is the directory that contains the trees of all repositories.
	TreesDir string
	// Branch is checked out in the tree. It starts at Source's Branch or else ForkOf, if one exists.
	Branch, ForkOf string
	// Hidden reports whether the untracked file at path in Source must not be copied.
	Hidden func(path string) bool
	// Skip lists further paths in Source whose untracked files are not copied.
	Skip []string
}

// Tree is a copy of a work tree.
type Tree struct {
	Root string
	// AlternateObjectDirs lists the object directories that git in the tree must be able to read.
	AlternateObjectDirs []string

	// StaleRoot is the root of an earlier tree for the same branch that still exists, for example after a kill.
	StaleRoot string

	config Config
	slot   string
	lock   *flock.Flock
	// control operates on the tree through a git directory that the run cannot access.
	control git.Repo
	// startCommit is the initial commit, and baseTree is the tree object of the initial files. While
	// baseTree is empty, the control index contains those files.
	startCommit, baseTree string
	// indexChecksum is the initial hash of the run's index, to detect writes to it.
	indexChecksum [sha256.Size]byte
	// branchTip is the last known commit of the branch in the source repository.
	branchTip string
	// refs lists the refs copied from the source, in [git.RefListFormat].
	refs string
}

// FormatBranchName returns the name of the branch for sessionID.
func FormatBranchName(sessionID string) string { return "errand/" + sessionID }

// GetTreesDir returns the directory for trees. It is a sibling of cacheDir, because the sandbox denies
// access to cacheDir.
func GetTreesDir(cacheDir string) string { return cacheDir + "-worktrees" }

// Create copies the source work tree, including uncommitted changes and installed dependencies.
// The caller must call Remove or Keep.
func Create(ctx context.Context, config Config) (_ *Tree, err error) {
	t := &Tree{config: config}
	if err := t.acquireSlot(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = t.Remove() // report the original error
		}
	}()
	t.Root = t.getRootPath()
	source, err := inspectRepo(ctx, config.Source)
	if err != nil {
		return nil, err
	}
	t.refs = source.refs
	t.branchTip = source.findBranchTip(config.Branch)
	resumedCommit := cmp.Or(t.branchTip, source.findBranchTip(config.ForkOf))
	t.startCommit = cmp.Or(resumedCommit, source.head)
	if err := t.createControlRepo(source); err != nil {
		return nil, err
	}
	isPristine, err := t.copyRepo(ctx, source, t.Root, t.startCommit)
	if err == nil && (!isPristine || resumedCommit != "") {
		err = t.recordBaseTree(ctx, resumedCommit != "")
	}
	t.indexChecksum = t.hashRunIndex()
	return t, err
}

// acquireSlot locks the lowest unused slot number. Reusing paths keeps path-keyed build caches valid.
func (t *Tree) acquireSlot() error {
	slots := filepath.Join(t.config.TreesDir, fmt.Sprintf("%.4x", sha256.Sum256([]byte(t.config.Source.Root))))
	if err := os.MkdirAll(slots, 0o700); err != nil {
		return err
	}
	slots, err := filepath.EvalSymlinks(slots)
	for n := 1; err == nil; n++ {
		t.slot = filepath.Join(slots, strconv.Itoa(n))
		t.lock = flock.New(t.slot + lockSuffix)
		var isAcquired bool
		isAcquired, err = t.lock.TryLock()
		if !isAcquired {
			continue
		}
		if info, err := os.Stat(t.slot); err == nil && time.Since(info.ModTime()) > retentionPeriod {
			_ = removeAll(t.slot) // on failure, the next slot is used
		}
		err = os.Mkdir(t.slot, 0o700)
		if err == nil {
			return nil
		}
		if getControlRepo(t.slot).Branch() == t.config.Branch {
			t.StaleRoot = t.getRootPath()
		}
		t.Keep()
		if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return err
}

// getRootPath ends in the source's base name, which some tools use as the project name.
func (t *Tree) getRootPath() string {
	return filepath.Join(t.slot, "tree", filepath.Base(t.config.Source.Root))
}

// getControlRepo returns the control git directory of slot. Its HEAD names the tree's branch
// before any file is copied.
func getControlRepo(slot string) git.Repo { return git.Repo{Dir: filepath.Join(slot, "control")} }

// RemoveUnlocked removes the unlocked trees under home whose branch satisfies shouldRemove. It ignores errors.
func RemoveUnlocked(home string, shouldRemove func(branch string) bool) {
	locks, _ := fs.Glob(os.DirFS(home), "*/*"+lockSuffix)
	for _, name := range locks {
		lock := flock.New(filepath.Join(home, name))
		slot := strings.TrimSuffix(lock.Path(), lockSuffix)
		if isAcquired, _ := lock.TryLock(); isAcquired && shouldRemove(getControlRepo(slot).Branch()) {
			_ = removeAll(slot)
		}
		_ = lock.Close()
	}
}

// Keep unlocks the tree without removing it. It is retained for at least a week.
func (t *Tree) Keep() {
	_ = t.lock.Close() // the lock is also released when the process exits
}

// Remove deletes the tree.
func (t *Tree) Remove() error {
	defer t.Keep()
	// Mark the slot as expired, so that its next user completes the removal if errand is killed.
	_ = os.Chtimes(t.slot, time.Unix(1, 0), time.Unix(1, 0))
	if info, err := os.Lstat(t.Root); err == nil && info.IsDir() {
		entries, _ := os.ReadDir(t.Root)
		_ = parallel.ForEach(len(entries), 1, func(i int) error { return removeAll(filepath.Join(t.Root, entries[i].Name())) })
	}
	return removeAll(t.slot) // reports any removal error
}

func removeAll(path string) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return pathutil.RemoveAll(parent, filepath.Base(path))
}
