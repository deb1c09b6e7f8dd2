package bashtool

import (
	"errors"
	"io"
	"os"
	"sync"
)

const (
	maxOutputFileSize = 8 << 20
	maxSavedFiles     = 8
)

func (s *Shell) createFile(pattern string) (*os.File, error) {
	if s.TempDir == nil {
		return nil, errors.New("this run has no temp directory")
	}
	dir, err := s.TempDir()
	if err != nil {
		return nil, err
	}
	return os.CreateTemp(dir, pattern)
}

// savedOutputFiles retains the newest maxSavedFiles output files and deletes older ones.
type savedOutputFiles struct {
	mu    sync.Mutex
	names []string
}

func (s *savedOutputFiles) retainFile(file *os.File) {
	_ = file.Close() // a partially written file is still useful
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names = append(s.names, file.Name())
	if len(s.names) > maxSavedFiles {
		_ = os.Remove(s.names[0])
		s.names = s.names[1:]
	}
}

// truncatingLog truncates its file when it exceeds maxOutputFileSize. Write never fails, so that a
// full disk does not stop a background process.
type truncatingLog struct {
	file *os.File
	size int
}

func (l *truncatingLog) Write(p []byte) (int, error) {
	l.size += len(p)
	if l.size > maxOutputFileSize {
		l.size = len(p)
		_ = l.file.Truncate(0)
		_, _ = l.file.Seek(0, io.SeekStart)
		_, _ = l.file.WriteString("[earlier output was truncated]\n")
	}
	_, _ = l.file.Write(p)
	return len(p), nil
}
