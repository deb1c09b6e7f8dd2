package search

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/git"
)

// FormatListing returns the top levels of the tree, one directory per line, in about size bytes. It
// reads a bounded number of entries regardless of the tree's size.
func (t Tree) FormatListing(size int) string {
	const maxDirs = 10
	const maxNames = 400
	type dir struct {
		Entry
		parentRules *ignoreRules
	}
	var lines []string
	queue := []dir{{Entry{Path: t.Root, Type: fs.ModeDir}, t.loadAncestorRules()}}
	for i, remainingNames := 0, maxNames; i < min(len(queue), maxDirs) && remainingNames > 0 && size > 40; i++ {
		dir := queue[i]
		remainingBytes := size
		names, _ := t.readDir(dir.Path, remainingNames)
		remainingNames -= len(names)
		isTruncated := remainingNames == 0
		childRules := dir.parentRules.enterDir(dir.Path,
			containsName(names, git.DotGit) || isTruncated && git.HasDotGit(dir.Path), containsName(names, git.IgnoreFile) || isTruncated)
		entries := t.filterEntries(names, childRules)
		slices.SortStableFunc(entries, func(a, b Entry) int { return getSortRank(a) - getSortRank(b) })
		var entryLabels []string
		if i > 0 {
			entryLabels = []string{quoteIfNeeded(dir.Rel) + "/:"}
			remainingBytes = min(size, 160) - len(dir.Rel)
		}
		for _, entry := range entries {
			word := quoteIfNeeded(entry.Name())
			if entry.Type.IsDir() {
				word += "/"
			}
			remainingBytes -= len(word) + 1
			if remainingBytes < len(" …\n") {
				isTruncated = true
				break
			}
			entryLabels = append(entryLabels, word)
			if entry.Type.IsDir() && word[0] != '.' {
				dir.Entry = entry
				dir.parentRules = childRules
				queue = append(queue, dir)
			}
		}
		if isTruncated {
			entryLabels = append(entryLabels, "…")
		}
		if line := strings.Join(entryLabels, " "); len(entries) > 0 && len(line) <= size {
			lines = append(lines, line)
			size -= len(line) + 1
		}
	}
	return strings.Join(lines, "\n")
}

// getSortRank orders directories first, then files, then dotfiles.
func getSortRank(e Entry) int {
	switch {
	case e.Name()[0] == '.':
		return 2
	case e.Type.IsDir():
		return 0
	}
	return 1
}

// quoteIfNeeded quotes a name that contains a space or a character that needs escaping, so that
// the listing is unambiguous.
func quoteIfNeeded(name string) string {
	if q := strconv.Quote(name); len(q) != len(name)+2 || strings.Contains(name, " ") {
		return q
	}
	return name
}
