package git

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
)

// Names with a special meaning in a work tree.
const (
	// DotGit is the git directory, or a file or symlink that points to it.
	DotGit = ".git"
	// IgnoreFile holds the ignore patterns of a directory.
	IgnoreFile = ".gitignore"
	// AttributesFile holds the attributes of a directory.
	AttributesFile = ".gitattributes"
)

const (
	maxPointerFileBytes = 64 << 10
	maxTextFileBytes    = 16 << 20
)

// FindRoot returns the root of the work tree that contains the absolute path
// dir. Outside a work tree it returns dir and false. As in git, a .git
// directory without a HEAD does not count.
func FindRoot(dir string) (root string, found bool) {
	dir = filepath.Clean(dir)
	for candidate := dir; ; candidate = filepath.Dir(candidate) {
		dotGit := filepath.Join(candidate, DotGit)
		if info, err := os.Stat(dotGit); err == nil && (info.Mode().IsRegular() || pathutil.Exists(filepath.Join(dotGit, "HEAD"))) {
			return candidate, true
		}
		if candidate == filepath.Dir(candidate) {
			return dir, false
		}
	}
}

// HasDotGit reports whether dir has an entry named .git, of any type.
func HasDotGit(dir string) bool { return pathutil.Exists(filepath.Join(dir, DotGit)) }

// IsGitDir reports whether dir has the entries by which git recognizes a git directory.
func IsGitDir(dir string) bool {
	hasEntry := func(name string) bool { return pathutil.Exists(filepath.Join(dir, name)) }
	return hasEntry("HEAD") && (hasEntry("commondir") || hasEntry("objects") && hasEntry("refs"))
}

// IsGitDirListing is [IsGitDir] for a caller that has the entries of dir. For
// most directories it makes no system call.
func IsGitDirListing(dir string, entries []fs.DirEntry) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "HEAD" }) && IsGitDir(dir)
}

// CanContainGitDirs reports whether the named subdirectory of a git directory
// can contain other git directories, as modules and worktrees do.
func CanContainGitDirs(name string) bool {
	return !slices.Contains([]string{"objects", "refs", "logs", "lfs", "hooks"}, name)
}

// ListConfigPaths returns the paths of the config files in gitDir, whether or not they exist.
func ListConfigPaths(gitDir string) []string {
	return []string{filepath.Join(gitDir, "config"), filepath.Join(gitDir, "config.worktree")}
}

// ListHookPaths returns the hooks in gitDir, without git's samples. If the hooks
// entry is missing or not a directory, the result is that entry's own path.
func ListHookPaths(gitDir string) []string {
	hooksDir := filepath.Join(gitDir, "hooks")
	if info, err := os.Lstat(hooksDir); err != nil || !info.IsDir() {
		return []string{hooksDir}
	}
	var paths []string
	entries, _ := os.ReadDir(hooksDir) // an unreadable directory has no hooks to list
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".sample") {
			paths = append(paths, filepath.Join(hooksDir, entry.Name()))
		}
	}
	return paths
}

// GitDir returns the git directory, following a .git file.
func (r Repo) GitDir() string {
	if r.Dir != "" {
		return r.Dir
	}
	if target := readPointerFile(r.Root, DotGit, "gitdir: "); target != "" {
		return target
	}
	return r.Path(DotGit)
}

// CommonDir returns the directory that holds the objects and refs.
func (r Repo) CommonDir() string {
	gitDir := r.GitDir()
	if target := readPointerFile(gitDir, "commondir", ""); target != "" {
		return target
	}
	return gitDir
}

// ObjectsDir returns the directory of the object database.
func (r Repo) ObjectsDir() string { return filepath.Join(r.CommonDir(), "objects") }

// FindExternalGitDir returns the common directory of a linked worktree, or the
// git directory of a submodule, given the real path of its root. Otherwise it
// returns "". The directory must point back to root, because the .git file of
// an untrusted checkout can name any path.
func FindExternalGitDir(root string) string {
	gitDir := readPointerFile(root, DotGit, "gitdir: ")
	if gitDir == "" {
		return ""
	}
	if commonDir := readPointerFile(gitDir, "commondir", ""); commonDir != "" {
		if readPointerFile(gitDir, "gitdir", "") == filepath.Join(root, DotGit) && filepath.Dir(gitDir) == filepath.Join(commonDir, "worktrees") {
			return commonDir
		}
		return ""
	}
	workTree, found := parseConfig(readRegularFile(filepath.Join(gitDir, "config"), maxTextFileBytes)).Lookup("core.worktree")
	if found && IsGitDir(gitDir) && resolveFrom(gitDir, workTree) == root {
		return gitDir
	}
	return ""
}

// FindMainWorkTree returns the main work tree if the real path root is a linked worktree, and otherwise root.
func FindMainWorkTree(root string) string {
	commonDir := FindExternalGitDir(root)
	if filepath.Base(commonDir) != DotGit || commonDir == (Repo{Root: root}).GitDir() {
		return root
	}
	return filepath.Dir(commonDir)
}

// readPointerFile returns the real path that follows prefix in the file dir/name, or "" if there is none.
func readPointerFile(dir, name, prefix string) string {
	target, found := strings.CutPrefix(readLine(dir, name), prefix)
	if !found || target == "" {
		return ""
	}
	return resolveFrom(dir, target)
}

// resolveFrom returns the real path of path relative to the absolute path dir. Like the kernel, it follows symlinks before "..".
func resolveFrom(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + string(filepath.Separator) + path
	}
	return pathutil.Resolve(path)
}

// readLine returns the content of the small file dir/name without its line ending, or "".
func readLine(dir, name string) string {
	return strings.TrimRight(string(readRegularFile(filepath.Join(dir, name), maxPointerFileBytes)), "\r\n")
}

// readRegularFile returns nil unless path is a readable regular file of at most
// maxBytes. A command could have replaced the file with a FIFO, which would block.
func readRegularFile(path string, maxBytes int64) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes))
	if err != nil {
		return nil
	}
	return data
}
