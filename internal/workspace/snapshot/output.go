package snapshot

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/pathutil"
)

// ReserveOutput creates or truncates path for [WriteOutput] and returns its real path. Call it
// before the run, so that an unwritable path fails early.
func ReserveOutput(path string) (_ string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return path, nil // a pipe can be opened for writing only once
	}
	path, err = pathutil.ResolveChecked(path)
	if err != nil {
		return "", err
	}
	return path, WriteOutput(path, nil)
}

// WriteOutput writes data to path. Outside /dev it does not follow symlinks, because a command
// could have replaced path with one.
func WriteOutput(path string, data []byte) error {
	open := nofollow.Open
	if strings.HasPrefix(path, "/dev/") {
		open = os.OpenFile
	}
	file, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Close())
}

// ListOpenOutputs returns the files that this process has open write-only, such as a redirected
// stdout. It returns nil except on Linux.
func ListOpenOutputs() (paths []string) {
	const descriptors = "/proc/self/fd/"
	entries, _ := os.ReadDir(descriptors)
	for _, fd := range entries {
		// The permission bits of each symlink reflect the descriptor's access mode.
		if info, err := fd.Info(); err == nil && info.Mode().Perm()&0o600 == 0o200 {
			if path, err := os.Readlink(descriptors + fd.Name()); err == nil && filepath.IsAbs(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
