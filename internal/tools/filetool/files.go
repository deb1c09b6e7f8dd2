// Package filetool implements the built-in tools that read, search and modify files. The tools
// declare the paths that a call accesses; the permission gate authorizes them.
package filetool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/tool"
)

// maxOutput is the maximum size in bytes of a result, about 12,000 tokens.
const maxOutput = 48 << 10

// Files creates the file tools of one run. It must not be copied after first use.
type Files struct {
	// Dir is the absolute working directory. Home replaces a leading "~" in a path.
	Dir, Home string
	// Getenv, if set, is used to locate the user's git configuration.
	Getenv func(string) string
	// ValidateChange, if set, validates each change before any write. It receives the decoded old and new
	// content; before is nil for a new file.
	ValidateChange func(before, after []byte) error

	tracker readTracker
}

// targetPath is a path argument of a tool call.
type targetPath struct {
	kind tool.Kind
	name string // for results: relative if inside the working directory
	path string // absolute
	// resolvedPath contains no symlinks. Only this path is opened, and only through package nofollow, so
	// the file that is accessed is the one that was authorized.
	resolvedPath string
	// noFollowLast means that the operation applies to a symlink at path, not to its target.
	noFollowLast bool
}

// declareAccess initializes t from rawPath and returns the accesses that must be authorized.
func (f *Files) declareAccess(t *targetPath, kind tool.Kind, rawPath string) ([]tool.Access, error) {
	if rawPath == "" {
		return nil, errors.New("the path must not be empty")
	}
	rawPath = pathutil.Base{Dir: f.Dir, Home: f.Home}.Expand(rawPath)
	t.kind = kind
	t.path = filepath.Clean(rawPath)
	t.name = f.toDisplayPath(t.path)
	// Errors are deferred to execution: before authorization they would disclose information about the path.
	t.resolvedPath, _ = t.resolveSymlinks()
	accesses := []tool.Access{{Kind: kind, Target: t.path}}
	if t.resolvedPath != t.path && t.resolvedPath != "" {
		accesses = append(accesses, tool.Access{Kind: kind, Target: t.resolvedPath})
	}
	return accesses, nil
}

func (t *targetPath) resolveSymlinks() (string, error) {
	path := t.path
	baseName := ""
	if t.noFollowLast {
		baseName = filepath.Base(path)
		path = filepath.Dir(path)
	}
	path, err := pathutil.ResolveChecked(path)
	if err != nil {
		return "", err
	}
	return filepath.Join(path, baseName), nil
}

// revalidatePath resolves t again, and requests authorization if the resolved path changed.
func (t *targetPath) revalidatePath(ctx context.Context, call *tool.Call) error {
	resolvedPath, err := t.resolveSymlinks()
	if err != nil {
		return t.wrapError(err)
	}
	if resolvedPath != t.resolvedPath {
		if _, err := call.Permit(ctx, tool.Access{Kind: t.kind, Target: resolvedPath}); err != nil {
			return err
		}
		t.resolvedPath = resolvedPath
	}
	return nil
}

// open opens a regular file or a directory, and rejects file types that could block.
func (t *targetPath) open(flag int) (*os.File, fs.FileInfo, error) {
	// Check the type first, because opening some devices has side effects.
	if info, err := os.Lstat(t.resolvedPath); err == nil && isSpecialFile(info) {
		return nil, nil, t.wrapError(errSpecialFile)
	}
	file, err := nofollow.Open(t.resolvedPath, flag, 0)
	if err != nil {
		return nil, nil, t.wrapError(err)
	}
	info, err := file.Stat()
	if err == nil && isSpecialFile(info) {
		err = errSpecialFile
	}
	if err != nil {
		file.Close()
		return nil, nil, t.wrapError(err)
	}
	return file, info, nil
}

var errSpecialFile = errors.New("not a regular file: pipe, socket or device")

func isSpecialFile(info fs.FileInfo) bool {
	return info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket|fs.ModeDevice) != 0
}

// wrapError prefixes err with t.name instead of the resolved path.
func (t *targetPath) wrapError(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s: a path component is a file, not a directory", t.name)
	}
	return fmt.Errorf("%s: %w", t.name, err)
}

func (f *Files) toDisplayPath(path string) string {
	if rel, isInside := pathutil.RelativeTo(f.Dir, path); isInside {
		path = rel
	}
	return filepath.ToSlash(path)
}

func formatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
