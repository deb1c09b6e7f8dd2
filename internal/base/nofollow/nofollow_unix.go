//go:build linux || darwin

package nofollow

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Open is like os.OpenFile, but rejects symlinks and does not block on a FIFO.
func Open(path string, flag int, perm fs.FileMode) (*os.File, error) {
	fd, err := retryOpen(path, func() (int, error) { return openNoFollow(path, flag|commonOpenFlags, uint32(perm.Perm())) })
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// OpenDir opens a directory for listing. Unlike Open, it does not register the descriptor with the
// runtime poller.
func OpenDir(path string) (*os.File, error) {
	fd, err := openDir(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Opener opens files sequentially for reading, with fewer system calls than os.File. It caches the
// descriptor of the last parent directory until Close.
type Opener struct {
	dirPath string
	dir     int
	isLocal bool
	file    rawFile
}

// Open opens path without blocking on a FIFO. The caller must close the file before the next call.
func (o *Opener) Open(path string) (_ io.ReadCloser, err error) {
	dirPath, name := filepath.Split(path)
	if dirPath != o.dirPath {
		o.Close()
		o.dir, err = openDir(filepath.Clean(dirPath), searchOnly)
		if err != nil {
			return nil, err
		}
		o.dirPath = dirPath
		o.isLocal = isLocalFileSystem(o.dir)
	}
	fd, err := retryOpen(path, func() (int, error) { return unix.Openat(o.dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|commonOpenFlags, 0) })
	o.file = rawFile{fd: fd, shortReadIsEOF: o.isLocal}
	return &o.file, err
}

// Close closes the cached directory descriptor. The Opener remains usable.
func (o *Opener) Close() {
	if o.dirPath != "" {
		unix.Close(o.dir)
		o.dirPath = ""
	}
}

type rawFile struct {
	fd int
	// On a local file system a short read means EOF, which saves one system call. Files in /proc and
	// similar can return short reads before EOF.
	shortReadIsEOF bool
}

func (d *rawFile) Close() error { return unix.Close(d.fd) }

func (d *rawFile) Read(p []byte) (int, error) {
	for {
		n, err := unix.Read(d.fd, p)
		if err == nil && n < len(p) && (n == 0 || d.shortReadIsEOF) {
			return n, io.EOF
		}
		if !errors.Is(err, unix.EINTR) {
			return max(n, 0), err
		}
	}
}

const commonOpenFlags = unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY

func openDir(path string, accessMode int) (int, error) {
	return retryOpen(path, func() (int, error) { return openNoFollow(path, accessMode|unix.O_DIRECTORY|unix.O_CLOEXEC, 0) })
}

// retryOpen calls openFile until it does not fail with EINTR, and wraps any error in an [fs.PathError].
func retryOpen(path string, openFile func() (int, error)) (int, error) {
	for {
		fd, err := openFile()
		switch {
		case err == nil:
			return fd, nil
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.ELOOP):
			err = ErrSymlink
		}
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
}

// withParentDir opens the parent directory of path, and calls operation with its descriptor and the base name.
func withParentDir(path string, operation func(dir int, name string) error) error {
	dir, err := openDir(filepath.Dir(path), searchOnly)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return operation(dir, filepath.Base(path))
}

// Mkdir creates one directory.
func Mkdir(path string) error {
	return withParentDir(path, func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o777) })
}

// Remove removes a file, a symlink or an empty directory.
func Remove(path string) error {
	return withParentDir(path, func(dir int, name string) error {
		err := unix.Unlinkat(dir, name, 0)
		if err != nil && unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) == nil {
			return nil
		}
		return err
	})
}

// Rename moves a file or a symlink, replacing any existing destination.
func Rename(oldPath, newPath string) error {
	return withParentDir(oldPath, func(fromDir int, fromName string) error {
		return withParentDir(newPath, func(toDir int, toName string) error {
			return unix.Renameat(fromDir, fromName, toDir, toName)
		})
	})
}

// CopyMetadata copies the owner and mode of original to replacement, and reports whether replacement
// can be renamed over original. It cannot if original has hard links, or if either has extended
// attributes such as an ACL.
func CopyMetadata(replacement, original *os.File) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(original.Fd()), &stat) != nil || stat.Nlink > 1 {
		return false
	}
	for _, file := range []*os.File{replacement, original} {
		if size, _ := unix.Flistxattr(int(file.Fd()), nil); size > 0 {
			return false
		}
	}
	return replacement.Chown(int(stat.Uid), int(stat.Gid)) == nil &&
		unix.Fchmod(int(replacement.Fd()), uint32(stat.Mode&0o7777)) == nil //nolint:unconvert // 16 bits on macOS
}
