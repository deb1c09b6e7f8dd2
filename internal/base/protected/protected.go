// Package protected lists the files that determine what errand, git or a login
// shell executes. The permission gate requires approval to write them, and the
// sandbox keeps commands from changing them.
package protected

import (
	"slices"
	"strings"
)

// ProjectPaths returns the agent configuration paths, relative to a project directory.
func ProjectPaths() []string {
	return []string{".errand", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json"}
}

// IsConfigName reports whether name, a lowercase path component at any depth, is
// .gitconfig or the first component of one of [ProjectPaths].
func IsConfigName(name string) bool {
	return name == ".gitconfig" || slices.ContainsFunc(ProjectPaths(), func(path string) bool {
		firstComponent, _, _ := strings.Cut(path, "/")
		return firstComponent == name
	})
}

// GitDirEntries returns the entries of a git directory that can make git execute a command.
func GitDirEntries() []string { return []string{"hooks", "config", "config.worktree", "commondir"} }

// HomePaths is a space-separated list of the paths, relative to the home
// directory, that take effect at the next login or git command.
const HomePaths = ".bashrc .bash_profile .bash_login .bash_logout .profile .zshrc .zshenv .zprofile .zlogin .ssh/authorized_keys .ssh/config " +
	".gitconfig .config/git .config/fish .config/systemd .config/autostart Library/LaunchAgents"
