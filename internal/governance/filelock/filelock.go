// Package filelock detects that another running errand process has modified a file. Each run
// flocks one owner file that describes it, and locks a path by hard-linking the owner file under
// the path's hash. Locking is therefore one atomic system call, and the kernel releases all of a
// process's locks when it exits for any reason.
//
// A run keeps one locked file that describes it, and holds a path by linking
// that file under the path's hash. So taking a path is one atomic system call,
// and the kernel frees them all when the process dies, however it dies.
package filelock

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	ownerFilePrefix = "run-"
	// lockTimeout limits the wait for a process that was suspended while holding the directory lock.
	lockTimeout = 2 * time.Second
)

// Owner describes the run that holds a lock.
type Owner struct {
	Session string `json:"session"`
	PID     int    `json:"pid"`
	Intent  string `json:"intent,omitempty"`
}

func (r Owner) String() string {
	if r.Intent != "" {
		return fmt.Sprintf("%s (process %d, intent %q)", r.Session, r.PID, r.Intent)
	}
	return fmt.Sprintf("%s (process %d)", r.Session, r.PID)
}

// LockSet is the set of paths that one run has locked. It is safe for concurrent use, and creates
// no file before the first Acquire.
type LockSet struct {
	dir      string
	getOwner func() Owner

	mu        sync.Mutex
	ownerLock *flock.Flock
	links     map[string]bool
}

// New returns an empty LockSet in dir, which all runs share. getOwner is called on the first Acquire.
func New(dir string, getOwner func() Owner) *LockSet {
	return &LockSet{dir: dir, getOwner: getOwner, links: map[string]bool{}}
}

func (s *LockSet) getLinkPath(path string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%.16x", sha256.Sum256([]byte(path))))
}

// FindOwner returns the other run that has locked the real path path, or nil.
func (s *LockSet) FindOwner(path string) (owner *Owner, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if link := s.getLinkPath(path); !s.links[link] {
		return s.readLiveOwner(link)
	}
	return nil, nil
}

// readLiveOwner returns the owner of link. If that process has exited, it removes link and returns nil.
func (s *LockSet) readLiveOwner(link string) (owner *Owner, err error) {
	if _, err := os.Lstat(link); err != nil {
		return nil, nil
	}
	err = s.withDirLock(func() error {
		if !isLocked(link) {
			return ignoreNotExist(os.Remove(link))
		}
		owner = readOwner(link)
		return nil
	})
	return owner, err
}

// Acquire locks the real path path, or returns the other run that has locked it. acquired is false
// if this run already held the lock.
func (s *LockSet) Acquire(path string) (acquired bool, owner *Owner, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	link := s.getLinkPath(path)
	if s.links[link] {
		return false, nil, nil
	}
	if s.ownerLock == nil {
		err = s.createOwnerFile()
	}
	for err == nil && owner == nil {
		err = os.Link(s.ownerLock.Path(), link)
		if err == nil {
			s.links[link] = true
			return true, nil, nil
		}
		if errors.Is(err, fs.ErrExist) {
			owner, err = s.readLiveOwner(link)
		}
	}
	return false, owner, err
}

// Release unlocks path.
func (s *LockSet) Release(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if link := s.getLinkPath(path); s.links[link] && os.Remove(link) == nil {
		delete(s.links, link)
	}
}

func (s *LockSet) createOwnerFile() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return s.withDirLock(func() error {
		ownerLock := flock.New(filepath.Join(s.dir, ownerFilePrefix+rand.Text()))
		description, _ := json.Marshal(s.getOwner()) // strings and integers always encode
		// On Windows the lock blocks reads of the first byte, so that byte is padding.
		if err := os.WriteFile(ownerLock.Path(), append([]byte(" "), description...), 0o600); err != nil {
			return err
		}
		if err := ownerLock.Lock(); err != nil {
			return err
		}
		s.ownerLock = ownerLock
		return nil
	})
}

// Close releases all locks, and removes the stale files of processes that have exited.
func (s *LockSet) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ownerLock == nil {
		return
	}
	defer s.ownerLock.Close() // releases the locks even if the cleanup fails
	_ = s.withDirLock(func() error {
		_ = s.ownerLock.Close()
		for link := range s.links {
			_ = os.Remove(link)
		}
		_ = os.Remove(s.ownerLock.Path())
		s.removeStaleFiles()
		return nil
	})
	s.ownerLock = nil
	s.links = map[string]bool{}
}

func (s *LockSet) removeStaleFiles() {
	entries, _ := os.ReadDir(s.dir)
	hasStaleOwner := false
	for _, entry := range entries {
		hasStaleOwner = hasStaleOwner || strings.HasPrefix(entry.Name(), ownerFilePrefix) && !isLocked(filepath.Join(s.dir, entry.Name()))
	}
	for _, entry := range entries {
		if path := filepath.Join(s.dir, entry.Name()); hasStaleOwner && entry.Name() != dirLockFile && !isLocked(path) {
			_ = os.Remove(path)
		}
	}
}

const dirLockFile = "turn"

// withDirLock calls operation while holding the directory lock, which serializes liveness probes
// and the removal of stale links.
func (s *LockSet) withDirLock(operation func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	dirLock := flock.New(filepath.Join(s.dir, dirLockFile))
	defer dirLock.Close()
	if _, err := dirLock.TryLockContext(ctx, time.Millisecond); err != nil {
		return fmt.Errorf("cannot lock %s: %w", dirLock.Path(), err)
	}
	return operation()
}

// isLocked reports whether the owner file at path is still flocked. A missing file counts as
// locked, because another run may recreate it at any time.
func isLocked(path string) bool {
	probe := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	isFree, _ := probe.TryRLock()
	return !isFree
}

// readOwner returns nil if link no longer exists.
func readOwner(link string) *Owner {
	file, err := os.Open(link)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	defer file.Close()
	owner := &Owner{Session: "unknown"}
	_ = json.NewDecoder(io.NewSectionReader(file, 1, 1<<20)).Decode(owner)
	return owner
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
