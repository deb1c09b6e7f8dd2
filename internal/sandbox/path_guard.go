package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/protected"
)

// pathGuard reverts changes to paths that can cause code execution on the host: git hooks, git
// configuration and errand's settings. Landlock cannot restrict a path inside the workspace, and a
// mount cannot restrict a path that does not exist.
type pathGuard struct {
	// writableDirs lists the directories that commands can write. The first workspaceDirCount
	// entries are the workspace.
	writableDirs      []string
	workspaceDirCount int
	gitDirs           []string
	editDenied        []string
	watches           []*watchedPath
	// ancestorDirs lists the ancestors of watched paths. None may be replaced by a symbolic link.
	ancestorDirs []string
	// enforcedByPath is true if the kernel denies writes by path, even to paths that do not exist.
	enforcedByPath bool
	startTime      time.Time
	backupDir      string
	notices        []string
	failures       []error
}

type watchedPath struct {
	path     string
	baseline *fileSnapshot // nil if the path did not exist
	// inRepository is true if the path may be deleted together with its repository.
	inRepository bool
	// mountParentInode is the parent directory's inode while path is mounted read-only, else 0.
	mountParentInode uint64
}

func newPathGuard(p resolvedPaths, extraPaths []string, tier Tier) *pathGuard {
	workspace := p.listWorkspaceDirs()
	g := &pathGuard{
		writableDirs: slices.Concat(workspace, p.allowWrite, []string{p.cacheDir}), workspaceDirCount: len(workspace),
		editDenied: p.editDenied, enforcedByPath: tier == Seatbelt, startTime: time.Now(),
		backupDir: filepath.Join(cmp.Or(p.stateDir, os.TempDir()), "errand-set-aside-"+filepath.Base(p.tempDir)),
	}
	found := p.repositories
	g.gitDirs = found.gitDirs
	for _, dir := range found.gitDirs {
		for _, name := range protected.GitDirEntries() {
			g.addWatch(filepath.Join(dir, name), true)
		}
	}
	for _, path := range found.gitFiles {
		g.addWatch(path, true)
	}
	for _, path := range p.gitConfig.ListControlPaths(p.user.toGitUser(), p.roots[0]) {
		g.addWatch(path, false)
	}
	for _, root := range append(slices.Clip(p.roots), p.workingDir) {
		for _, name := range protected.ProjectPaths() {
			g.addWatch(filepath.Join(root, name), false)
		}
	}
	for _, path := range extraPaths {
		g.addWatch(path, false)
	}
	for _, w := range g.watches {
		if tier == Namespaces && w.baseline != nil && w.baseline.mode.Type() != os.ModeSymlink {
			w.mountParentInode = fileutil.Lstat(filepath.Dir(w.path)).Inode
		}
	}
	return g
}

// watchWithinBudget watches each of paths that fits in a memory budget, and returns the others.
// Each watched file requires an in-memory copy and an lstat after every command.
func (g *pathGuard) watchWithinBudget(paths []string) (unwatchedPaths []string) {
	const entryCost = 4 << 10
	budget := int64(2 * maxCopyBytes)
	for _, path := range paths {
		if !pathutil.IsWithinAny(path, g.writableDirs) {
			continue
		}
		remaining := budget
		err := filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
			size := fileutil.Lstat(path).Size
			remaining -= max(size, entryCost)
			if remaining < 0 || size > maxCopyBytes {
				return errors.ErrUnsupported
			}
			return err
		})
		if err != nil {
			unwatchedPaths = append(unwatchedPaths, path)
			continue
		}
		budget = remaining
		g.addWatch(path, false)
	}
	return unwatchedPaths
}

// describeRestriction returns the reason that commands cannot modify path.
func (g *pathGuard) describeRestriction(path string) string {
	if pathutil.IsWithinAny(path, g.editDenied) {
		return path + " is under an Edit deny rule"
	}
	return path + " is protected"
}

// addWatch watches the resolved target of path and every symbolic link that is followed to resolve
// it.
func (g *pathGuard) addWatch(path string, inRepository bool) {
	resolvedPath, links := pathutil.TraceSymlinks(path)
	paths := []string{resolvedPath}
	for _, link := range links {
		paths = append(paths, link.Path)
	}
	for _, path := range paths {
		base := findEnclosingDir(path, g.writableDirs)
		if base == "" || base == path || slices.ContainsFunc(g.watches, func(w *watchedPath) bool { return w.path == path }) {
			continue
		}
		g.watches = append(g.watches, &watchedPath{path: path, baseline: readSnapshot(path), inRepository: inRepository})
		for dir := filepath.Dir(path); dir != base && !slices.Contains(g.ancestorDirs, dir); dir = filepath.Dir(dir) {
			if info, err := os.Lstat(dir); err != nil || info.IsDir() {
				g.ancestorDirs = append(g.ancestorDirs, dir)
			}
		}
	}
}

// listEnforceablePaths returns the watched paths that the kernel can make read-only.
func (g *pathGuard) listEnforceablePaths() (paths []string) {
	for _, w := range g.watches {
		if g.enforcedByPath || w.baseline != nil && w.baseline.mode.Type() != os.ModeSymlink {
			paths = append(paths, w.path)
		}
	}
	return paths
}

