package workspace

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
)

// Storage holds the resources that snapshots and worktrees share: a scratch directory, which
// commands cannot access, and the launcher for git. Both are created on first use.
type Storage struct {
	scratchDir  string
	keepScratch bool
	env         []string

	mu      sync.Mutex
	gitHost *process.Host
}

// NewStorage returns a Storage for the process environment env. The caller must call Close.
func NewStorage(env []string) *Storage {
	parent := cmp.Or(process.Getenv(env, "TMPDIR"), os.TempDir())
	return &Storage{scratchDir: filepath.Join(parent, "errand-work-"+generateSuffix()), env: env}
}

// ScratchDir returns the path of the scratch directory, which may not exist yet.
func (s *Storage) ScratchDir() string { return s.scratchDir }

// GitHost returns the launcher for git.
func (s *Storage) GitHost() *process.Host {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gitHost == nil {
		s.gitHost = git.NewHost(s.env)
	}
	return s.gitHost
}

// Close terminates git, and removes the scratch directory unless it may contain a retained worktree.
func (s *Storage) Close() error {
	if !s.keepScratch {
		_ = os.RemoveAll(s.scratchDir) // leftover temporary files do not fail a completed run
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gitHost == nil {
		return nil
	}
	return s.gitHost.Close()
}
