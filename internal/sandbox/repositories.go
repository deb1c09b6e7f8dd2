package sandbox

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/tools/search"
)

// repositorySet lists the git repositories found in the workspace.
type repositorySet struct {
	// gitDirs lists the git directories that are reachable from a .git entry, and bareDirs the
	// others.
	gitDirs, bareDirs []string
	// gitFiles lists the .git entries that are files or symbolic links.
	gitFiles []string
}

// findRepositories searches workspace breadth-first. It lists at most maxDirectories directories,
// because the workspace can be an entire file system.
func findRepositories(workspace []string) (found repositorySet) {
	const maxDirectories = 20_000
	// reachable has a key for each visited directory. The value is true if it is reachable from a
	// .git entry.
	reachable := map[string]bool{"": false}
	var queue []string
	enqueueDir := func(dir string, inUse bool) {
		if _, isVisited := reachable[dir]; !isVisited {
			reachable[dir] = inUse
			queue = append(queue, dir)
		}
	}
	for _, dir := range workspace {
		enqueueDir(dir, true)
	}
	// Enqueue each root's own .git first, so that the directory limit cannot exclude it.
	for _, dir := range workspace {
		if info, err := os.Lstat(filepath.Join(dir, git.DotGit)); err == nil && info.IsDir() {
			enqueueDir(filepath.Join(dir, git.DotGit), true)
		}
	}
	listedCount := 0
	search.WalkBreadthFirst(queue, func(dir string, entries []fs.DirEntry) ([]string, bool) {
		queue = nil
		isGit := git.IsGitDirListing(dir, entries)
		inUse := reachable[dir] && (isGit || !slices.Contains(workspace, dir))
		if isGit {
			if inUse {
				found.gitDirs = append(found.gitDirs, dir)
			} else {
				found.bareDirs = append(found.bareDirs, dir)
			}
			enqueueDir(git.Repo{Dir: dir}.CommonDir(), inUse)
		}
		for _, entry := range entries {
			name := entry.Name()
			if name != git.DotGit && !entry.IsDir() {
				continue
			}
			switch path := filepath.Join(dir, name); {
			case name == git.DotGit && entry.IsDir():
				enqueueDir(path, true)
			case name == git.DotGit:
				found.gitFiles = append(found.gitFiles, path)
				if target := pathutil.Resolve(git.Repo{Root: dir}.GitDir()); git.IsGitDir(target) {
					enqueueDir(target, true)
				}
			case name == "node_modules" || path == "/proc" || path == "/sys":
			case !isGit || git.CanContainGitDirs(name):
				enqueueDir(path, inUse)
			}
		}
		listedCount++
		return queue, listedCount < maxDirectories
	})
	return found
}

// safeGitConfigKeys lists the configuration keys that git writes automatically or that execute no
// program.
const safeGitConfigKeys = `core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
	core.precomposeunicode core.worktree core.sparsecheckout core.sparsecheckoutcone core.autocrlf core.eol index.sparse
	extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees extensions.partialclone
	user.name user.email commit.gpgsign tag.gpgsign init.defaultbranch gc.auto pull.rebase lfs.repositoryformatversion
	remote.*.url remote.*.fetch remote.*.mirror remote.*.tagopt remote.*.promisor remote.*.partialclonefilter
	branch.*.remote branch.*.merge branch.*.rebase submodule.active submodule.*.url submodule.*.active`

// sanitizeNewRepositories removes hooks, and configuration keys that could execute a program, from
// repositories that were not watched, because the user may later run git in them on the host.
func (g *pathGuard) sanitizeNewRepositories(env []string) {
	hostLauncher := process.NewHost(env)
	defer hostLauncher.Close()
	found := findRepositories(g.writableDirs[:g.workspaceDirCount])
	for _, dir := range slices.Concat(found.gitDirs, found.bareDirs) {
		if slices.Contains(g.gitDirs, dir) {
			continue
		}
		for _, path := range git.ListHookPaths(dir) {
			if g.isChangedDuringRun(path) {
				g.replacePath(path, nil)
			}
		}
		for _, path := range git.ListConfigPaths(dir) {
			if g.isChangedDuringRun(path) {
				g.sanitizeGitConfig(hostLauncher, path)
			}
		}
	}
}

func (g *pathGuard) sanitizeGitConfig(hostLauncher process.Launcher, path string) {
	var config git.Config
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
		defer cancel()
		allSettings := git.ListConfigFile(ctx, hostLauncher, path)
		config = allSettings.Filter(func(s git.Setting) bool { return s.MatchesKey(safeGitConfigKeys) })
		if len(config) == len(allSettings) {
			return
		}
	}
	g.replacePath(path, &fileSnapshot{mode: 0o644, data: []byte(config.String())})
}
