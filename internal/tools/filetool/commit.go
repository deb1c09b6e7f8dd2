package filetool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/nofollow"
)

// editMutex is held from reading a file until it is written, so that subagents and other runs in
// this process cannot overwrite each other's edits.
var editMutex sync.Mutex

// transaction records a rollback function for each file operation.
type transaction struct {
	rollbacks      []func() error
	pendingDeletes []string // renamed files to delete once every change has succeeded
}

func commitChanges(changes []*fileChange) error {
	var tx transaction
	for _, c := range changes {
		if err := tx.applyChange(c); err != nil {
			for _, rollback := range slices.Backward(tx.rollbacks) {
				if undoErr := rollback(); undoErr != nil {
					err = fmt.Errorf("%w; rollback also failed (%w); check the affected files", err, undoErr)
				}
			}
			return err
		}
	}
	for _, path := range tx.pendingDeletes {
		_ = nofollow.Remove(path) // needs only the permission that the rename already had
	}
	return nil
}

func (tx *transaction) applyChange(c *fileChange) (err error) {
	path := c.file.resolvedPath
	switch {
	case c.isDeletion:
		tx.pendingDeletes = append(tx.pendingDeletes, fileutil.TempSibling(path))
		err = tx.renameFile(path, tx.pendingDeletes[len(tx.pendingDeletes)-1])
	case c.info == nil:
		err = tx.createFile(path, c.newData)
	case !bytes.Equal(c.data, c.newData):
		err = replaceContent(path, c.data, c.newData)
		if err == nil {
			tx.rollbacks = append(tx.rollbacks, func() error { return replaceContent(path, c.newData, c.data) })
		}
	}
	if err != nil {
		return c.file.wrapError(err)
	}
	if c.moveTo != nil {
		err = tx.mkdirAll(filepath.Dir(c.moveTo.resolvedPath))
		if err == nil {
			err = tx.renameFile(path, c.moveTo.resolvedPath)
		}
		if err != nil {
			return c.moveTo.wrapError(err)
		}
	}
	return nil
}

func (tx *transaction) renameFile(source, destination string) error {
	err := nofollow.Rename(source, destination)
	if err == nil {
		tx.rollbacks = append(tx.rollbacks, func() error { return nofollow.Rename(destination, source) })
	}
	return err
}

func (tx *transaction) createFile(path string, data []byte) error {
	if err := tx.mkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := nofollow.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	tx.rollbacks = append(tx.rollbacks, func() error { return nofollow.Remove(path) })
	_, err = file.Write(data)
	return cmp.Or(err, file.Close())
}

func (tx *transaction) mkdirAll(dir string) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := tx.mkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	err := nofollow.Mkdir(dir)
	if err == nil {
		tx.rollbacks = append(tx.rollbacks, func() error { return nofollow.Remove(dir) })
	}
	return err
}

// replaceContent replaces the content of path, and keeps the old content on failure. It prefers an
// atomic rename, and overwrites in place if a new file cannot have the same metadata.
func replaceContent(path string, oldContent, newContent []byte) error {
	file, err := nofollow.Open(path, os.O_WRONLY, 0) // also rejects a read-only file
	if err != nil {
		return err
	}
	if done, err := replaceByRename(file, newContent); done || err != nil {
		file.Close()
		return err
	}
	return cmp.Or(overwriteInPlace(file, oldContent, newContent), file.Close())
}

func replaceByRename(originalFile *os.File, data []byte) (isReplaced bool, err error) {
	tempPath := fileutil.TempSibling(originalFile.Name())
	tempFile, err := nofollow.Open(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, nil // the directory may be read-only while the file is writable
	}
	_, err = tempFile.Write(data)
	canReplace := err == nil && nofollow.CopyMetadata(tempFile, originalFile)
	err = cmp.Or(err, tempFile.Close())
	if err == nil && canReplace && nofollow.Rename(tempPath, originalFile.Name()) == nil {
		return true, nil
	}
	_ = nofollow.Remove(tempPath)
	return false, err
}

// overwriteInPlace first writes the bytes beyond the old size, so that a full disk fails before
// any existing byte is modified.
func overwriteInPlace(file *os.File, oldContent, newContent []byte) error {
	commonSize := min(len(oldContent), len(newContent))
	if _, err := file.WriteAt(newContent[commonSize:], int64(commonSize)); err != nil {
		return errors.Join(err, file.Truncate(int64(len(oldContent))))
	}
	if _, err := file.WriteAt(newContent[:commonSize], 0); err != nil {
		_, undoErr := file.WriteAt(oldContent, 0)
		return errors.Join(err, undoErr, file.Truncate(int64(len(oldContent))))
	}
	return file.Truncate(int64(len(newContent)))
}
