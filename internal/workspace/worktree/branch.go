package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// recordBaseTree sets t.baseTree to a tree object of the files before the run. If resumed is set,
// it first checks out t.startCommit.
func (t *Tree) recordBaseTree(ctx context.Context, isResumed bool) (err error) {
	tree := t.getControlWithRunIndex()
	if isResumed {
		if err := cmp.Or(tree.Run(ctx, nil, nil, "add", "--all"), tree.Run(ctx, nil, nil, "read-tree", "--reset", "-u", t.startCommit)); err != nil {
			return err
		}
	}
	// Refresh the stat data, or every `git status` would read the files with stale entries.
	_ = tree.Run(ctx, nil, nil, "update-index", "-q", "--unmerged", "--ignore-missing", "--ignore-submodules", "--refresh") // fails if a file is modified
	if index := git.ReadIndex(t.getRunRepo().IndexPath(), git.Format{}); index.Data != nil {
		_ = os.Remove(t.control.IndexPath()) // Create fails if the file still exists
		if err := index.Create(t.control.IndexPath()); err != nil {
			return err
		}
	}
	// Exclude files with a filter attribute, which would otherwise be committed unencrypted or without LFS.
	edited, err := t.control.OutputFields(ctx, "ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", ":(attr:!filter)")
	if err != nil {
		return err
	}
	edited = slices.DeleteFunc(edited, func(name string) bool { return strings.HasSuffix(name, "/") || t.isPrivate(name) })
	if err := stageFiles(ctx, t.control, edited); err != nil {
		return err
	}
	t.baseTree, err = writeTree(ctx, t.control)
	return err
}

// isPrivate reports whether name is hidden, or is a symlink that was rewritten to point into the copy.
func (t *Tree) isPrivate(name string) bool {
	target, _ := os.Readlink(t.control.Path(name))
	return pathutil.IsWithin(target, t.Root) || t.config.Hidden(t.config.Source.Path(name))
}

func newNULListReader(names []string) io.Reader {
	return strings.NewReader(strings.Join(names, "\x00") + "\x00")
}

func writeTree(ctx context.Context, repo git.Repo) (string, error) {
	return repo.Output(ctx, "write-tree", "--missing-ok")
}

// stageFiles updates the index of repo with the current content of names.
func stageFiles(ctx context.Context, repo git.Repo, names []string) error {
	// Git rejects a path whose parent directory is now a symlink, so such entries are removed by force.
	var underSymlink, rest []string
	for _, name := range names {
		if hasSymlinkParent(repo.Path(name)) {
			underSymlink = append(underSymlink, name)
		} else {
			rest = append(rest, name)
		}
	}
	return cmp.Or(updateIndex(ctx, repo, underSymlink, "--force-remove"), updateIndex(ctx, repo, rest, "--remove"))
}

func updateIndex(ctx context.Context, repo git.Repo, names []string, removeFlag string) error {
	if len(names) == 0 {
		return nil
	}
	return repo.Run(ctx, newNULListReader(names), nil, "update-index", "--add", "--replace", removeFlag, "-z", "--stdin")
}

// partitionCommittable separates the names that cannot be committed: files with a filter
// attribute, such as LFS, and files in nested repositories.
func (t *Tree) partitionCommittable(ctx context.Context, names []string) (committable, excluded []string, err error) {
	if len(names) == 0 {
		return nil, nil, nil
	}
	var out strings.Builder
	if err := t.control.Run(ctx, newNULListReader(names), &out, "check-attr", "-z", "--stdin", "filter"); err != nil {
		return nil, nil, err
	}
	for fields := strings.Split(out.String(), "\x00"); len(fields) > 3; fields = fields[3:] {
		name := fields[0]
		filter := fields[2]
		if filter != "unspecified" && filter != "unset" || t.isNested(name) {
			excluded = append(excluded, name)
		} else {
			committable = append(committable, name)
		}
	}
	return committable, excluded, nil
}

func (t *Tree) isNested(name string) bool {
	for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
		if git.HasDotGit(filepath.Join(t.Root, dir)) {
			return true
		}
	}
	return false
}

// getRunRepo returns the repository that the run's commands use.
func (t *Tree) getRunRepo() git.Repo { return git.Repo{Root: t.Root, Launcher: t.control.Launcher} }

// getControlWithRunIndex returns t.control, configured to use the run's index.
func (t *Tree) getControlWithRunIndex() git.Repo {
	return t.control.WithEnv("GIT_INDEX_FILE=" + t.getRunRepo().IndexPath())
}

func (t *Tree) hashRunIndex() [sha256.Size]byte {
	return sha256.Sum256(git.ReadIndex(t.getRunRepo().IndexPath(), git.Format{}).Data)
}

