package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
)

// resolvedPaths holds the host paths, resolved once before the first command starts. They are
// never resolved again, because a command could have created symbolic links. Paths contain no
// symbolic link unless the field's comment says otherwise.
type resolvedPaths struct {
	user hostUser
	// roots lists the workspace directories, and gitDirs their git directories outside the
	// workspace.
	roots, gitDirs                []string
	workingDir, tempDir, cacheDir string
	// stateDir is errand's state directory for this repository. Commands can access only cacheDir
	// in it.
	stateDir string
	// readable lists toolchain paths outside the workspace. allowRead and allowWrite list the
	// paths from the settings of the same names.
	readable, allowRead, allowWrite []string
	// private lists credentials and errand's own files, which are hidden from commands.
	private []string
	// readDenied and editDenied list the paths that match deny rules. None contains a root.
	readDenied, editDenied []string
	// links lists the symbolic links that were followed to resolve the paths above.
	links []pathutil.Symlink
	// homeLinkTargets lists the unresolved paths that the private home directory links to.
	homeLinkTargets []string
	gitConfig       git.Config
	// repositories lists the git repositories in the workspace.
	repositories repositorySet
	// goProxy is the value of GOPROXY. It is queried only if commands may download packages.
	goProxy string
}

func resolvePaths(config Config, hostLauncher process.Launcher) (p resolvedPaths, err error) {
	p.user = hostUser{home: config.Home, env: config.Env}
	if config.TempDir == nil || len(config.Roots) == 0 {
		return p, errors.New("Config.Roots and Config.TempDir are required")
	}
	temp, err := config.TempDir()
	if err != nil {
		return p, err
	}
	p.tempDir = p.resolveLinks(temp)
	p.workingDir = p.resolveLinks(config.Dir)
	for _, root := range config.Roots {
		p.roots = append(p.roots, p.resolveLinks(root))
	}
	for _, root := range p.roots {
		if dir := git.FindExternalGitDir(root); dir != "" && !pathutil.IsWithinAny(dir, p.roots) {
			p.gitDirs = append(p.gitDirs, dir)
		}
	}
	var gitConfig git.Config
	var repositories repositorySet
	var group sync.WaitGroup
	workspace := p.listWorkspaceDirs()
	group.Go(func() { gitConfig = listGitConfig(hostLauncher, workspace[0]) })
	group.Go(func() { repositories = findRepositories(workspace) })
	if p.traversesWorkspace(config.CacheDir) {
		config.CacheDir = "" // the project could have created symbolic links there
	}
	p.createCacheDir(config.CacheDir)
	p.findToolchains(config)
	p.readDenied = p.resolveDenied(config.ListReadDenied)
	p.editDenied = p.resolveDenied(config.ListEditDenied)
	p.allowRead = p.resolveAllowed(config.AllowRead, config.Dir)
	p.allowWrite = p.resolveAllowed(config.AllowWrite, config.Dir)
	group.Wait()
	p.gitConfig = gitConfig
	p.repositories = repositories
	return p, nil
}

// ListToolchains returns the paths of the installed programs and packages outside the workspace that
// commands can read in a sandbox created with config.
func ListToolchains(config Config) []string {
	p := resolvedPaths{user: hostUser{home: config.Home, env: config.Env}}
	for _, root := range config.Roots {
		p.roots = append(p.roots, p.resolveLinks(root))
	}
	p.findToolchains(config)
	if config.CacheDir == "" || p.traversesWorkspace(config.CacheDir) {
		return p.readable
	}
	return append(p.readable, filepath.Join(p.getStateDir(config.CacheDir), "build")) // packages that commands downloaded
}

