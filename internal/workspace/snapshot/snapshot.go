// Package snapshot detects the changes that a run makes to files, and can display them, apply them
// to another tree and undo them. While a run only edits named files, a snapshot contains only
// those. Before any other modification it captures the full tree: it stats every file that git
// does not ignore, and copies those whose exact content is not in git's object database. When the
// run ends, it keeps both versions of each changed file and deletes the rest. Taking a snapshot
// never writes to the repository.
//
// While a run only edits files that it names, a snapshot holds just those. Before
// anything else it widens to the tree: it stats every file that git does not ignore,
// and copies only those whose exact bytes git does not hold already. When the run
// ends, both versions of each changed file are kept and the rest is dropped.
// Nothing is ever written to the repository.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
)

// Config configures a snapshot.
type Config struct {
	// Root is an absolute path without symlinks.
	Root string
	// Git launches git, with the environment Env. It is nil outside a repository.
	Git process.Launcher
	Env []string
	// Store is the directory that contains the session's snapshots.
	Store string
	// NoUndo skips saving the data that only [Undo] needs.
	NoUndo bool
	// Skip returns the paths of errand's own files, which are excluded. It is called only when the
	// full tree is captured.
	Skip func() []string
}

// Snapshot records the state of a tree before a run. It is safe for concurrent use.
type Snapshot struct {
	config      Config
	dir         string
	copiedBytes atomic.Int64
	lease       writeLease
	// activeEdits counts the edits in progress, which must finish before the full tree is captured.
	activeEdits sync.WaitGroup

	mu       sync.Mutex
	metadata metadata
	// savedMetadata is the encoding of metadata that was last written to the store.
	savedMetadata []byte
	// files is sorted by name. watched holds the files that were captured individually, while not in files.
	files   []fileRecord
	watched map[string]Version
	// fullTreeErr is the reason why the full tree cannot be captured. saveErr is the first error from
	// writing to the store.
	fullTreeErr, saveErr error
}

type fileRecord struct {
	name string
	Version
}

// New returns an empty snapshot.
func New(config Config) *Snapshot {
	now := time.Now()
	s := &Snapshot{config: config, watched: map[string]Version{}, dir: filepath.Join(config.Store, strconv.FormatInt(now.UnixNano(), 10))}
	s.metadata = metadata{Version: formatVersion, Root: config.Root, Taken: now}
	s.lease.path = s.getStorePath(beforeFile)
	s.saveErr = os.MkdirAll(s.dir, 0o700)
	if config.Git == nil {
		s.fullTreeErr = fmt.Errorf("%s is not a git repository", config.Root)
	}
	return s
}

// BeginChange captures the full tree, and paths even if git ignores them. Call it before an operation
// that may modify any file, and call done afterward.
func (s *Snapshot) BeginChange(ctx context.Context, paths ...string) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.captureFullTree(ctx)
	return s.watchFiles(paths)
}

