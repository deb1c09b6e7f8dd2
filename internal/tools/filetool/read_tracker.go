package filetool

import (
	"fmt"
	"math"
	"sync"

	"github.com/errand/errand/internal/base/fileutil"
)

const throughEOF = math.MaxInt

// readTracker records how much of each file the model has read, so that it cannot overwrite unread content.
type readTracker struct {
	mu     sync.Mutex
	byPath map[string]readRecord
}

type readRecord struct {
	version   fileutil.Fingerprint
	lineCount int // number of consecutive lines read from line 1
}

// recordRead records that the model read the one-based lines [firstLine, lastLine] of this version of path.
func (s *readTracker) recordRead(path string, version fileutil.Fingerprint, firstLine, lastLine int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record := s.byPath[path]
	if !record.version.SameContent(version) {
		record = readRecord{version: version}
	}
	if firstLine-1 <= record.lineCount {
		record.lineCount = max(record.lineCount, lastLine)
	}
	if s.byPath == nil {
		s.byPath = map[string]readRecord{}
	}
	s.byPath[path] = record
}

// checkFullyRead returns an error unless t is missing, is empty, or has been read completely in
// its current version.
func (s *readTracker) checkFullyRead(t targetPath, version fileutil.Fingerprint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch record, ok := s.byPath[t.resolvedPath]; {
	case version.Size == 0:
	case !ok:
		return fmt.Errorf("%s exists and you have not read it; Read it first, or use Edit", t.name)
	case !record.version.SameContent(version):
		return fmt.Errorf("%s has changed since you read it; Read it again, or use Edit", t.name)
	case record.lineCount != throughEOF:
		return fmt.Errorf("you have read only part of %s; use Edit, or Read from offset %d first", t.name, record.lineCount+1)
	}
	return nil
}