func (p *resolvedPaths) findToolchains(config Config) {
	for _, path := range slices.Concat(config.Private, p.user.listCredentialPaths(), []string{config.CacheDir}) {
		if pathExists(path) {
			path, _ = pathutil.TraceSymlinks(path)
			p.private = append(p.private, path)
		}
	}
	home, _ := pathutil.TraceSymlinks(p.user.home)
	system := append(listHiddenSystemPaths(), listScratchDirs()...)
	for _, path := range p.user.listToolchainPaths() {
		if slices.Contains(p.homeLinkTargets, path) || !pathExists(path) {
			continue
		}
		target, links := pathutil.TraceSymlinks(path)
		// Skip paths in the workspace: the project can link them to any target.
		if p.isInWorkspace(target, links) {
			continue
		}
		p.links = append(p.links, links...)
		// A toolchain path can contain the home directory, for example when HOME is in PATH.
		if !pathutil.IsWithin(home, target) && !slices.Contains(system, target) && !pathutil.IsWithinAny(target, p.private) {
			p.readable = append(p.readable, target)
			p.homeLinkTargets = append(p.homeLinkTargets, path)
		}
	}
}

// resolveDenied resolves the paths that list returns. It omits a path that contains a workspace
// root, which would make every command fail; only the permission check enforces such a rule.
func (p *resolvedPaths) resolveDenied(list func() []string) (paths []string) {
	if list == nil {
		return nil
	}
	for _, path := range list() {
		path, _ := pathutil.TraceSymlinks(path)
		if pathExists(path) && !slices.ContainsFunc(p.roots, func(root string) bool { return pathutil.IsWithin(root, path) }) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (p *resolvedPaths) resolveAllowed(paths []string, dir string) (resolved []string) {
	for _, path := range paths {
		path = pathutil.Base{Dir: dir, Home: p.user.home}.Expand(path)
		if pathExists(path) {
			resolved = append(resolved, p.resolveLinks(path))
			p.homeLinkTargets = append(p.homeLinkTargets, path)
		}
	}
	return resolved
}

func (p *resolvedPaths) resolveLinks(path string) string {
	resolvedPath, links := pathutil.TraceSymlinks(path)
	p.links = append(p.links, links...)
	return resolvedPath
}

func (p *resolvedPaths) traversesWorkspace(path string) bool {
	return p.isInWorkspace(pathutil.TraceSymlinks(path))
}

func (p *resolvedPaths) isInWorkspace(resolvedPath string, links []pathutil.Symlink) bool {
	return pathutil.IsWithinAny(resolvedPath, p.roots) || slices.ContainsFunc(links, func(link pathutil.Symlink) bool { return pathutil.IsWithinAny(link.Path, p.roots) })
}

// listWorkspaceDirs returns the roots and their external git directories.
func (p *resolvedPaths) listWorkspaceDirs() []string { return slices.Concat(p.roots, p.gitDirs) }

// createCacheDir creates a build cache directory for the repository under errandCache, so that one
// repository cannot poison the cache of another. Worktrees of a repository share the directory.
func (p *resolvedPaths) createCacheDir(errandCache string) {
	dir := p.getStateDir(errandCache)
	isNew := !pathExists(dir)
	if errandCache == "" || os.MkdirAll(filepath.Join(dir, "build"), 0o700) != nil {
		p.cacheDir = filepath.Join(p.tempDir, ".cache")
		p.stateDir = ""
		return
	}
	_ = os.Chtimes(dir, time.Now(), time.Now())
	p.stateDir = p.resolveLinks(dir)
	p.cacheDir = filepath.Join(p.stateDir, "build")
	if isNew {
		go pruneCaches(filepath.Dir(dir))
	}
}

func (p *resolvedPaths) getStateDir(errandCache string) string {
	repository := cmp.Or(git.FindExternalGitDir(p.roots[0]), filepath.Join(p.roots[0], git.DotGit))
	return filepath.Join(errandCache, "sandbox", computeShortHash(repository))
}

// pruneCaches removes the build caches in parentDir that have not been used for 14 days.
func pruneCaches(parentDir string) {
	const maxAge = 14 * 24 * time.Hour
	entries, _ := os.ReadDir(parentDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			dir := filepath.Join(parentDir, entry.Name())
			if root, err := os.OpenRoot(dir); err == nil {
				_ = pathutil.RemoveAll(root, "build")
				_ = root.Close()
				_ = os.Remove(dir) // fails if dir still contains backups
			}
		}
	}
}

func computeShortHash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func findEnclosingDir(path string, dirs []string) string {
	for _, dir := range dirs {
		if pathutil.IsWithin(path, dir) {
			return dir
		}
	}
	return ""
}
