package project

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/base/pathutil"
)

// pathRule is a file in rules/ whose front matter lists the paths that it applies to.
type pathRule struct {
	file, text string
	// globs are relative to baseDir.
	baseDir string
	globs   []string
}

// loadRules appends the rules without paths to text, and the others to p.rules.
func (p *Project) loadRules(source sourceDir, text *instructionBuilder) {
	for _, file := range p.findMarkdownFiles(source, "rules") {
		d, ok := p.readDocument(file.path, source)
		if !ok || slices.Contains(text.files, d.file) {
			continue
		}
		r := pathRule{file: d.file, text: d.body, baseDir: p.opts.Root}
		if source.inProject {
			r.baseDir = filepath.Dir(source.dir)
		}
		for _, item := range d.getStrings("paths") {
			// Enclosing braces turn a comma-separated list into alternatives, even if it contains braces.
			r.globs = append(r.globs, "{"+strings.ReplaceAll(strings.Trim(strings.TrimPrefix(item, "./"), "/"), ", ", ",")+"}")
		}
		switch {
		case d.err != nil:
			p.warn("skipped the rule %v", d.err)
		case r.text == "":
		case r.globs == nil:
			text.appendSection(r.file, r.text)
		default:
			p.rules = append(p.rules, r)
		}
	}
}

// matchesPath reports whether a glob matches path. As in .gitignore, a glob matches at
// any depth and may name a directory.
func (r pathRule) matchesPath(path string) bool {
	relativePath, isWithin := pathutil.RelativeTo(r.baseDir, path)
	return isWithin && slices.ContainsFunc(r.globs, func(glob string) bool {
		isMatch, _ := doublestar.Match("**/"+glob+"{,/**}", filepath.ToSlash(relativePath))
		return isMatch
	})
}
