package worktree

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// inheritedConfigKeys lists the settings that are copied from the source repository. None of them
// can start a program.
const inheritedConfigKeys = `core.autocrlf core.eol core.filemode core.symlinks core.ignorecase core.precomposeunicode core.excludesfile
	core.sharedrepository user.name user.email ` + git.FormatKey

// sourceRepo is the state of a repository to copy.
type sourceRepo struct {
	git.Repo
	head, refs     string
	settings       git.Config
	index          git.Index
	names, ignored []string
}

func inspectRepo(ctx context.Context, repo git.Repo) (sourceRepo, error) {
	source := sourceRepo{Repo: repo}
	var group errgroup.Group
	group.Go(func() (err error) {
		source.refs, err = repo.Output(ctx, "for-each-ref", git.RefListFormat, "refs/heads", "refs/tags", "refs/remotes")
		return err
	})
	group.Go(func() (err error) {
		source.names, source.ignored, err = repo.ListFilesAndIgnored(ctx)
		return err
	})
	source.settings = repo.ListConfig(ctx).Filter(func(setting git.Setting) bool { return setting.MatchesKey(inheritedConfigKeys) })
	_, source.head = repo.Head(ctx)
	source.index = git.ReadIndex(repo.IndexPath(), repo.Format(ctx, source.head))
	err := group.Wait()
	return source, err
}

func (source sourceRepo) findBranchTip(branch string) string {
	for line := range strings.Lines(source.refs) {
		if commit, ok := strings.CutSuffix(strings.TrimSpace(line), " "+git.BranchRefPrefix+branch); ok {
			return commit
		}
	}
	return ""
}

func (t *Tree) createControlRepo(source sourceRepo) error {
	t.control = git.Repo{Root: t.Root, Dir: getControlRepo(t.slot).Dir, Launcher: source.Launcher}.
		WithEnv("GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", "GIT_OBJECT_DIRECTORY="+t.getRunRepo().ObjectsDir())
		// A commit requires an author, which CI machines often do not configure.
	config := slices.Clone(source.settings)
	for _, fallback := range []git.Setting{{Key: "user.name", Value: "errand"}, {Key: "user.email", Value: "errand@localhost"}} {
		if value, _ := config.Lookup(fallback.Key); value == "" {
			config = append(config, fallback)
		}
	}
	return source.CloneGitDir(t.control.Dir, git.CloneSpec{Branch: t.config.Branch, Config: config, Index: source.index})
}

// copyRepo copies the files of source to root, and creates a git directory there with HEAD at
// commit. pristine reports whether the copied files match the index exactly.
func (t *Tree) copyRepo(ctx context.Context, source sourceRepo, root, commit string) (isPristine bool, err error) {
	if slices.ContainsFunc(source.ignored, func(name string) bool { return pathutil.IsWithin(t.config.Dir, source.Path(name)) }) {
		return false, ErrIgnoredDir
	}
	c := fileCopier{config: t.config, sourceRoot: t.config.Source.Root, targetRoot: t.Root, index: source.index}
	for i, entryIndex := range source.index.FindEntries(source.names) {
		if path := source.Path(source.names[i]); entryIndex < 0 {
			c.addUntracked(path)
		} else {
			c.jobs = append(c.jobs, copyJob{source: path, entry: &source.index.Entries[entryIndex]})
		}
	}
	listed := len(c.jobs)
	c.addIgnored(ctx, source.Repo, source.ignored)
	if err := cmp.Or(ctx.Err(), c.runJobs(ctx)); err != nil {
		return false, err
	}

	source.index.UpdateChecksum()
	t.AlternateObjectDirs = append(t.AlternateObjectDirs, source.ListObjectDirs()...)
	spec := git.CloneSpec{Commit: commit, Refs: source.refs, ShareObjects: true, Config: source.settings, Index: source.index}
	if root == t.Root || commit == "" {
		spec.Branch = t.config.Branch
	}
	if err := source.CloneGitDir(filepath.Join(root, git.DotGit), spec); err != nil {
		return false, err
	}
	isPristine = true
	for _, j := range c.jobs[:listed] {
		isPristine = isPristine && j.indexRefreshed
		if !j.isDir {
			continue
		}
		if !git.HasDotGit(j.source) {
			continue
		}
		inner, err := inspectRepo(ctx, git.Repo{Root: j.source, Launcher: source.Launcher})
		if target, _ := c.mapPath(j.source); err == nil {
			_, err = t.copyRepo(ctx, inner, target, inner.head)
		}
		if err != nil {
			return false, err
		}
	}
	return isPristine, nil
}