// BeginEdit is like BeginChange for an operation that modifies only paths. It usually captures only those.
func (s *Snapshot) BeginEdit(ctx context.Context, paths ...string) (done func()) {
	if slices.ContainsFunc(paths, s.affectsOtherFiles) {
		return s.BeginChange(ctx, paths...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.activeEdits.Add(1)
	release := s.watchFiles(paths)
	return func() {
		release()
		s.activeEdits.Done()
	}
}

// affectsOtherFiles reports whether path has other hard links, or determines how git treats other files.
func (s *Snapshot) affectsOtherFiles(path string) bool {
	return fileutil.LinkCount(path) > 1 || slices.ContainsFunc(strings.Split(strings.ToLower(s.getRelativeName(path)), "/"), func(part string) bool {
		return part == git.DotGit || part == git.IgnoreFile || part == git.AttributesFile
	})
}

// FullTreeErr returns the reason why the full tree cannot be captured, or nil if none is known yet.
func (s *Snapshot) FullTreeErr() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fullTreeErr
}

func (s *Snapshot) hasFullTree() bool { return len(s.metadata.Repos) > 0 }

// captureFullTree records every file under Root. Files in s.watched keep their earlier version.
func (s *Snapshot) captureFullTree(ctx context.Context) {
	if s.hasFullTree() || s.fullTreeErr != nil {
		return
	}
	s.activeEdits.Wait() // so that their temporary files are not captured
	before := s.metadata
	for _, path := range append(s.config.Skip(), s.config.Store) {
		if name := s.getRelativeName(path); filepath.IsLocal(name) && name != "." {
			s.metadata.Skip = append(s.metadata.Skip, name)
		}
	}
	if err := s.captureRepo(ctx, ""); err != nil {
		s.metadata = before
		s.files = nil
		if errors.Is(err, exec.ErrNotFound) {
			s.fullTreeErr = errors.New("git is not on PATH")
		} else if ctx.Err() == nil { // after cancellation, no further tool runs
			s.fullTreeErr = fmt.Errorf("the snapshot failed (%w)", err)
		}
		return
	}
	slices.SortFunc(s.files, compareNames)
	ignored := s.newIgnoredMatcher()
	for name, version := range s.watched {
		f := fileRecord{name, version}
		if i, listed := slices.BinarySearchFunc(s.files, f, compareNames); listed {
			s.files[i] = f
		} else if f.Exists() && filepath.IsLocal(f.name) && !ignored(f.name) {
			s.files = slices.Insert(s.files, i, f) // an earlier edit deleted it
		}
	}
	s.saveErr = cmp.Or(s.saveErr, s.saveInitialState())
}

// watchFiles captures each of paths that is not yet in the snapshot, and holds the lease until done is called.
func (s *Snapshot) watchFiles(paths []string) (done func()) {
	if s.savedMetadata == nil {
		s.saveErr = cmp.Or(s.saveErr, s.saveInitialState())
	}
	for _, path := range paths {
		f := fileRecord{s.getRelativeName(path), Version{fingerprint: statFile(path)}}
		_, listed := s.findVersion(f.name)
		if _, watched := s.watched[f.name]; listed || watched || f.name == "" {
			continue
		}
		if s.hasFullTree() && s.isRacilyClean(f.fingerprint) && filepath.IsLocal(f.name) && !s.newIgnoredMatcher()(f.name) {
			f.Version = Version{} // it is missing from the full listing, so a command created it
		}
		s.saveErr = cmp.Or(s.saveErr, s.captureFile(&f, s.findRepoState(f.name).Format, ""), s.saveWatched(f))
		s.watched[f.name] = f.Version
	}
	return s.lease.acquire()
}

func compareNames(a, b fileRecord) int { return strings.Compare(a.name, b.name) }

// getRelativeName converts path to the form of [Change.Name].
func (s *Snapshot) getRelativeName(path string) string {
	name, err := filepath.Rel(s.metadata.Root, path)
	if err != nil {
		return ""
	}
	return filepath.ToSlash(name)
}

func (s *Snapshot) getRepo(prefix string) git.Repo {
	return git.Repo{Root: s.metadata.Root, Launcher: s.config.Git}.Nested(prefix)
}

func (s *Snapshot) findVersion(name string) (Version, bool) {
	if i, found := sort.Find(len(s.files), func(i int) int { return strings.Compare(name, s.files[i].name) }); found {
		return s.files[i].Version, true
	}
	return Version{}, false
}

// captureFile sets f.id, and stores the file's content unless its ID equals knownID. f.id is empty
// if the file is unreadable.
func (s *Snapshot) captureFile(f *fileRecord, format git.Format, knownID string) error {
	data, err := f.readFromDisk(filepath.Join(s.metadata.Root, f.name))
	f.store = s.dir
	f.id = ""
	if err != nil {
		return nil
	}
	if knownID != "" {
		format = git.FormatOf(knownID)
	}
	f.id = format.BlobID(data)
	if f.id == knownID {
		return nil
	}
	s.copiedBytes.Add(f.Size)
	return storeBlob(s.dir, f.id, data)
}

// Finish returns the changes, and deletes the stored data that is not needed to undo them.
func (s *Snapshot) Finish(ctx context.Context) (Changes, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes, err := s.computeChanges(ctx)
	if err != nil {
		return nil, err
	}
	repoChanged := false
	if !s.config.NoUndo {
		for i := range s.metadata.Repos {
			repoChanged = s.recordFinalState(ctx, &s.metadata.Repos[i]) || repoChanged
		}
		s.metadata.MovedIn = s.findMovedIn(changes)
	}
	if len(changes) == 0 && !repoChanged {
		_ = os.RemoveAll(s.dir)
		_ = os.Remove(s.config.Store) // succeeds only if the store is now empty
		return nil, s.saveErr
	}
	return changes, cmp.Or(s.saveErr, s.saveFinalState(changes))
}
