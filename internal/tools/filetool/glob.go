package filetool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/tools/search"
	"github.com/errand/errand/tool"
)

//go:embed glob.md
var globDescription string

const (
	defaultResultLimit = 250
	ignoredHint        = " Gitignored files are skipped unless path names them or a parent."
)

type globArgs struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path"`
	Offset  int    `json:"offset"`
	root    targetPath
	glob    string // relative to root
}

// Glob returns the Glob tool.
func (f *Files) Glob() tool.Tool {
	return tool.New(tool.Def[*globArgs]{
		Name:        tools.Glob,
		Description: globDescription,
		Schema: `{"type":"object","properties":{"pattern":{"type":"string"},"path":{"type":"string"},` +
			`"offset":{"type":"integer"}},"required":["pattern"]}`,
		Concurrent: true,
		NamesOnly:  func(*globArgs) bool { return true },
		Needs: func(in *globArgs) ([]tool.Access, error) {
			pattern := filepath.ToSlash(in.Pattern)
			if err := checkGlob(pattern); err != nil {
				return nil, err
			}
			// The pattern's literal prefix is a path that can be outside in.Path, so it is what gets authorized.
			var root string
			root, in.glob = doublestar.SplitPattern(pattern)
			if !strings.Contains(pattern, "/") {
				in.glob = "**/" + pattern
			}
			if !pathutil.HasHomePrefix(root) {
				root = pathutil.JoinIfRelative(in.Path, root)
			}
			in.glob = cmp.Or(in.glob, "**")
			return f.declareAccess(&in.root, tool.Read, root)
		},
		Run: f.runGlob,
	})
}

func (f *Files) runGlob(ctx context.Context, call *tool.Call, in *globArgs) (tool.Result, error) {
	info, err := in.root.stat(ctx, call)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return tool.Result{Text: fmt.Sprintf("No files match: directory %s does not exist.", in.root.name)}, nil
	} else if err != nil {
		return tool.Result{}, err
	}
	depth := strings.Count(in.glob, "/")
	tree := f.newSearchTree(in.root, call.Hidden, func(e search.Entry) bool {
		if e.Type.IsDir() {
			return strings.Contains(in.glob, "**") || strings.Count(e.Rel, "/") < depth
		}
		return matchGlob(in.glob, e.Rel)
	})
	page := resultPage{skipCount: max(in.Offset, 0), limit: defaultResultLimit}
	var skippedFiles skippedPaths
	for entry := range tree.Files(ctx) {
		if name := path.Join(in.root.name, entry.Rel); entry.Err != nil {
			skippedFiles.addError(name, entry.Err)
		} else if !page.addResult("", name) {
			break
		}
	}
	return tool.Result{Text: page.formatText("No files match."+ignoredHint) + skippedFiles.formatText()}, ctx.Err()
}
