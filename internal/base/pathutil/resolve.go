package pathutil

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Symlink is a symlink's path and its unresolved target.
type Symlink struct{ Path, Target string }

// Resolve resolves the symlinks in an absolute path as the kernel does, before applying "..".
// Unlike filepath.EvalSymlinks, it accepts missing files and dangling symlinks, and returns the
// path that a write would create.
func Resolve(path string) string {
	resolvedPath, _ := resolveComponents(path, true)
	return resolvedPath
}

// ResolveChecked is [Resolve] for a clean absolute path that is about to be
// opened. It returns the errors that open would, such as ELOOP and ENOTDIR, but
// a path that does not exist is not an error.
func ResolveChecked(path string) (string, error) {
	resolvedPath, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Resolve(path), nil
	}
	return resolvedPath, err
}

// Canonicalize returns the absolute, symlink-free form of path, which must exist.
func Canonicalize(path string) (string, error) {
	absolutePath, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolutePath)
}

// ResolveIfExists resolves the symlinks in path if it exists, and otherwise returns it unchanged.
func ResolveIfExists(path string) string {
	resolvedPath, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolvedPath, path)
}

// ResolveParent is like [Resolve], but does not follow the last component. Use it for operations
// on a symlink itself, such as removal.
func ResolveParent(path string) string {
	resolvedPath, _ := resolveComponents(path, false)
	return resolvedPath
}

// TraceSymlinks is like [Resolve], and also returns the symlinks that it followed. For a relative path it returns "".
func TraceSymlinks(path string) (resolvedPath string, links []Symlink) {
	if !filepath.IsAbs(path) {
		return "", nil
	}
	return resolveComponents(path, true)
}

func resolveComponents(path string, followLast bool) (resolvedPath string, links []Symlink) {
	const maxLinks = 64
	volume := filepath.VolumeName(path)
	resolvedPath = volume + string(filepath.Separator)
	unresolvedPath := filepath.ToSlash(path[len(volume):])
	for unresolvedPath != "" {
		name, remainder, hasMore := strings.Cut(unresolvedPath, "/")
		nextPath := filepath.Join(resolvedPath, name)
		unresolvedPath = remainder
		if name == "" || name == "." {
			continue
		}
		// Symlinks in /proc would resolve for errand's process, not for the command's.
		if (hasMore || followLast) && len(links) < maxLinks && len(nextPath) < 4096 && !strings.HasPrefix(nextPath, "/proc/") {
			if target, err := os.Readlink(nextPath); err == nil {
				links = append(links, Symlink{nextPath, target})
				if filepath.IsAbs(target) {
					volume = filepath.VolumeName(target)
					resolvedPath = volume + string(filepath.Separator)
					target = target[len(volume):]
				}
				if hasMore {
					target += "/" + remainder
				}
				unresolvedPath = filepath.ToSlash(target)
				continue
			}
		}
		resolvedPath = nextPath
		if len(resolvedPath) > 8192 || strings.HasPrefix(resolvedPath, "/proc/") {
			return resolvedPath + strings.TrimSuffix("/"+strings.ReplaceAll(unresolvedPath, "..", "…"), "/"), links
		}
	}
	return resolvedPath, links
}
