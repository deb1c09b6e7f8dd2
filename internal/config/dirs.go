package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// Dirs holds the user's directories. A field is empty if the environment does not
// define it, as in a container without HOME.
type Dirs struct {
	Home string
	// Config, State and Cache are errand's own directories. They may not exist yet.
	Config, State, Cache string
}

// UserDirs follows the XDG base directory rules on every system.
func UserDirs(getenv func(string) string) Dirs {
	home := pathutil.HomeDir(getenv)
	resolveDir := func(variable, underHome string) string {
		switch base := getenv(variable); {
		case filepath.IsAbs(base):
			return filepath.Join(base, "errand")
		case home != "":
			return filepath.Join(home, underHome, "errand")
		}
		return ""
	}
	return Dirs{
		Home:   home,
		Config: resolveDir("XDG_CONFIG_HOME", ".config"),
		State:  resolveDir("XDG_STATE_HOME", ".local/state"),
		Cache:  resolveDir("XDG_CACHE_HOME", ".cache"),
	}
}

// SettingsFile returns the path of the user's settings, or "" if d.Config is empty.
func (d Dirs) SettingsFile() string {
	if d.Config == "" {
		return ""
	}
	return filepath.Join(d.Config, "settings.json")
}

// RealDir returns the absolute path of dir with symlinks resolved, which is the key
// for trust records and sessions. An empty dir means the current directory.
func RealDir(dir string) (string, error) {
	info, err := os.Stat(cmp.Or(dir, "."))
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	} else if err != nil {
		return "", err
	}
	return pathutil.Canonicalize(dir)
}

// FindWorkspace is like [git.FindRoot], but ignores a repository at the home directory,
// such as a dotfiles repository, unless cwd is the home directory.
func (d Dirs) FindWorkspace(cwd string) (root string, inGit bool) {
	root, inGit = git.FindRoot(cwd)
	if root != filepath.Clean(cwd) && (root == d.Home || root == pathutil.ResolveIfExists(d.Home)) {
		return filepath.Clean(cwd), false
	}
	return root, inGit
}
