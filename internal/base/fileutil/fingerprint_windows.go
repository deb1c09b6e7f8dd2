package fileutil

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Lstat returns the fingerprint of path, without following a final symlink.
func Lstat(path string) Fingerprint { return newFingerprint(os.Lstat(path)) }

// Fstat returns the fingerprint of an open file.
func Fstat(file *os.File) Fingerprint { return newFingerprint(file.Stat()) }

// LinkCount returns 1 if path exists and 0 otherwise: hard links are not detected on Windows.
func LinkCount(path string) int {
	if Lstat(path).Exists() {
		return 1
	}
	return 0
}

// Dir is a directory, for taking the fingerprints of many entries.
type Dir struct{ path string }

// OpenDir returns the Dir for path.
func OpenDir(path string) Dir { return Dir{path} }

// Close does nothing on Windows.
func (Dir) Close() {}

// Lstat returns the fingerprint of the entry called name.
func (d Dir) Lstat(name string) Fingerprint { return Lstat(filepath.Join(d.path, name)) }

func newFingerprint(info fs.FileInfo, err error) Fingerprint {
	if err != nil {
		return Fingerprint{}
	}
	modTime := info.ModTime().UnixNano()
	return Fingerprint{Mode: info.Mode(), Size: info.Size(), ModTime: modTime, ChangeTime: max(modTime, 1)}
}
