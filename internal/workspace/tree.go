package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/workspace/snapshot"
	"github.com/errand/errand/internal/workspace/worktree"
)

// Tree is the directory tree that an agent modifies: [InPlace], a [Copy] or a [BranchCopy].
type Tree interface {
	// IsCopy reports whether the tree is a worktree instead of the user's own directory.
	IsCopy() bool
	// Retain keeps uncommitted work on disk after the agent is closed, and returns its
	// directory. It returns "" if the tree does not support that.
	Retain() string
	// Commit saves the work on the tree's branch, if it has one. It returns the branch
	// and the files that the commit omits.
	Commit(ctx context.Context, request CommitRequest) (branch string, omittedPaths []string, err error)
}

// CommitRequest describes the work that [Tree.Commit] saves.
type CommitRequest struct {
	Changes snapshot.Changes
	// IsHidden reports whether the file with a root-relative name must be omitted.
	IsHidden func(name string) bool
	// DescribeTask returns the masked text for the commit subject.
	DescribeTask func() string
	SessionID    string
}

// InPlace is the user's own directory tree.
type InPlace struct{}

// IsCopy implements [Tree].
func (InPlace) IsCopy() bool { return false }

// Retain implements [Tree].
func (InPlace) Retain() string { return "" }

// Commit implements [Tree].
func (InPlace) Commit(context.Context, CommitRequest) (string, []string, error) { return "", nil, nil }

// CopyConfig configures [CreateCopy].
type CopyConfig struct {
	// Root is the work tree to copy, and Dir the working directory in it.
	Root, Dir string
	// Branch is checked out in the copy. It starts at ForkOf if only that exists.
	Branch, ForkOf string
	// CacheDir is the parent of the copy. If it is unusable, the scratch directory is.
	CacheDir string
	Storage  *Storage
	// IsHidden and Skip select the untracked files that are not copied.
	IsHidden func(path string) bool
	Skip     []string
	Warn     func(string)
}

// Copy is a worktree whose changes are not committed.
type Copy struct {
	worktree *worktree.Tree
	config   CopyConfig
	// hasUnsavedWork is set while the worktree may contain the only copy of some work.
	hasUnsavedWork bool
}

// CreateCopy creates a worktree of c.Root. The caller must call Close before closing c.Storage.
func CreateCopy(ctx context.Context, c CopyConfig) (*Copy, error) {
	source := git.Repo{Root: c.Root}
	if source.Branch() == c.Branch {
		return nil, agent.Fail(agent.BadUsage, "the session's branch %s is checked out here; resume without --worktree", c.Branch)
	}
	source.Launcher = c.Storage.GitHost()
	treesDir := worktree.GetTreesDir(c.CacheDir)
	if c.CacheDir == "" || os.MkdirAll(treesDir, 0o700) != nil {
		treesDir = c.Storage.ScratchDir()
	}
	createdTree, err := worktree.Create(ctx, worktree.Config{
		Source: source, Dir: c.Dir, TreesDir: treesDir, Skip: c.Skip, Branch: c.Branch, ForkOf: c.ForkOf,
		Hidden: func(path string) bool { return c.IsHidden(path) || secret.IsDotEnv(filepath.Base(path)) },
	})
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, agent.Fail(agent.BadUsage, "a worktree requires git, which is not on PATH")
	case errors.Is(err, worktree.ErrIgnoredDir):
		return nil, agent.Fail(agent.BadUsage, "git ignores %s, so changes made there in a worktree would be lost; start in another directory, or run git init in that one", c.Dir)
	case err != nil:
		return nil, agent.Fail(agent.DuringExecution, "cannot create a worktree: %v", err)
	}
	if createdTree.StaleRoot != "" {
		c.Warn("an earlier run of this session left changes in " + createdTree.StaleRoot + " that may not be on the branch; this run continues without it")
	}
	return &Copy{worktree: createdTree, config: c}, nil
}

// Root returns the root directory of the worktree.
func (c *Copy) Root() string { return c.worktree.Root }

// AlternateObjectDirs returns the object directories that git in the worktree must be able to read.
func (c *Copy) AlternateObjectDirs() []string { return c.worktree.AlternateObjectDirs }

// IsCopy implements [Tree].
func (*Copy) IsCopy() bool { return true }

// Retain implements [Tree].
func (*Copy) Retain() string { return "" }

// Commit implements [Tree].
func (*Copy) Commit(context.Context, CommitRequest) (string, []string, error) { return "", nil, nil }

// Close removes the worktree unless it has unsaved work. A failed removal is only a warning.
func (c *Copy) Close() error {
	if c.hasUnsavedWork {
		c.config.Storage.keepScratch = true
		c.worktree.Keep()
	} else if err := c.worktree.Remove(); err != nil {
		c.config.Warn("cannot remove the worktree: " + err.Error())
	}
	return nil
}

// BranchCopy is a worktree whose changes are committed to its branch after each prompt.
type BranchCopy struct{ *Copy }

// Retain implements [Tree].
func (b BranchCopy) Retain() string {
	b.hasUnsavedWork = true
	return b.Root()
}

// Commit implements [Tree]. The worktree is retained if the commit fails or omits a file.
func (b BranchCopy) Commit(ctx context.Context, request CommitRequest) (branch string, omittedPaths []string, err error) {
	const maxSubjectLength = 72
	root := b.Retain()
	shareableChanges, omittedPaths := request.Changes.PartitionShareable(request.IsHidden)
	omittedPaths = append(omittedPaths, request.Changes.Ignored().Names()...)
	subject := sanitize.Line(cmp.Or(request.DescribeTask(), "Changes made by errand"), maxSubjectLength)
	uncommitted, err := b.worktree.Commit(ctx, shareableChanges.Names(), omittedPaths, subject+"\n\nErrand-Session: "+request.SessionID)
	if err != nil {
		return "", nil, agent.Fail(agent.DuringExecution, "cannot commit to %s, so the worktree is retained in %s for a week: %v", b.config.Branch, root, err)
	}
	omittedPaths = append(omittedPaths, uncommitted...)
	b.hasUnsavedWork = len(omittedPaths) > 0
	if b.hasUnsavedWork {
		b.config.Warn(fmt.Sprintf("the branch omits ignored, secret, filtered and very large files, nested repositories and other branches, so these are retained in %s for a week: %s", root, snapshot.FormatNames(omittedPaths)))
	}
	if !b.worktree.HasBranch() {
		return "", omittedPaths, nil
	}
	b.config.Warn("the changes are on the branch " + b.config.Branch)
	return b.config.Branch, omittedPaths, nil
}
