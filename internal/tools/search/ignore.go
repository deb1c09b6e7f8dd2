package search

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/git"
)

const maxIgnoreFileSize = 1 << 20

// ignoreRules is the set of ignore patterns that apply in one directory.
type ignoreRules struct {
	tree    Tree
	baseDir string         // base directory of the patterns: the work tree root, if any
	layers  []patternLayer // in order of increasing precedence
	matcher *gitignore.Matcher
}

type patternLayer struct {
	patterns []byte
	dir      string
}

// loadAncestorRules loads the rules of each directory from the work tree root to the parent of t.Root.
func (t Tree) loadAncestorRules() *ignoreRules {
	r := &ignoreRules{tree: t, baseDir: t.Root}
	var parents []string
	repoRoot, _ := git.FindRoot(t.Root)
	for dir := t.Root; len(dir) > len(repoRoot); dir = filepath.Dir(dir) {
		parents = append(parents, filepath.Dir(dir))
	}
	for i, dir := range slices.Backward(parents) {
		r = r.enterDir(dir, i == len(parents)-1, true)
	}
	return r
}

// enterDir returns the rules that apply inside dir. A nested repository inherits no rules.
func (r *ignoreRules) enterDir(dir string, isRepo, hasIgnoreFile bool) *ignoreRules {
	if !isRepo && !hasIgnoreFile {
		return r
	}
	childRules := &ignoreRules{tree: r.tree, baseDir: r.baseDir, layers: slices.Clip(r.layers)}
	if isRepo {
		childRules.baseDir = dir
		childRules.layers = []patternLayer{{patterns: git.Repo{Root: dir}.ReadExcludes(r.tree.User)}}
	}
	var opener nofollow.Opener
	defer opener.Close()
	if file, err := opener.Open(filepath.Join(dir, git.IgnoreFile)); err == nil {
		patterns, _ := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxIgnoreFileSize))
		file.Close()
		childRules.layers = append(childRules.layers, patternLayer{patterns, childRules.toRelativePath(dir)})
	}
	childRules.matcher = gitignore.New("")
	for _, layer := range childRules.layers {
		childRules.matcher.AddPatterns(layer.patterns, layer.dir)
	}
	// The caller named the root explicitly, so neither it nor its ancestors are ignored.
	for dir := r.tree.Root; len(dir) > len(childRules.baseDir); dir = filepath.Dir(dir) {
		childRules.matcher.AddPatterns([]byte("!/"+escapeGlob(childRules.toRelativePath(dir))+"/"), "")
	}
	return childRules
}

func escapeGlob(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(name)
}

func (r *ignoreRules) toRelativePath(path string) string {
	return strings.TrimPrefix(filepath.ToSlash(path[len(r.baseDir):]), "/")
}

func (r *ignoreRules) isIgnored(path string, isDir bool) bool {
	return r.matcher != nil && r.matcher.MatchPath(r.toRelativePath(path), isDir)
}
