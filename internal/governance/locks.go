package governance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/governance/filelock"
	"github.com/errand/errand/tool"
)

// lockConflict is a file that another running process has modified and locked.
type lockConflict struct {
	path  string
	owner filelock.Owner
}

// filterSharedPaths returns the elements of paths that another run could also modify.
func (g *Enforcer) filterSharedPaths(call Call, paths []string) []string {
	if g.locks == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		// A sandboxed command may have a private /tmp.
		inWorkspace := pathutil.IsWithinAny(path, g.Roots)
		private := pathutil.IsWithin(path, g.Shell.TempDir) || g.Tree != g.Origin && pathutil.IsWithin(path, g.Tree)
		info, err := os.Lstat(path)
		return private || call.hasAccess(tool.Exec) && !inWorkspace || err == nil && !info.Mode().IsRegular()
	})
}

func (g *Enforcer) findLockConflicts(call Call, paths []string) (confirmations []confirmationRequirement) {
	for _, path := range g.filterSharedPaths(call, paths) {
		owner, err := g.locks.FindOwner(path)
		if c := g.checkLockOwner(path, owner, err); c != nil {
			confirmations = append(confirmations, *c)
		}
	}
	return confirmations
}

// checkLockOwner returns the confirmation required to modify path, given the result of a lock
// query. It returns nil if there is no conflict or the user has accepted it.
func (g *Enforcer) checkLockOwner(path string, owner *filelock.Owner, err error) *confirmationRequirement {
	if err != nil {
		g.lockWarningOnce.Do(func() { g.Warn("cannot detect conflicting edits by other runs: " + err.Error()) })
	}
	if owner == nil {
		return nil
	}
	conflict := lockConflict{path, *owner}
	if _, acknowledged := g.acknowledged.Load(conflict); acknowledged {
		return nil
	}
	name := strings.TrimPrefix(path, g.Shell.Dir+string(filepath.Separator))
	return &confirmationRequirement{
		kind: "overlap", conflict: conflict, effect: fmt.Sprintf("conflicts with the active run %s, which has changed %s", owner, name),
		advice: "Do not edit that file until that run ends; complete the other steps.",
	}
}

// acquireLocks locks paths up to the first conflict, and returns the newly locked ones.
func (g *Enforcer) acquireLocks(paths []string) (lockedPaths []string, conflict *confirmationRequirement) {
	for _, path := range paths {
		isAcquired, owner, err := g.locks.Acquire(path)
		if c := g.checkLockOwner(path, owner, err); c != nil {
			return lockedPaths, c
		}
		if isAcquired {
			lockedPaths = append(lockedPaths, path)
		}
	}
	return lockedPaths, nil
}

// lockFiles locks the files that the call will modify. releaseUnchanged unlocks those that were
// not modified, unless keepAll is set.
func (c Authorization) lockFiles() (releaseUnchanged func(keepAll bool), err error) {
	lockedPaths, conflict := c.enforcer.acquireLocks(c.enforcer.filterSharedPaths(c.call, c.effects.writes))
	if conflict != nil {
		err = c.enforcer.refuseUnconfirmed(c.call, *conflict)
	}
	before := make([]fileutil.Fingerprint, len(lockedPaths))
	for i, path := range lockedPaths {
		before[i] = fileutil.Lstat(path)
	}
	return func(keepAll bool) {
		for i, path := range lockedPaths {
			if !keepAll && !changedSince(before[i], path) {
				c.enforcer.locks.Release(path)
			}
		}
	}, err
}

// WithFileLocks locks paths and calls change, for modifications outside a tool call. It fails if
// another run has locked one of them. The locks are released only on error.
func (g *Enforcer) WithFileLocks(paths []string, applyChange func() error) (err error) {
	if g.locks == nil {
		return applyChange()
	}
	lockedPaths, conflict := g.acquireLocks(paths)
	if conflict != nil {
		err = errors.New("it " + conflict.effect)
	} else {
		err = applyChange()
	}
	if err != nil {
		for _, path := range lockedPaths {
			g.locks.Release(path)
		}
	}
	return err
}

// changedSince reports whether path was created, modified or deleted since before was taken.
func changedSince(previousFingerprint fileutil.Fingerprint, path string) bool {
	currentFingerprint := fileutil.Lstat(path)
	if !previousFingerprint.Exists() {
		return currentFingerprint.Exists() && currentFingerprint.Mode.IsRegular()
	}
	return !currentFingerprint.SameContent(previousFingerprint)
}
