//go:build !linux

package nofollow

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// ListDir calls visitEntry with the path and type of each entry of the directory path, in unspecified
// order, until visitEntry returns false.
func ListDir(path string, visitEntry func(path string, fileType fs.FileMode) bool) error {
	dir, err := OpenDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		entries, err := dir.ReadDir(256)
		for _, entry := range entries {
			if !visitEntry(filepath.Join(path, entry.Name()), entry.Type()) {
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
