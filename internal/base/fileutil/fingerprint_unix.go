//go:build unix

package fileutil

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/base/nofollow"
)

// Lstat returns the fingerprint of path, without following a final symlink.
func Lstat(path string) Fingerprint { return lstatAt(unix.AT_FDCWD, path) }

// Fstat returns the fingerprint of an open file.
func Fstat(file *os.File) Fingerprint {
	var stat unix.Stat_t
	conn, err := file.SyscallConn() // file.Fd would switch the file to blocking mode
	if err != nil {
		return Fingerprint{}
	}
	var statErr error
	err = conn.Control(func(fd uintptr) { statErr = unix.Fstat(int(fd), &stat) })
	if err != nil || statErr != nil {
		return Fingerprint{}
	}
	return newFingerprint(&stat)
}

// LinkCount returns the number of hard links to path, or 0 if it is missing.
func LinkCount(path string) int {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return 0
	}
	return int(stat.Nlink)
}

// Dir is an open directory, for taking the fingerprints of many entries.
type Dir struct{ file *os.File }

// OpenDir opens a directory. If path is missing or contains a symlink, every
// entry is reported as missing. The caller must call Close.
func OpenDir(path string) Dir {
	file, _ := nofollow.OpenDir(path)
	return Dir{file}
}

// Close releases the directory's descriptor.
func (d Dir) Close() { _ = d.file.Close() }

// Lstat returns the fingerprint of the entry called name.
func (d Dir) Lstat(name string) Fingerprint {
	if d.file == nil {
		return Fingerprint{}
	}
	return lstatAt(int(d.file.Fd()), name)
}

func lstatAt(dirFD int, name string) Fingerprint {
	var stat unix.Stat_t
	if unix.Fstatat(dirFD, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return Fingerprint{}
	}
	return newFingerprint(&stat)
}

func newFingerprint(stat *unix.Stat_t) Fingerprint {
	mode := fs.ModeIrregular
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		mode = fs.FileMode(stat.Mode).Perm()
	case unix.S_IFLNK:
		mode = fs.ModeSymlink
	case unix.S_IFDIR:
		mode = fs.ModeDir
	}
	return Fingerprint{Mode: mode, Size: stat.Size, ModTime: stat.Mtim.Nano(), ChangeTime: max(stat.Ctim.Nano(), 1), Inode: stat.Ino}
}
