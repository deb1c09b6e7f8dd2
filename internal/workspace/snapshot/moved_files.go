package snapshot

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/fileutil"
)

// findMovedIn returns the indexes of the changes that may have moved a file from a location
// outside the snapshot, as `mv ignored.db kept.db` does. Undo cannot move such a file back, so it
// must not delete it.
func (s *Snapshot) findMovedIn(changes Changes) map[int]bool {
	hasMissingOriginal := slices.ContainsFunc(s.metadata.Ignored, func(name string) bool { return statFile(filepath.Join(s.metadata.Root, name)) == fingerprint{} })
	contents := map[string]bool{}
	inodes := map[uint64]bool{}
	for _, change := range changes {
		if oldVersion := change.Before; !oldVersion.isRestorable() {
			hasMissingOriginal = true
		} else if oldVersion.Exists() {
			contents[oldVersion.id] = true
			inodes[oldVersion.Inode] = oldVersion.Inode != 0
		}
	}
	movedIn := map[int]bool{}
	start := s.getStartTime()
	for i, change := range changes {
		newVersion := change.After
		if !newVersion.Exists() || contents[newVersion.id] || inodes[newVersion.Inode] {
			continue
		}
		// A move between file systems or overlay layers preserves only the modification time, as does
		// extracting an archive.
		if wasCreatedBefore(filepath.Join(s.metadata.Root, change.Name), start) || hasMissingOriginal && newVersion.ModTime < start.UnixNano() {
			movedIn[i] = true
		}
	}
	return movedIn
}

// getStartTime returns the snapshot's creation time, on the coarse clock that file timestamps use.
func (s *Snapshot) getStartTime() time.Time {
	if birthTime, isKnown := fileutil.BirthTime(s.dir); isKnown {
		return birthTime
	}
	return s.metadata.Taken.Add(-timestampResolution)
}

// wasCreatedBefore returns false if the file system does not report birth times.
func wasCreatedBefore(path string, cutoff time.Time) bool {
	birthTime, isKnown := fileutil.BirthTime(path)
	return isKnown && birthTime.Before(cutoff)
}
