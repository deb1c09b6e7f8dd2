package permission

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/shellanalysis"
)

// Space-separated names of build output, which may be deleted recursively without approval.
const (
	buildDirNames = "build _build dist out target obj node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis " +
		".tox .nox .venv venv .eggs htmlcov coverage .nyc_output .next .nuxt .svelte-kit .turbo .parcel-cache .gradle .build " +
		".zig-cache zig-out .dart_tool CMakeFiles .DS_Store"
	buildSuffixes = ".egg-info .pyc .pyo .o .class .orig .rej .tmp"
)

// deletesPreexistingTree reports whether f recursively deletes a directory that contains anything
// other than build output, temp files and files created by this run.
func (s *sharedState) deletesPreexistingTree(f shellanalysis.File) bool {
	if f.Use != shellanalysis.Remove || !f.Recursive {
		return false
	}
	start, remainder, isPartial := strings.Cut(f.Path, shellanalysis.Unknown)
	path := pathutil.ResolveParent(start)
	if isPartial {
		if strings.Contains(remainder, "..") {
			return true
		}
		if isBuildOutput(shellanalysis.Unknown + remainder) {
			return false
		}
		if start == "" {
			return true
		}
		path = pathutil.Resolve(filepath.Dir(start + "x"))
	}
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return false
	}
	return !pathutil.IsWithinAny(path, s.paths.tempDirs) && !isBuildOutput(s.paths.trimRoot(path)) && !s.createdFiles.containsOnlyNewFiles(path)
}

func isBuildOutput(path string) bool {
	return isInBuildDir(path) || slices.Contains(strings.Fields(buildSuffixes), filepath.Ext(path))
}

func isInBuildDir(path string) bool {
	dirNames := strings.Fields(buildDirNames)
	return slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return slices.Contains(dirNames, name) })
}

// createdFileTracker identifies the files created by this run. Static analysis cannot predict every
// file that a command creates, so it compares birth times, which a rename preserves.
type createdFileTracker struct {
	mu sync.Mutex
	// callIntervals are the time ranges in which this run's calls executed.
	callIntervals []timeInterval
	// predictedNew records, for each path that a call was known to write, whether it
	// was new. It is the fallback on file systems without birth times, and takes
	// precedence on overlayfs, where copy-up resets an existing file's birth time.
	predictedNew map[string]bool
}

// timeInterval is the execution time range of a call. end is zero while the call is running.
type timeInterval struct{ start, end time.Time }

// TrackCreatedFiles tracks the files that the call allowed by d creates, so that the run may delete
// them without approval. Call it immediately before the call runs, and call done afterward.
func (g *Gate) TrackCreatedFiles(d Decision) (done func()) {
	if d.ReadOnly {
		return func() {}
	}
	m := &g.createdFiles
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.predictedNew == nil {
		m.predictedNew = map[string]bool{}
	}
	for _, path := range d.writtenPaths {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			if _, isTracked := m.predictedNew[path]; isTracked {
				break
			}
			m.predictedNew[path] = !pathutil.Exists(path) || m.isNew(path)
		}
	}
	callIndex := len(m.callIntervals)
	m.callIntervals = append(m.callIntervals, timeInterval{start: readFileClock()})
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.callIntervals[callIndex].end = time.Now()
	}
}

func (m *createdFileTracker) isNew(path string) bool {
	isNew, isPredicted := m.predictedNew[path]
	birthTime, hasBirthTime := fileutil.BirthTime(path)
	if isPredicted && !isNew || !hasBirthTime {
		return isNew
	}
	return slices.ContainsFunc(m.callIntervals, func(call timeInterval) bool {
		return !birthTime.Before(call.start) && (call.end.IsZero() || !birthTime.After(call.end))
	})
}

// containsOnlyNewFiles reports whether this run created dir and every file under it.
func (m *createdFileTracker) containsOnlyNewFiles(dir string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && !m.isNew(path) {
			return fs.ErrExist
		}
		return err
	}) == nil
}
