// Package pathutil expands, resolves and compares file paths. The permission gate, the sandbox and
// the tools share it, so that they interpret a path identically.
package pathutil

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// IsWithin reports whether the clean path equals dir or is a descendant of it. It is false if dir is empty.
func IsWithin(path, dir string) bool {
	suffix, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (suffix == "" || os.IsPathSeparator(suffix[0]) || os.IsPathSeparator(dir[len(dir)-1]))
}

// IsWithinAny reports whether path is [IsWithin] any of dirs.
func IsWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return IsWithin(path, dir) })
}

// RelativeTo returns path relative to dir, and whether path is inside dir.
func RelativeTo(dir, path string) (name string, isWithin bool) {
	name, err := filepath.Rel(dir, path)
	return name, err == nil && filepath.IsLocal(name)
}

// JoinIfRelative is [Base.Expand] without "~" expansion, for paths that programs write,
// such as a symlink target.
func JoinIfRelative(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Exists reports whether path exists. A dangling symlink counts as existing.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsDir reports whether path is a directory, following symlinks.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// RemoveAll is like root.RemoveAll, but also removes read-only directories, such as those in Go's
// module cache.
func RemoveAll(root *os.Root, name string) error {
	if root.RemoveAll(name) == nil {
		return nil
	}
	_ = fs.WalkDir(root.FS(), name, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	return root.RemoveAll(name)
}
