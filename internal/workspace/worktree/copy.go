package worktree

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/djherbis/times"
	"github.com/git-pkgs/gitignore"

	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/parallel"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/git"
)

// defaultIncludePatterns matches the ignored files that are copied, in addition to those in the
// project's .worktreeinclude. Other ignored files may be secrets or large build output.
const defaultIncludePatterns = `node_modules/
bower_components/
.yarn/
.pnp.*
.venv/
venv/
__pypackages__/
*.egg-info/
vendor/
deps/
Pods/
.dart_tool/
package-lock.json
yarn.lock
pnpm-lock.yaml
Cargo.lock
Gemfile.lock
composer.lock
poetry.lock
uv.lock
go.work
go.work.sum
.errand/
.claude/settings*.json
.claude/skills/
.claude/agents/
.claude/hooks/
.mcp.json
AGENTS.md
CLAUDE.md
`

// fileCopier copies files to the new tree. Symlinks would be cheaper, but a run could write
// through them, and the packages of a monorepo would resolve to the user's tree.
type fileCopier struct {
	config                 Config
	sourceRoot, targetRoot string
	// index receives the stat data of each copy that matches its entry.
	index git.Index
	jobs  []copyJob
}

// copyJob is a file, symlink or directory to copy. A directory is created empty.
type copyJob struct {
	source string
	// entry is set if the file is tracked.
	entry                 *git.Entry
	isDir, indexRefreshed bool
}

// mapPath returns the destination of the source path path, and whether path is inside the source.
func (c *fileCopier) mapPath(path string) (_ string, isInside bool) {
	name, isInside := pathutil.RelativeTo(c.sourceRoot, path)
	return filepath.Join(c.targetRoot, name), isInside
}

func (c *fileCopier) isSkipped(path string) bool {
	// Ignore skipped directories that contain the source, which may itself be a copy.
	return slices.ContainsFunc(c.config.Skip, func(dir string) bool { return len(dir) > len(c.sourceRoot) && pathutil.IsWithin(path, dir) })
}

// hasSymlinkParent reports whether a parent directory of path is a symlink. Git may still track such a path.
func hasSymlinkParent(path string) bool {
	dir := filepath.Dir(path)
	resolvedPath, _ := pathutil.ResolveChecked(dir)
	return resolvedPath != dir
}

func (c *fileCopier) addUntracked(source string) {
	if !c.isSkipped(source) && !c.config.Hidden(source) {
		c.jobs = append(c.jobs, copyJob{source: source})
	}
}

// runJobs distributes the jobs in batches, which reduces contention on directory locks.
func (c *fileCopier) runJobs(ctx context.Context) error {
	return parallel.ForEach(len(c.jobs), 32, func(i int) error {
		j := &c.jobs[i]
		info, err := os.Lstat(j.source)
		if err != nil || ctx.Err() != nil || !info.Mode().IsRegular() && hasSymlinkParent(j.source) { // for a regular file, nofollow.Open detects this
			return ctx.Err()
		}
		target, _ := c.mapPath(j.source)
		j.isDir = info.IsDir()
		if j.isDir {
			return os.MkdirAll(target, 0o777)
		}
		err = c.copyFile(j, target, info)
		if errors.Is(err, fs.ErrNotExist) {
			err = cmp.Or(os.MkdirAll(filepath.Dir(target), 0o777), c.copyFile(j, target, info))
		}
		return err
	})
}

func (c *fileCopier) addIgnored(ctx context.Context, source git.Repo, ignored []string) {
	projectPatterns, _ := textfile.Read(source.Path(".worktreeinclude"))
	includeMatcher := gitignore.New("")
	includeMatcher.AddPatterns(append([]byte(defaultIncludePatterns), projectPatterns...), "")
	for _, name := range ignored {
		ignoredPath := source.Path(name)
		_, err := os.Stat(filepath.Join(ignoredPath, "pyvenv.cfg"))
		info, statErr := os.Stat(ignoredPath)
		includeAll := err == nil || statErr == nil && includeMatcher.MatchPath(name, info.IsDir())
		// Traverse an ignored directory only if a pattern names it.
		if !includeAll && !strings.Contains(defaultIncludePatterns+string(projectPatterns), path.Base(name)+"/") {
			continue
		}
		_ = filepath.WalkDir(ignoredPath, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (includeAll || includeMatcher.MatchPath(name+filepath.ToSlash(path[len(ignoredPath):]), entry.IsDir())) {
				c.addUntracked(path)
			}
			return ctx.Err()
		})
	}
}

func (c *fileCopier) copyFile(j *copyJob, target string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		link, err := os.Readlink(j.source)
		if err != nil {
			return err
		}
		if moved, isInside := c.mapPath(link); isInside {
			link = moved
		}
		return os.Symlink(link, target)
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	in, err := nofollow.Open(j.source, os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, nofollow.ErrSymlink) {
		return nil // deleted or replaced since it was listed
	} else if err != nil {
		return err
	}
	defer in.Close()
	out, err := nofollow.Open(target, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	rewritten := containsAbsolutePaths(j.source, info)
	if rewritten {
		err = c.copyRelocated(out, in)
	} else {
		_, err = io.Copy(out, in) // uses a reflink if the file system supports it
	}
	err = cmp.Or(err, out.Chmod(info.Mode().Perm()), os.Chtimes(target, info.ModTime(), info.ModTime()))
	j.indexRefreshed = err == nil && j.entry != nil && !rewritten && c.refreshIndexEntry(*j.entry, in, out)
	return cmp.Or(err, out.Close())
}

// refreshIndexEntry updates the stat data of entry if the copy has the entry's content. Otherwise
// git and the snapshot would read every file again.
func (c *fileCopier) refreshIndexEntry(entry git.Entry, sourceFile, targetFile *os.File) bool {
	source, sourceErr := sourceFile.Stat()
	copied, err := targetFile.Stat()
	if sourceErr != nil || err != nil {
		return false
	}
	timestamps := times.Get(source)
	size := copied.Size()
	isUnchanged := timestamps.HasChangeTime() && c.index.IsUnchanged(entry, timestamps.ChangeTime().UnixNano(), source.ModTime().UnixNano(), size)
	return (isUnchanged || c.index.Format.ComputeBlobID(io.NewSectionReader(targetFile, 0, size), size) == entry.ID) && c.index.RefreshEntry(entry, copied)
}

// containsAbsolutePaths reports whether path is a file into which package installers write
// absolute paths. Unless those are rewritten, tests in the copy would run the source's interpreter
// and code.
func containsAbsolutePaths(path string, info fs.FileInfo) bool {
	dir, name := filepath.Split(path)
	switch filepath.Base(dir) {
	case "site-packages":
		return strings.HasSuffix(name, ".pth") || strings.HasSuffix(name, ".egg-link") || strings.HasPrefix(name, "__editable__")
	case "bin", "Scripts":
		_, err := os.Stat(filepath.Join(dir, "..", "pyvenv.cfg"))
		return err == nil && info.Size() < 1<<20
	case ".bin":
		return info.Size() < 1<<20
	}
	return false
}

func (c *fileCopier) copyRelocated(out io.Writer, in io.Reader) error {
	data, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	if bytes.IndexByte(data, 0) < 0 {
		data = []byte(pathutil.Relocate(string(data), c.sourceRoot, c.targetRoot))
	}
	_, err = out.Write(data)
	return err
}
