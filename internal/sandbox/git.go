package sandbox

import (
	"context"
	"fmt"
	"strings"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
)

// listGitConfig returns the configuration of the repository at root, as git resolves it.
func listGitConfig(launcher process.Launcher, root string) git.Config {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	return git.Repo{Root: root, Launcher: launcher}.ListConfigWithOrigins(ctx)
}

func (u hostUser) toGitUser() git.User { return git.User{Home: u.home, Getenv: u.getenv} }

// formatPersonalGitConfig returns the subset of the user's global git configuration that commands
// receive: identity and file storage settings. It includes no credential, no signing key and no
// program other than Git LFS.
func formatPersonalGitConfig(config git.Config) string {
	const keys = `user.name user.email author.name author.email committer.name committer.email init.defaultbranch
		core.autocrlf core.eol core.safecrlf core.quotepath safe.directory pull.rebase pull.ff merge.conflictstyle
		filter.lfs.clean filter.lfs.smudge filter.lfs.process filter.lfs.required`
	allowed := config.Filter(func(s git.Setting) bool { return s.Global && s.MatchesKey(keys) })
	// Checking out a remote branch would fail when git writes its upstream to the protected
	// config.
	return append(allowed, git.Setting{Key: "branch.autosetupmerge", Value: "false"}).String()
}

// formatGitIgnore returns the user's global excludes file followed by patterns for the read-denied
// files, on which `git add -A` would fail.
func (p *resolvedPaths) formatGitIgnore() string {
	global := p.gitConfig.Filter(func(s git.Setting) bool { return s.Global })
	excludes := global.ReadExcludesFile(p.user.toGitUser(), p.user.home)
	return strings.Join(append([]string{string(excludes)}, p.listDeniedPatterns()...), "\n") + "\n"
}

// formatGitAttributes returns attributes that mark the read-denied files as binary, so that `git
// log -p` and `git show` do not print their content from the history.
func (p *resolvedPaths) formatGitAttributes() string {
	var text strings.Builder
	for _, pattern := range p.listDeniedPatterns() {
		fmt.Fprintf(&text, "%s -diff\n%[1]s/** -diff\n", pattern)
	}
	return text.String()
}

// listDeniedPatterns returns git patterns that match the read-denied files in the workspace.
func (p *resolvedPaths) listDeniedPatterns() (patterns []string) {
	// The gitattributes syntax has no escape sequence for whitespace.
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", "[[:space:]]", "\t", "?", "\r", "?", "\n", "?").Replace
	for _, path := range p.readDenied {
		if root := findEnclosingDir(path, p.roots); root != "" {
			patterns = append(patterns, escape(strings.TrimPrefix(path, root)))
		}
	}
	return patterns
}
