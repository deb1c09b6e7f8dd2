package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/errand/errand/internal/git"
)

// repoState is a repository's HEAD and index, before the run and after it.
type repoState struct {
	// Prefix is the repository's path relative to the root, with a trailing slash. It is empty for the root.
	Prefix    string     `json:"prefix"`
	Format    git.Format `json:"format"`
	Head      string     `json:"head"`
	HeadAfter string     `json:"head_after,omitempty"`
	// Branch is the initial branch. MergeState holds the initial content of the [git.ListMergeStateFiles].
	Branch     string            `json:"branch,omitempty"`
	MergeState map[string][]byte `json:"pending,omitempty"`
	// Index is the file name of the saved index. StagedBlobs lists the blobs that may be reachable only from it.
	Index       string   `json:"index"`
	StagedBlobs []string `json:"staged_blobs,omitempty"`
	// StagedAfter is the hash of the final index entries, if the run changed them or the merge state.
	StagedAfter string `json:"staged_after,omitempty"`
}

func (s *Snapshot) saveIndex(ctx context.Context, state *repoState, index git.Index) error {
	repo := s.getRepo(state.Prefix)
	state.Index = fmt.Sprint("index-", len(s.metadata.Repos))
	state.MergeState = readMergeState(repo)
	if index.Data == nil {
		return nil
	}
	_ = os.Remove(s.getStorePath(state.Index)) // a repository whose capture failed may have used this name
	if err := index.Create(s.getStorePath(state.Index)); err != nil {
		return err
	}
	if state.Head == "" {
		state.StagedBlobs = index.IDs()
	} else {
		const newID = 3
		staged, _ := repo.OutputFields(ctx, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules", "--diff-filter=AMT", state.Head, "--")
		for i := 0; i < len(staged); i += 2 {
			state.StagedBlobs = append(state.StagedBlobs, strings.Fields(staged[i])[newID])
		}
	}
	return repo.ReadBlobs(ctx, state.StagedBlobs, func(id string, data []byte) error { return storeBlob(s.dir, id, data) })
}

// hashIndexEntries hashes the entries of the index file at indexPath, without the stat data that
// `git status` refreshes.
func (s *Snapshot) hashIndexEntries(ctx context.Context, state *repoState, indexPath string) string {
	sum := sha256.New()
	_ = s.getRepo(state.Prefix).WithEnv("GIT_INDEX_FILE="+indexPath).Run(ctx, nil, sum, "ls-files", "--stage", "-z")
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// recordFinalState updates state, and reports whether the run moved HEAD or changed the staged content.
func (s *Snapshot) recordFinalState(ctx context.Context, state *repoState) bool {
	repo := s.getRepo(state.Prefix)
	_, head := repo.Head(ctx)
	if head != state.Head {
		state.HeadAfter = head
	}
	savedIndex, _ := os.ReadFile(s.getStorePath(state.Index))
	sameMergeState := maps.EqualFunc(state.MergeState, readMergeState(repo), bytes.Equal)
	if currentIndex, _ := os.ReadFile(repo.IndexPath()); (!sameMergeState || !bytes.Equal(savedIndex, currentIndex)) && statFile(repo.Path(git.DotGit)) != (fingerprint{}) {
		if hash := s.hashIndexEntries(ctx, state, repo.IndexPath()); !sameMergeState || hash != s.hashIndexEntries(ctx, state, s.getStorePath(state.Index)) {
			state.StagedAfter = hash
		}
	}
	return head != state.Head || state.StagedAfter != ""
}

// restoreIndex restores the saved index and merge state, using git's index.lock protocol.
func (s *Snapshot) restoreIndex(ctx context.Context, state *repoState) error {
	repo := s.getRepo(state.Prefix)
	present, err := repo.GetBlobSizes(ctx, state.StagedBlobs)
	for _, id := range state.StagedBlobs {
		if _, ok := present[id]; !ok && err == nil && (Version{fingerprint{ChangeTime: 1}, id, s.dir}).isRestorable() {
			_, err = repo.Output(ctx, "hash-object", "-w", "--no-filters", "--", s.getStorePath(id))
		}
	}
	if err != nil {
		return err
	}
	saved := git.ReadIndex(s.getStorePath(state.Index), state.Format)
	if saved.Data == nil {
		return os.Remove(repo.IndexPath())
	}
	// The saved index may have skip-worktree bits that the sandbox set temporarily on denied files.
	saved.IntersectSkipWorktree(git.ReadIndex(repo.IndexPath(), state.Format))
	lock := repo.IndexPath() + ".lock"
	if err := saved.Create(lock); err != nil {
		return fmt.Errorf("cannot restore the index; another git process may be running: %w", err)
	}
	return cmp.Or(writeMergeState(repo, state.MergeState), os.Rename(lock, repo.IndexPath()))
}
