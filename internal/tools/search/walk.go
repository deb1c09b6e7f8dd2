// Package search walks and searches a directory tree, applying git's ignore rules without running git.
package search

import (
	"context"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/git"
)

// Tree is a directory tree without the entries that git ignores. Root itself is always included,
// even if it is ignored.
type Tree struct {
	// Root must be absolute and contain no symlinks.
	Root string
	// User locates the global git configuration and excludes file.
	User git.User
	// Skip, if set, excludes an entry and its descendants. It is never called concurrently.
	Skip func(Entry) bool
}

// Entry is a file or directory in a Tree.
type Entry struct {
	// Path is absolute. Rel is relative to the root, with forward slashes.
	Path, Rel string
	Type      fs.FileMode
	// Err is set on a directory that could not be read.
	Err error
}

// Name returns the entry's base name.
func (e Entry) Name() string { return e.Rel[strings.LastIndexByte(e.Rel, '/')+1:] }

// Files yields every non-directory entry in path order. Symlinks are yielded but not followed. A
// directory is yielded only if its Err is set.
func (t Tree) Files(ctx context.Context) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		root := Entry{Path: t.Root, Type: fs.ModeDir}
		t.walkDir(ctx, root, t.newLazyReader(t.Root), t.loadAncestorRules(), yield)
	}
}

type lazyDirReader func() ([]Entry, error)

func (t Tree) newLazyReader(path string) lazyDirReader {
	return sync.OnceValues(func() ([]Entry, error) { return t.readDir(path, -1) })
}

func (t Tree) walkDir(ctx context.Context, dir Entry, readEntries lazyDirReader, parentRules *ignoreRules, yield func(Entry) bool) bool {
	entries, err := readEntries()
	if err != nil {
		dir.Err = err
		return yield(dir)
	}
	childRules := parentRules.enterDir(dir.Path, containsName(entries, git.DotGit), containsName(entries, git.IgnoreFile))
	entries = t.filterEntries(entries, childRules)
	var subdirs []lazyDirReader
	for _, entry := range entries {
		if entry.Type.IsDir() {
			subdirs = append(subdirs, t.newLazyReader(entry.Path))
		}
	}
	if len(subdirs) > 1 {
		go readAhead(ctx, subdirs[1:])
	}
	for _, entry := range entries {
		if !entry.Type.IsDir() {
			if !yield(entry) {
				return false
			}
			continue
		}
		if ctx.Err() != nil || !t.walkDir(ctx, entry, subdirs[0], childRules, yield) {
			return false
		}
		subdirs = subdirs[1:]
	}
	return true
}

func readAhead(ctx context.Context, dirs []lazyDirReader) {
	for _, readEntries := range dirs {
		if ctx.Err() != nil {
			return
		}
		_, _ = readEntries() // the result is cached for walkDir
	}
}

// filterEntries removes the entries that are ignored or skipped.
func (t Tree) filterEntries(entries []Entry, rules *ignoreRules) []Entry {
	return slices.DeleteFunc(entries, func(e Entry) bool {
		switch e.Name() {
		case git.DotGit, ".hg", ".svn", ".jj":
			return true
		}
		return rules.isIgnored(e.Path, e.Type.IsDir()) || t.Skip != nil && t.Skip(e)
	})
}

// readDir returns at most limit entries of dir, sorted by name. A negative limit means no limit.
func (t Tree) readDir(dir string, limit int) ([]Entry, error) {
	rootLength := len(strings.TrimSuffix(t.Root, string(filepath.Separator))) + 1
	entries := make([]Entry, 0, 128) // on the stack
	err := nofollow.ListDir(dir, func(path string, fileType fs.FileMode) bool {
		entries = append(entries, Entry{Path: path, Rel: filepath.ToSlash(path[rootLength:]), Type: fileType})
		return len(entries) != limit
	})
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Rel, b.Rel) })
	return append([]Entry(nil), entries...), err
}

func containsName(entries []Entry, name string) bool {
	_, found := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Name(), name) })
	return found
}
