package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/nofollow"
)

// ConflictError lists files that were modified after the changes were recorded.
type ConflictError struct{ Names []string }

func (e *ConflictError) Error() string {
	return FormatNames(e.Names) + " changed after the snapshot was taken"
}

// FormatNames formats names for a message. It shows the first 8 and the number of remaining ones.
func FormatNames(names []string) string {
	const maxListed = 8
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

// Apply applies the changes to the tree at root. If a file there matches neither its Before nor
// its After version, nothing is written and the error is a [*ConflictError].
func (c Changes) Apply(root string) error {
	if err := c.checkApplicable(root); err != nil {
		return err
	}
	return c.writeFiles(root, time.Time{})
}

// checkApplicable returns an error if the changes cannot be applied to the tree at root.
func (c Changes) checkApplicable(root string) error {
	var conflicts []string
	for _, change := range c {
		if !change.After.isRestorable() {
			return fmt.Errorf("the snapshot has no copy of %s: it is unreadable or larger than %d MiB", change.Name, maxFileBytes>>20)
		}
		if !matchesAnyVersion(filepath.Join(root, change.Name), change.Before, change.After) || change.After.Exists() && c.hasPathConflict(root, change.Name) {
			conflicts = append(conflicts, change.Name)
		}
	}
	if len(conflicts) > 0 {
		return &ConflictError{conflicts}
	}
	return nil
}

// hasPathConflict reports whether other files prevent creating name: a file in place of a parent
// directory, or files inside a directory called name.
func (c Changes) hasPathConflict(root, name string) (conflict bool) {
	remains := func(name string) bool {
		i, found := slices.BinarySearchFunc(c, name, func(change Change, name string) int { return strings.Compare(change.Name, name) })
		return !found || c[i].After.Exists()
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if (Version{fingerprint: statFile(filepath.Join(root, dir))}).Exists() && remains(dir) {
			return true
		}
	}
	if targetDir := filepath.Join(root, name); statFile(targetDir).Mode.IsDir() {
		_ = fs.WalkDir(os.DirFS(targetDir), ".", func(inner string, entry fs.DirEntry, err error) error {
			conflict = conflict || err != nil || !entry.IsDir() && remains(name+"/"+inner)
			return nil
		})
	}
	return conflict
}

// writeFiles applies the changes without checking for conflicts. It deletes files first, because a
// file may replace a directory or the reverse. It then removes emptied directories, but only those
// created after since, because an older one may be a process's working directory.
func (c Changes) writeFiles(root string, since time.Time) (err error) {
	var removed []string
	for _, change := range c {
		if target := filepath.Join(root, change.Name); !change.After.Exists() && (Version{fingerprint: statFile(target)}).Exists() {
			err = errors.Join(err, nofollow.Remove(target))
			removed = append(removed, change.Name)
		}
	}
	for _, change := range c {
		if target := filepath.Join(root, change.Name); change.After.Exists() && !matchesAnyVersion(target, change.After) {
			if fileErr := change.After.replaceFile(target); fileErr != nil {
				err = errors.Join(err, fmt.Errorf("cannot write %s: %w", change.Name, fileErr))
			}
		}
	}
	for _, name := range removed {
		for dir := path.Dir(name); dir != "." && filepath.IsLocal(dir); dir = path.Dir(dir) {
			if target := filepath.Join(root, dir); !statFile(target).Mode.IsDir() || wasCreatedBefore(target, since) || nofollow.Remove(target) != nil {
				break
			}
		}
	}
	return err
}

// replaceFile atomically replaces target with v.
func (v Version) replaceFile(target string) error {
	data, err := v.readContent()
	if err != nil {
		return err
	}
	if err := makeDirs(filepath.Dir(target)); err != nil {
		return err
	}
	if statFile(target).Mode.IsDir() {
		removeEmptyDirs(target)
	}
	tempPath := fileutil.TempSibling(target)
	if v.isLink() {
		err = os.Symlink(string(data), tempPath)
	} else {
		err = v.createFile(tempPath, target, data)
	}
	if err == nil {
		err = nofollow.Rename(tempPath, target)
	}
	if err != nil {
		_ = nofollow.Remove(tempPath)
	}
	return err
}

func (v Version) createFile(path, replaced string, data []byte) error {
	file, err := nofollow.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if old, err := nofollow.Open(replaced, os.O_RDONLY, 0); err == nil {
		nofollow.CopyMetadata(file, old) // preserves the owner, if permitted
		old.Close()
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Chmod(v.Mode), file.Close())
}

func makeDirs(dir string) error {
	if dir == filepath.Dir(dir) || statFile(dir).Mode.IsDir() {
		return nil
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := nofollow.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func removeEmptyDirs(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmptyDirs(filepath.Join(dir, entry.Name()))
		}
	}
	_ = nofollow.Remove(dir)
}