// copyStagedEntries copies to the control index the entries that the run staged and that match the
// work tree. This preserves index-only changes, such as `git rm --cached` and submodule updates.
func (t *Tree) copyStagedEntries(ctx context.Context, withheldPaths []string) error {
	unstaged, err := t.getControlWithRunIndex().OutputFields(ctx, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	raw, err := t.getControlWithRunIndex().OutputFields(ctx, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", "--diff-filter=ADMT", t.baseTree, "--")
	if err != nil {
		return err
	}
	const newMode, newID, status = 1, 3, 4
	entries := map[string]string{}
	var present []string
	for ; len(raw) > 1; raw = raw[2:] {
		fields := strings.Fields(raw[0])
		name := raw[1]
		entries[name] = fields[newMode] + " " + fields[newID] + "\t" + name
		if fields[status] != "D" {
			present = append(present, name)
		}
	}
	_, uncommittable, err := t.partitionCommittable(ctx, present)
	private := slices.DeleteFunc(present, func(name string) bool { return !t.isPrivate(name) })
	for _, name := range slices.Concat(unstaged, withheldPaths, uncommittable, private) {
		delete(entries, strings.TrimSuffix(name, "/"))
	}
	if err != nil || len(entries) == 0 {
		return err
	}
	return t.control.Run(ctx, newNULListReader(slices.Sorted(maps.Values(entries))), nil, "update-index", "-z", "--index-info")
}

// findUnmergedRefs returns the branches and the stash that contain commits by the run that are
// unreachable from HEAD.
func (t *Tree) findUnmergedRefs(ctx context.Context) (refs []string) {
	if t.getRunRepo().HasOnlyRefs(t.config.Branch, t.refs) {
		return nil // for-each-ref would load every branch's commit, and a batch creates thousands
	}
	// The command fails only if HEAD is unborn.
	unmergedRefs, _ := t.getRunRepo().Output(ctx, "for-each-ref", git.RefListFormat, "--no-merged=HEAD", "refs/heads", "refs/stash")
	initialCommits := map[string]bool{t.startCommit: true}
	for line := range strings.Lines(t.refs) {
		commit, _, _ := strings.Cut(line, " ")
		initialCommits[commit] = true
	}
	for line := range strings.Lines(unmergedRefs) {
		if commit, ref, _ := strings.Cut(strings.TrimSpace(line), " "); !initialCommits[commit] {
			refs = append(refs, ref)
		}
	}
	return refs
}

// HasBranch reports whether Config.Branch exists in the source repository.
func (t *Tree) HasBranch() bool { return t.branchTip != "" }

// Commit commits the files in names, and the run's staged changes except withheld, to the branch
// in the source repository, on top of any commits by the run. If the run made none, the user's
// uncommitted changes get a separate commit first. It returns the files and refs that the branch
// omits.
func (t *Tree) Commit(ctx context.Context, names, withheldPaths []string, message string) (omittedPaths []string, err error) {
	names, omittedPaths, err = t.partitionCommittable(ctx, names)
	if err != nil {
		return nil, err
	}
	return append(omittedPaths, t.findUnmergedRefs(ctx)...), t.commitToBranch(ctx, names, withheldPaths, message)
}

func (t *Tree) commitToBranch(ctx context.Context, names, withheldPaths []string, message string) (err error) {
	_, head := t.getRunRepo().Head(ctx)
	headUnchanged := head == t.startCommit && cmp.Or(t.branchTip, t.startCommit) == t.startCommit
	staged := t.hashRunIndex() != t.indexChecksum
	if headUnchanged && len(names) == 0 && !staged {
		return nil
	}
	// If the copy's object database has nothing that the branch needs, write new objects directly to the source.
	repo := t.control
	direct := t.baseTree == "" && head == t.startCommit && !staged
	if direct {
		repo = repo.WithEnv("GIT_OBJECT_DIRECTORY=" + t.config.Source.ObjectsDir())
	}
	if t.baseTree == "" {
		t.baseTree, err = writeTree(ctx, repo)
	} else {
		err = repo.Run(ctx, nil, nil, "read-tree", t.baseTree)
	}
	if err == nil {
		err = stageFiles(ctx, repo, names)
	}
	if err == nil && staged {
		err = t.copyStagedEntries(ctx, withheldPaths)
	}
	if err != nil {
		return err
	}
	tree, err := writeTree(ctx, repo)
	if err != nil || headUnchanged && tree == t.baseTree {
		return err
	}
	chain := commitChain{repo: repo, head: head}
	if head != "" {
		chain.tree, chain.err = repo.Output(ctx, "rev-parse", head+"^{tree}")
	}
	if head == t.startCommit {
		chain.appendCommit(ctx, t.baseTree, "Uncommitted changes from before the run")
	}
	chain.appendCommit(ctx, tree, message)
	if chain.err == nil && !direct {
		chain.err = t.exportObjects(ctx, chain.head)
	}
	if chain.err != nil {
		return chain.err
	}
	// Passing the old value makes update-ref fail if the branch was moved concurrently.
	if err := t.config.Source.Run(ctx, nil, nil, "update-ref", git.BranchRefPrefix+t.config.Branch, chain.head, t.branchTip); err != nil {
		return err
	}
	t.branchTip = chain.head
	return nil
}

// commitChain appends commits to head. After an error, further calls do nothing.
type commitChain struct {
	repo       git.Repo
	head, tree string
	err        error
}

// appendCommit commits tree with message, unless it is the tree of the last commit.
func (c *commitChain) appendCommit(ctx context.Context, tree, message string) {
	if c.err != nil || tree == c.tree {
		return
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", message, tree}
	if c.head != "" {
		args = append(args, "-p", c.head)
	}
	c.tree = tree
	c.head, c.err = c.repo.Output(ctx, args...)
}

// exportObjects copies the objects that are reachable from commit and exist only in the copy to
// the source repository.
func (t *Tree) exportObjects(ctx context.Context, commit string) error {
	revisions := commit + "\n"
	if t.startCommit != "" {
		revisions += "^" + t.startCommit + "\n"
	}
	pack, err := os.Create(filepath.Join(t.slot, "pack"))
	if err != nil {
		return err
	}
	defer pack.Close()
	if err := t.control.Run(ctx, strings.NewReader(revisions), pack, "pack-objects", "-q", "--revs", "--local", "--stdout"); err != nil {
		return err
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return t.config.Source.Run(ctx, pack, nil, "unpack-objects", "-q")
}