// updateBaseline records the current state of each watched path as the state to restore.
func (g *pathGuard) updateBaseline() {
	for _, w := range g.watches {
		if !g.isWriteProtected(w) && !w.baseline.matchesPath(w.path) {
			w.baseline = readSnapshot(w.path)
		}
	}
}

// isWriteProtected reports whether the kernel has prevented commands from modifying w.path.
func (g *pathGuard) isWriteProtected(w *watchedPath) bool {
	if g.enforcedByPath {
		return true
	}
	if w.mountParentInode == 0 {
		return false
	}
	if fileutil.Lstat(filepath.Dir(w.path)).Inode != w.mountParentInode {
		w.mountParentInode = 0 // the mount was removed with its parent directory
		return false
	}
	if fileutil.Lstat(w.path).Inode != w.baseline.fingerprint.Inode {
		// The file was replaced on the host, as git does by renaming, which detached the mount.
		w.baseline = readSnapshot(w.path)
		w.mountParentInode = 0
	}
	return true
}

func (g *pathGuard) restoreAll() {
	slices.Sort(g.ancestorDirs) // parents first
	for _, dir := range g.ancestorDirs {
		info, err := os.Lstat(dir)
		switch {
		case err != nil || g.enforcedByPath:
		case !info.IsDir():
			g.replacePath(dir, nil)
		case info.Mode().Perm()&0o500 != 0o500: // the directory must be readable and searchable for the comparison
			g.runInRoot(dir, func(root *os.Root, name string) error { return root.Chmod(name, info.Mode().Perm()|0o700) })
		}
	}
	for _, w := range g.watches {
		if !g.isWriteProtected(w) && !w.baseline.matchesPath(w.path) && (!w.inRepository || pathExists(filepath.Dir(w.path))) {
			g.restorePath(w.path, w.baseline)
		}
	}
}

// restorePath restores path to baseline. In a directory, it replaces only the entries that differ.
func (g *pathGuard) restorePath(path string, baseline *fileSnapshot) {
	if info, err := os.Lstat(path); err != nil || baseline == nil || !baseline.mode.IsDir() || info.Mode() != baseline.mode {
		g.replacePath(path, baseline)
		return
	}
	names := listEntryNames(path)
	for name := range baseline.children {
		names = append(names, name)
	}
	for _, name := range names {
		if child := filepath.Join(path, name); !baseline.children[name].matchesPath(child) {
			g.restorePath(child, baseline.children[name])
		}
	}
}

// replacePath replaces path with replacement, or removes it if replacement is nil. It first backs
// up the current content, in case the user made the change.
func (g *pathGuard) replacePath(path string, replacement *fileSnapshot) {
	g.runInRoot(path, func(root *os.Root, name string) error {
		// Python creates __pycache__ when it runs code in a watched directory; revert it without a
		// notice.
		if slices.Contains(strings.Split(name, "/"), "__pycache__") {
			return errors.Join(pathutil.RemoveAll(root, name), replacement.writeToRoot(root, name))
		}
		notice := "sandbox: " + g.describeRestriction(path) + ", so the change was reverted"
		backupPath, err := g.createBackup(root, name)
		if err == nil {
			notice += " and saved in " + backupPath
		}
		if info, err := root.Lstat(filepath.Dir(name)); err == nil && info.Mode().Perm()&0o700 != 0o700 {
			_ = root.Chmod(filepath.Dir(name), info.Mode().Perm()|0o700)
		}
		if err := errors.Join(pathutil.RemoveAll(root, name), replacement.writeToRoot(root, name)); err != nil {
			return err
		}
		g.notices = append(g.notices, notice+"; "+unsandboxedHint)
		return nil
	})
}

func (g *pathGuard) createBackup(root *os.Root, name string) (string, error) {
	if _, err := root.Lstat(name); err != nil {
		return "", err
	}
	if err := os.MkdirAll(g.backupDir, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(g.backupDir, "")
	if err != nil {
		return "", err
	}
	backupPath := filepath.Join(dir, strings.TrimPrefix(filepath.Base(name), "."))
	return backupPath, copyToBackup(root, name, backupPath)
}

// runInRoot calls operation with an os.Root for the writable directory that contains path, so that
// a concurrently created symbolic link cannot redirect errand's writes outside that directory.
func (g *pathGuard) runInRoot(path string, operation func(root *os.Root, name string) error) {
	base := findEnclosingDir(path, g.writableDirs)
	if base == "" {
		return
	}
	root, err := os.OpenRoot(base)
	if err == nil {
		defer root.Close()
		name, _ := filepath.Rel(base, path)
		err = operation(root, name)
	}
	if err != nil {
		err = fmt.Errorf("sandbox: %s was modified and cannot be restored; check it before you run git or errand there: %w", path, err)
		g.notices = append(g.notices, err.Error())
		g.failures = append(g.failures, err)
	}
}

func (g *pathGuard) isChangedDuringRun(path string) bool {
	return fileutil.Lstat(path).ChangeTime > g.startTime.Add(-timestampResolution).UnixNano()
}

func (g *pathGuard) drainNotices() []string {
	notices := g.notices
	g.notices = nil
	const maxNotices = 5
	if len(notices) > maxNotices {
		return append(notices[:maxNotices], fmt.Sprintf("sandbox: %d more paths were affected", len(notices)-maxNotices))
	}
	return notices
}
