package pathutil

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Base is the context in which a path from a flag, an option, a setting or a
// tool call is interpreted.
type Base struct {
	// Dir is the directory that relative paths are joined to.
	Dir string
	// Home replaces a leading "~". If it is empty, "~" is an ordinary name.
	Home string
}

// NewBase returns the Base for dir, with the home directory from getenv. A
// leading "~" in dir itself is expanded.
func NewBase(dir string, getenv func(string) string) Base {
	home := HomeDir(getenv)
	return Base{Dir: Base{Home: home}.Expand(dir), Home: home}
}

// Expand replaces a leading "~" in path with b.Home, and joins any other
// relative path to b.Dir. An absolute path is returned unchanged.
func (b Base) Expand(path string) string {
	if HasHomePrefix(path) && b.Home != "" {
		return filepath.Join(b.Home, path[1:])
	}
	return JoinIfRelative(b.Dir, path)
}

// ExpandAll returns a copy of paths with [Base.Expand] applied to each element.
func (b Base) ExpandAll(paths []string) []string {
	expandedPaths := slices.Clone(paths)
	for i, path := range paths {
		expandedPaths[i] = b.Expand(path)
	}
	return expandedPaths
}

// HasHomePrefix reports whether the first component of path is "~". The shell's
// "~user" form is not supported.
func HasHomePrefix(path string) bool {
	return path == "~" || len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1])
}

// HomeDir returns the home directory from getenv, or "" if it is unset or
// relative. A relative one would let a repository supply the user's settings.
func HomeDir(getenv func(string) string) string {
	home := getenv("HOME")
	if runtime.GOOS == "windows" {
		home = cmp.Or(getenv("USERPROFILE"), home)
	}
	if !filepath.IsAbs(home) {
		return ""
	}
	return home
}
