package permission

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/tools"
)

// IsHidden reports whether path must be excluded from listings and searches.
// It does not follow symlinks, so it is fast enough to call for every file.
func (g *Gate) IsHidden(path string) bool {
	p := g.currentPolicy.Load()
	matchesRule := func(m *ruleMatcher) bool { return m.toolFamily == tools.Read && m.matchesPath(path) }
	switch {
	case findMatcher(p.denyRules, matchesRule) != nil, !g.config.Auto && findMatcher(p.askRules, matchesRule) != nil:
		return true
	case g.parent != nil:
		return g.parent.IsHidden(path)
	case p.mode == Unsupervised:
		return false
	}
	requiredText := g.paths.findCredentialName(path, false)
	if requiredText == "" && isEnvFile(path) {
		requiredText = ".env"
	}
	return requiredText != "" && findMatcher(p.allowRules, func(m *ruleMatcher) bool { return matchesRule(m) && m.patternContains(requiredText) }) == nil
}

func (m *ruleMatcher) patternContains(requiredText string) bool {
	return strings.Contains(strings.ToLower(m.Pattern), requiredText)
}

// ListReadDeniedFiles returns the existing paths that match Read deny rules, which the
// sandbox must make inaccessible. It walks the file system only if such rules exist.
func (g *Gate) ListReadDeniedFiles() []string { return g.listDeniedPaths(tools.Read) }

// ListWriteDeniedFiles returns the existing paths that match Edit deny rules, which the sandbox must
// make read-only. It excludes build output and .git, which build tools and git must still write.
func (g *Gate) ListWriteDeniedFiles() []string {
	return slices.DeleteFunc(g.listDeniedPaths(tools.Edit), func(path string) bool {
		name := g.paths.trimRoot(path)
		return isInBuildDir(name) || slices.Contains(strings.Split(name, "/"), ".git")
	})
}

func (g *Gate) listDeniedPaths(toolFamily string) (paths []string) {
	if g.parent != nil {
		paths = g.parent.listDeniedPaths(toolFamily)
	}
	rules := ruleMatcher{verdict: Deny} // merge the globs, so that no directory is walked twice
	for _, m := range g.currentPolicy.Load().denyRules {
		if m.toolFamily == toolFamily {
			rules.globs = append(rules.globs, m.globs...)
		}
	}
	g.walkMatchingFiles(&rules, "", func(path string) bool {
		if target := pathutil.Resolve(path); pathutil.Exists(target) {
			paths = append(paths, target)
		}
		return false
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

// WritablePaths returns the paths that Edit allow rules make writable in an otherwise
// read-only sandbox. The sandbox does not support globs, so a pattern such as
// docs/*.md expands to the files that currently match it.
func (g *Gate) WritablePaths() []string {
	var paths []string
	for _, m := range g.effectivePolicy().allowRules {
		if m.Tool != tools.Edit {
			continue
		}
		if m.Pattern == "" {
			paths = append(paths, g.config.Roots...)
		}
		for _, glob := range m.globs {
			if glob.pattern == "" && pathutil.Resolve(glob.baseDir) == glob.baseDir {
				paths = append(paths, glob.baseDir)
			}
		}
		g.walkMatchingFiles(&m, "", func(path string) bool {
			if pathutil.Resolve(path) == path {
				paths = append(paths, path)
			}
			return false
		})
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// walkMatchingFiles calls visitFile for each existing path under treeRoot that m matches, until visitFile
// returns true, and reports whether it did. An empty treeRoot means no restriction.
// It does not descend into matching directories.
func (s *sharedState) walkMatchingFiles(m *ruleMatcher, treeRoot string, visitFile func(path string) bool) bool {
	done := false
	depths := map[string]int{}
	for _, g := range m.globs {
		if g.pattern == "" {
			done = done || (treeRoot == "" || pathutil.IsWithin(g.baseDir, treeRoot)) && pathutil.Exists(g.baseDir) && visitFile(g.baseDir)
			continue
		}
		depth := strings.Count(g.pattern, "/") + 1
		if strings.Contains(g.pattern, "**") {
			depth = unlimitedDepth
		}
		for _, dir := range s.selectSearchDirs(g.baseDir, treeRoot, depth == unlimitedDepth) {
			depths[dir] = max(depths[dir], depth)
		}
	}
	for dir, depth := range depths {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if done {
				return fs.SkipAll
			}
			if err != nil || path == dir {
				return nil // commands cannot list an unreadable directory either
			}
			isMatch := m.matchesPath(path)
			done = isMatch && visitFile(path)
			if entry.IsDir() && (isMatch || entry.Name() == ".git" || depths[path] == unlimitedDepth || strings.Count(path[len(dir):], string(filepath.Separator)) > depth) {
				return fs.SkipDir
			}
			return nil
		})
	}
	return done
}

const unlimitedDepth = 1 << 20

// selectSearchDirs returns the directories to walk for a glob rooted at baseDir. A recursive
// glob rooted at HOME or an ancestor of it is searched only in the workspace.
func (s *sharedState) selectSearchDirs(baseDir, treeRoot string, isRecursive bool) []string {
	switch {
	case treeRoot != "" && pathutil.IsWithin(treeRoot, baseDir):
		return []string{treeRoot}
	case treeRoot != "" && !pathutil.IsWithin(baseDir, treeRoot):
		return nil
	case isRecursive && (pathutil.IsWithin(s.config.Home, baseDir) || baseDir == filepath.Dir(baseDir)):
		return slices.DeleteFunc(withResolvedSymlinks(s.config.Roots...), func(root string) bool { return !pathutil.IsWithin(root, baseDir) })
	}
	return []string{baseDir}
}
