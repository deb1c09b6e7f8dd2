package batch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/workspace/worktree"
)

// tempPrefix is short because tests put Unix sockets below it.
const tempPrefix = "errand-b"

// createTempDir points TMPDIR at one directory for all tasks. The record stores its path, so that
// it can be removed after a crash.
func (b *Batch) createTempDir() (cleanup func()) {
	dir, err := os.MkdirTemp(process.Getenv(b.Options.Env, "TMPDIR"), tempPrefix)
	if err != nil {
		return func() {} // A task that needs a temporary file reports the error.
	}
	b.tempDir, err = pathutil.Canonicalize(dir) // TMPDIR may be relative.
	if err != nil {
		return func() {}
	}
	b.Options.Env = append(slices.Clip(b.Options.Env), "TMPDIR="+b.tempDir)
	// Tasks remove their own files. Any that remain contain unsaved changes.
	return func() { _ = os.Remove(dir) }
}

// cleanUpAbandonedTasks removes the worktrees and temporary files of killed tasks. Removal errors
// do not fail the batch.
func (b *Batch) cleanUpAbandonedTasks(cache string) error {
	if b.record == nil || len(b.record.abandonedTasks) == 0 {
		return nil
	}
	if cache != "" {
		abandonedTasks := map[string]bool{}
		for session := range b.record.abandonedTasks {
			abandonedTasks[worktree.FormatBranchName(session)] = true
		}
		worktree.RemoveUnlocked(worktree.GetTreesDir(cache), func(branch string) bool { return abandonedTasks[branch] })
	}
	for _, e := range b.record.abandonedTasks {
		if strings.HasPrefix(filepath.Base(e.Temp), tempPrefix) {
			_ = os.RemoveAll(e.Temp)
		}
		if err := b.record.appendEntry(recordEntry{Job: e.Job, Session: e.Session, Step: stepCleanedUp}); err != nil {
			return err
		}
	}
	return nil
}
