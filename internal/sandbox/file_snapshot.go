package sandbox

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
)

const (
	// timestampResolution is an upper bound on the granularity of file timestamps.
	timestampResolution = 20 * time.Millisecond
	// maxCopyBytes is the maximum size of a protected file that is copied.
	maxCopyBytes = 16 << 20
)

// fileSnapshot is an in-memory copy of a file, symbolic link or directory. A nil snapshot
// represents a path that does not exist.
type fileSnapshot struct {
	mode        fs.FileMode
	fingerprint fileutil.Fingerprint
	linkCount   int
	// racy is true if the change time is so recent that another write could produce the same
	// fingerprint.
	racy     bool
	data     []byte // the file content, or the link target
	children map[string]*fileSnapshot
}

func readSnapshot(path string) *fileSnapshot {
	snapshot := readShallowSnapshot(path)
	if snapshot != nil && snapshot.mode.IsDir() {
		snapshot.children = map[string]*fileSnapshot{}
		for _, name := range listEntryNames(path) {
			snapshot.children[name] = readSnapshot(filepath.Join(path, name))
		}
	}
	return snapshot
}

func readShallowSnapshot(path string) *fileSnapshot {
	now := time.Now()
	fingerprint := fileutil.Lstat(path)
	info, err := os.Lstat(path)
	if err != nil {
		return nil
	}
	snapshot := &fileSnapshot{mode: info.Mode(), fingerprint: fingerprint, linkCount: fileutil.LinkCount(path), racy: fingerprint.ChangeTime > now.Add(-timestampResolution).UnixNano()}
	if snapshot.mode.Type() == fs.ModeSymlink {
		target, _ := os.Readlink(path)
		snapshot.data = []byte(target)
	} else if snapshot.mode.IsRegular() && fingerprint.Size <= maxCopyBytes {
		// Use O_NONBLOCK, in case the path was replaced by a FIFO after the lstat.
		if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			_ = file.SetReadDeadline(now)
			snapshot.data, _ = io.ReadAll(io.LimitReader(file, maxCopyBytes))
			_ = file.Close()
		}
	}
	return snapshot
}

func listEntryNames(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// matchesPath reports whether path is identical to the snapshot. For an unmodified tree, it
// performs one lstat for each entry.
func (s *fileSnapshot) matchesPath(path string) bool {
	currentFingerprint := fileutil.Lstat(path)
	if s == nil {
		return !currentFingerprint.Exists()
	}
	if (currentFingerprint != s.fingerprint || s.racy) && !s.hasSameContent(path) {
		return false
	}
	for name, child := range s.children {
		if !child.matchesPath(filepath.Join(path, name)) {
			return false
		}
	}
	return true
}

func (s *fileSnapshot) hasSameContent(path string) bool {
	current := readShallowSnapshot(path)
	if current == nil || current.mode != s.mode || !bytes.Equal(current.data, s.data) {
		return false
	}
	if s.mode.IsDir() {
		for _, name := range listEntryNames(path) {
			if _, known := s.children[name]; !known {
				return false
			}
		}
	} else if current.linkCount > max(s.linkCount, 1) || !s.isComplete() && current.fingerprint != s.fingerprint {
		return false // a new hard link would allow a later write
	}
	s.fingerprint = current.fingerprint
	s.linkCount = current.linkCount
	s.racy = current.racy
	return true
}

func (s *fileSnapshot) isComplete() bool {
	return !s.mode.IsRegular() || int64(len(s.data)) >= s.fingerprint.Size
}

func (s *fileSnapshot) writeToRoot(root *os.Root, name string) error {
	if s == nil {
		return nil
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	var errs []error
	switch {
	case s.mode.Type() == fs.ModeSymlink:
		return root.Symlink(string(s.data), name)
	case s.mode.IsDir():
		errs = append(errs, root.Mkdir(name, 0o700))
		for childName, child := range s.children {
			errs = append(errs, child.writeToRoot(root, filepath.Join(name, childName)))
		}
	case s.mode.IsRegular() && s.isComplete():
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(s.data)
		errs = append(errs, err, file.Close())
	default:
		return errors.New("no backup of the file exists")
	}
	return errors.Join(append(errs, root.Chmod(name, s.mode))...)
}

// copyToBackup recursively copies name in root to destination, without execute permission on
// files. A symbolic link is copied as a regular file that contains its target.
func copyToBackup(root *os.Root, name, destination string) error {
	info, err := root.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		target, _ := root.Readlink(name)
		return os.WriteFile(destination, []byte(target), 0o600)
	case info.IsDir():
		entries, err := fs.ReadDir(root.FS(), name)
		errs := []error{err, os.Mkdir(destination, 0o700)}
		for _, entry := range entries {
			errs = append(errs, copyToBackup(root, filepath.Join(name, entry.Name()), filepath.Join(destination, entry.Name())))
		}
		return errors.Join(errs...)
	case !info.Mode().IsRegular() || info.Size() > maxCopyBytes:
		return errors.ErrUnsupported
	}
	data, err := root.ReadFile(name)
	return errors.Join(err, os.WriteFile(destination, data, 0o600))
}
