package git

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/base/pathutil"
)

// User locates the git files that are outside any repository.
type User struct {
	// Home is the home directory. It may be empty.
	Home string
	// Getenv reads XDG_CONFIG_HOME and the GIT_CONFIG_* variables. It may be nil.
	Getenv func(name string) string
}

func (u User) getenv(name string) string {
	if u.Getenv == nil {
		return ""
	}
	return u.Getenv(name)
}

// getHomePath returns the path of name in the home directory, or "" if there is none.
func (u User) getHomePath(name string) string {
	if u.Home == "" {
		return ""
	}
	return filepath.Join(u.Home, name)
}

// getConfigDirPath returns the path of name in git's XDG config directory, or "" if there is none.
func (u User) getConfigDirPath(name string) string {
	configHome := cmp.Or(u.getenv("XDG_CONFIG_HOME"), u.getHomePath(".config"))
	if configHome == "" {
		return ""
	}
	return filepath.Join(configHome, "git", name)
}

// resolvePath interprets the path value of a setting, relative to dir.
func (u User) resolvePath(dir, value string) string {
	return pathutil.Base{Dir: dir, Home: u.Home}.Expand(value)
}

func (u User) listGlobalConfigPaths() []string {
	if path := u.getenv("GIT_CONFIG_GLOBAL"); path != "" {
		return []string{path}
	}
	return []string{u.getConfigDirPath("config"), u.getHomePath(".gitconfig")}
}

// ListCredentialPaths returns the files in which git may store a credential for
// the user or for the work trees at roots: the credential stores, and the config
// files with those that they include. The files need not exist.
func (u User) ListCredentialPaths(roots []string) []string {
	paths := append(u.listGlobalConfigPaths(), u.getHomePath(".git-credentials"), u.getConfigDirPath("credentials"))
	for _, root := range roots {
		repo := Repo{Root: root}
		// The first file is listed even if it has no setting that can be parsed.
		paths = append(paths, filepath.Join(repo.CommonDir(), "config"))
		for _, setting := range repo.LoadConfig(u) {
			paths = append(paths, setting.File)
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}
