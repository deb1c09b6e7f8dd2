// Package recorddir stores errand's records in a work tree whose other content is untrusted.
package recorddir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
)

// Dir is a directory in a work tree. Its methods do not follow symlinks, because a checkout could
// point one at a secret or at a file to overwrite.
type Dir struct {
	// Root is the real path of the work tree. Name is relative to Root.
	Root, Name string
}

// Path returns the absolute path of the file name, or of the directory if name is empty.
func (d Dir) Path(name string) string { return filepath.Join(d.Root, d.Name, name) }

// withRoot calls operation with the opened Root and the path of name relative to it.
func (d Dir) withRoot(name string, operation func(root *os.Root, name string) error) error {
	path := d.Path(name)
	if resolvedPath, err := pathutil.ResolveChecked(path); err == nil && resolvedPath != path {
		return fmt.Errorf("%s resolves through a symlink; replace the symlink with a regular file or directory", path)
	}
	root, err := os.OpenRoot(d.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	return operation(root, filepath.Join(d.Name, name))
}

// List returns the entries sorted by name, or nil if the directory does not exist.
func (d Dir) List() (entries []fs.DirEntry, err error) {
	if !d.Exists() {
		return nil, nil
	}
	err = d.withRoot("", func(root *os.Root, name string) error {
		entries, err = fs.ReadDir(root.FS(), filepath.ToSlash(name))
		return err
	})
	return entries, err
}

// Exists reports whether the directory exists.
func (d Dir) Exists() bool {
	info, err := os.Stat(d.Path(""))
	return err == nil && info.IsDir()
}

// Read returns the content of name, which must be a regular file of at most limit bytes.
func (d Dir) Read(name string, limit int64) (data []byte, err error) {
	err = d.withRoot(name, func(root *os.Root, relativePath string) error {
		file, err := root.OpenFile(relativePath, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a FIFO must not block
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
			return fmt.Errorf("%s is not a regular file of at most %d KiB", d.Path(name), limit>>10)
		}
		data, err = io.ReadAll(io.LimitReader(file, limit))
		return err
	})
	return data, err
}

// Write atomically replaces the file name with data, creating the directory if necessary.
func (d Dir) Write(name string, data []byte) error {
	return d.withRoot(name, func(root *os.Root, name string) error {
		if err := root.MkdirAll(d.Name, 0o777); err != nil {
			return err
		}
		return fileutil.WriteAtomicIn(root, name, data, 0o666)
	})
}

// CreateExclusive creates the empty file name. If it already exists, the error is [fs.ErrExist].
func (d Dir) CreateExclusive(name string) error {
	return d.withRoot(name, func(root *os.Root, name string) error {
		if err := root.MkdirAll(d.Name, 0o777); err != nil {
			return errors.New(err.Error()) // must not match fs.ErrExist, which means that name exists
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		return file.Close()
	})
}

// Remove deletes the file name.
func (d Dir) Remove(name string) error { return d.withRoot(name, (*os.Root).Remove) }
