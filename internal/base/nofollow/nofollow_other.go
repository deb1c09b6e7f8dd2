//go:build !linux && !darwin

package nofollow

import (
	"io"
	"io/fs"
	"os"
)

// These platforms have no sandbox, so a symlink race gives a command no additional access.

// Open is os.OpenFile.
func Open(path string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, perm)
}

// OpenDir opens a directory for listing.
func OpenDir(path string) (*os.File, error) { return os.Open(path) }

// Opener opens files sequentially for reading.
type Opener struct{}

// Open opens path for reading.
func (*Opener) Open(path string) (io.ReadCloser, error) { return os.Open(path) }

// Close is a no-op.
func (*Opener) Close() {}

// Mkdir creates one directory.
func Mkdir(path string) error { return os.Mkdir(path, 0o777) }

// Remove removes a file, a symlink or an empty directory.
func Remove(path string) error { return os.Remove(path) }

// Rename moves a file or a symlink, replacing any existing destination.
func Rename(oldPath, newPath string) error { return os.Rename(oldPath, newPath) }

// CopyMetadata always returns false, because ACLs cannot be copied on these platforms.
func CopyMetadata(_, _ *os.File) bool { return false }
