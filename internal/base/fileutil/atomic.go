package fileutil

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteAtomic replaces path by renaming a temporary file over it, so that path
// has either its old content or all of data, even if the process is killed. The
// umask applies to perm.
func WriteAtomic(path string, data []byte, perm fs.FileMode) error {
	return writeInParent(path, data, perm, nil)
}

// WriteAtomicIn is [WriteAtomic] for a name that cannot escape root.
func WriteAtomicIn(root *os.Root, name string, data []byte, perm fs.FileMode) error {
	return writeAndRename(root, name, data, perm, nil)
}

// WriteDurable is [WriteAtomic] for files that cannot be regenerated: it sets
// exactly mode, and flushes data to disk before the rename.
func WriteDurable(path string, data []byte, mode fs.FileMode) error {
	return writeInParent(path, data, 0o600, func(file *os.File) error { return errors.Join(file.Chmod(mode), file.Sync()) })
}

// TempSibling returns a random hidden path in the directory of path, for a
// temporary file that will be renamed to path.
func TempSibling(path string) string {
	return filepath.Join(filepath.Dir(path), ".errand-"+rand.Text()[:12])
}

func writeInParent(path string, data []byte, perm fs.FileMode, beforeClose func(*os.File) error) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := writeAndRename(parent, filepath.Base(path), data, perm, beforeClose); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func writeAndRename(root *os.Root, name string, data []byte, perm fs.FileMode, beforeClose func(*os.File) error) error {
	tempName := TempSibling(name)
	file, err := root.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && beforeClose != nil {
		err = beforeClose(file)
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = root.Rename(tempName, name)
	}
	if err != nil {
		_ = root.Remove(tempName)
	}
	return err
}
