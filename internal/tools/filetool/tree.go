package filetool

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/tools/search"
	"github.com/errand/errand/tool"
)

// stat revalidates t, the root of a search, and returns its file information.
func (t *targetPath) stat(ctx context.Context, call *tool.Call) (fs.FileInfo, error) {
	if err := t.revalidatePath(ctx, call); err != nil {
		return nil, err
	}
	file, info, err := t.open(os.O_RDONLY)
	if err == nil {
		file.Close()
	}
	return info, err
}

// newSearchTree returns the entries under root that satisfy shouldInclude, and for which isHidden is
// false on both the resolved and the unresolved path. Either function may be nil.
func (f *Files) newSearchTree(root targetPath, isHidden func(string) bool, shouldInclude func(search.Entry) bool) search.Tree {
	tree := search.Tree{Root: root.resolvedPath, User: git.User{Home: f.Home, Getenv: f.Getenv}}
	tree.Skip = func(e search.Entry) bool {
		return shouldInclude != nil && !shouldInclude(e) ||
			isHidden != nil && (isHidden(e.Path) || root.path != root.resolvedPath && isHidden(filepath.Join(root.path, e.Rel)))
	}
	return tree
}

func (f *Files) getWorkingDir() (dir targetPath) {
	_, _ = f.declareAccess(&dir, tool.Read, ".") // fails only for an empty path
	return dir
}

// FormatListing returns a summary of the working directory's contents in at most 600 bytes.
func (f *Files) FormatListing(isHidden func(path string) bool) string {
	return f.newSearchTree(f.getWorkingDir(), isHidden, nil).FormatListing(600)
}

// ListFiles yields the relative paths of the regular files in the working
// directory that are neither ignored by git nor hidden.
func (f *Files) ListFiles(ctx context.Context, isHidden func(path string) bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for entry := range f.newSearchTree(f.getWorkingDir(), isHidden, nil).Files(ctx) {
			if entry.Type.IsRegular() && !yield(entry.Rel) {
				return
			}
		}
	}
}

// skippedPaths counts the paths that a search could not read, and keeps the first error.
type skippedPaths struct {
	firstError error
	count      int
}

func (s *skippedPaths) addError(name string, err error) {
	s.count++
	if s.count == 1 {
		s.firstError = (&targetPath{name: name}).wrapError(err)
	}
}

func (s *skippedPaths) formatText() string {
	if s.count == 0 {
		return ""
	}
	return textfile.ReplaceInvalid(fmt.Sprintf("\n[could not search %s; first error: %v]", formatCount(s.count, "path"), s.firstError))
}
