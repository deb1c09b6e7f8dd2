package git

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// BranchRefPrefix is the prefix of a branch's full ref name.
const BranchRefPrefix = "refs/heads/"

// Head returns the full ref name of the current branch and its commit ID. Either may be empty. It
// runs git only if the ref is not loose, as after `git gc`.
func (r Repo) Head(ctx context.Context) (branch, commit string) {
	commit = readLine(r.GitDir(), "HEAD")
	if ref, ok := strings.CutPrefix(commit, "ref: "); ok && filepath.IsLocal(ref) {
		branch = ref
		commit = readLine(r.CommonDir(), ref)
	}
	if (len(commit) == 40 || len(commit) == 64) && strings.Trim(commit, "0123456789abcdef") == "" {
		return branch, commit
	}
	branch, _ = r.Output(ctx, "symbolic-ref", "--quiet", "HEAD") // fails if HEAD is detached
	return branch, r.ResolveCommit(ctx, "HEAD")
}

// ResolveCommit returns the commit ID of revision, or "" if it does not exist.
func (r Repo) ResolveCommit(ctx context.Context, revision string) string {
	id, _ := r.Output(ctx, "rev-parse", "--verify", "--quiet", revision+"^{commit}")
	return id
}

// Branch returns the short name of the branch that the HEAD file names, or "". It starts no process.
func (r Repo) Branch() string {
	if branch, ok := strings.CutPrefix(readLine(r.GitDir(), "HEAD"), "ref: "+BranchRefPrefix); ok {
		return branch
	}
	return ""
}

// HasLooseBranch reports whether the branch name exists as a loose ref. It starts no process, and
// does not find packed refs.
func (r Repo) HasLooseBranch(name string) bool {
	return !strings.Contains(name, "..") && readLine(r.CommonDir(), BranchRefPrefix+name) != ""
}

// HasOnlyRefs reports whether HEAD is on branch, no other ref is loose, and the
// packed refs equal packedRefs, in the form of [CloneSpec.Refs]. It starts no process.
func (r Repo) HasOnlyRefs(branch, packedRefs string) bool {
	dir := r.CommonDir()
	err := fs.WalkDir(os.DirFS(dir), "refs", func(ref string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && ref != BranchRefPrefix+branch {
			return fs.ErrExist
		}
		return err
	})
	actualRefs := readRegularFile(filepath.Join(dir, "packed-refs"), maxTextFileBytes)
	return err == nil && strings.TrimSpace(string(actualRefs)) == packedRefs && r.Branch() == branch
}

// ListMergeStateFiles returns the names of the files in a git directory that
// make the next commit conclude a merge, cherry-pick or revert.
func ListMergeStateFiles() []string {
	return []string{"MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"}
}
