package snapshot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/parallel"
	"github.com/errand/errand/internal/git"
)

// maxFileBytes is the size of the largest file whose content is stored.
const maxFileBytes = 100 << 20

// Version is the state of a file or symlink at one time. The zero value means that it does not exist.
type Version struct {
	fingerprint
	// id is the blob ID of the content. It is empty if the content was not read.
	id string
	// store is the directory that contains the content, in a file named id.
	store string
}

// fingerprint is the field name under which a Version embeds its stat data.
type fingerprint = fileutil.Fingerprint

// Exists reports whether v is a regular file or a symlink.
func (v Version) Exists() bool { return v.ChangeTime != 0 && v.Mode&fs.ModeType&^fs.ModeSymlink == 0 }

func (v Version) isLink() bool { return v.Mode&fs.ModeSymlink != 0 }

func (v Version) equal(other Version) bool {
	if !v.Exists() || !other.Exists() {
		return v.Exists() == other.Exists()
	}
	if v.id == "" || other.id == "" {
		return v.fingerprint == other.fingerprint
	}
	return v.id == other.id && v.Mode == other.Mode
}

func (v Version) getBlobPath() string { return filepath.Join(v.store, v.id) }

// isRestorable reports whether v's content is in the store, or v has no content.
func (v Version) isRestorable() bool {
	info, err := os.Stat(v.getBlobPath())
	return !v.Exists() || err == nil && info.Mode().IsRegular()
}

func (v Version) readContent() ([]byte, error) {
	if !v.Exists() {
		return nil, nil
	}
	return os.ReadFile(v.getBlobPath())
}

// matchesAnyVersion reports whether the file at path currently equals one of versions.
func matchesAnyVersion(path string, versions ...Version) bool {
	currentVersion := Version{fingerprint: statFile(path)}
	data, err := currentVersion.readFromDisk(path)
	for _, version := range versions {
		currentVersion.id = ""
		if err == nil {
			currentVersion.id = git.FormatOf(version.id).BlobID(data)
		}
		if currentVersion.equal(version) {
			return true
		}
	}
	return false
}

// readFromDisk returns the content or symlink target of path. It follows no symlink, because a
// command can replace a directory with one at any time.
func (v Version) readFromDisk(path string) ([]byte, error) {
	if !v.Exists() || v.Size > maxFileBytes {
		return nil, errors.ErrUnsupported
	}
	if v.isLink() {
		target, err := os.Readlink(path)
		return []byte(target), err
	}
	file, err := nofollow.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, v.Size)
	n, err := io.ReadFull(file, data)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return data[:n], err
}

func statFile(path string) fingerprint {
	dir := fileutil.OpenDir(filepath.Dir(path))
	defer dir.Close()
	return dir.Lstat(filepath.Base(path))
}

// statFiles stats count names under root in parallel. If the names are sorted, each directory is
// opened about once.
func statFiles(root string, count int, nameAt func(i int) string) []fingerprint {
	fingerprints := make([]fingerprint, count)
	_ = parallel.ForEachRange(count, 256, func(startIndex, endIndex int) error {
		dir := fileutil.OpenDir(root)
		openParent := ""
		for i := startIndex; i < endIndex; i++ {
			parent, name := path.Split(nameAt(i))
			if parent != openParent {
				dir.Close()
				dir = fileutil.OpenDir(filepath.Join(root, parent))
				openParent = parent
			}
			fingerprints[i] = dir.Lstat(name)
		}
		dir.Close()
		return nil
	})
	return fingerprints
}

// storeBlob saves data in store under id, unless it is already there.
func storeBlob(store, id string, data []byte) error {
	path := filepath.Join(store, id)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return writeStoreFile(path, data)
}

// writeStoreFile writes path atomically, so that it is complete or absent even if errand is killed.
func writeStoreFile(path string, data []byte) error {
	if err := fileutil.WriteAtomic(path, data, 0o600); err != nil {
		return fmt.Errorf("cannot save the snapshot: %w", err)
	}
	return nil
}
