package fileutil

import (
	"io/fs"
	"time"

	"github.com/djherbis/times"
)

// Fingerprint identifies one version of a file by its metadata. It is comparable,
// and its zero value represents a missing file. Two writes within one tick of the
// file system's clock can leave it unchanged.
type Fingerprint struct {
	// Mode holds the permission bits of a regular file, and the type of any other.
	Mode fs.FileMode
	Size int64
	// ModTime and ChangeTime are in Unix nanoseconds. ChangeTime is positive for a
	// file that exists, and no process can set it; on Windows it equals ModTime.
	ModTime, ChangeTime int64
	// Inode is 0 on Windows.
	Inode uint64
}

// Exists reports whether f describes an existing file.
func (f Fingerprint) Exists() bool { return f != Fingerprint{} }

// SameContent reports whether f and other have the same inode, size and
// modification time. Unlike ==, it ignores metadata changes such as chmod.
func (f Fingerprint) SameContent(other Fingerprint) bool {
	return f.Inode == other.Inode && f.Size == other.Size && f.ModTime == other.ModTime
}

// BirthTime returns when path was created, without following a final symlink.
// isKnown is false if path is missing or its file system records no birth time.
func BirthTime(path string) (birthTime time.Time, isKnown bool) {
	info, err := times.Lstat(path)
	if err != nil || !info.HasBirthTime() {
		return time.Time{}, false
	}
	return info.BirthTime(), info.BirthTime().Unix() > 0
}
