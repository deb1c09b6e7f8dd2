// Package session stores each conversation in an append-only JSON Lines file.
package session

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
	"uuid"

	"github.com/gofrs/flock"

	"github.com/errand/errand/llm"
)

// Errors caused by the caller's input. Test for them with errors.Is.
var (
	ErrNotFound  = errors.New("no such session")
	ErrInvalidID = errors.New("invalid session id") // not a UUID, or an ambiguous prefix
	ErrExists    = errors.New("session exists")
	ErrInUse     = errors.New("session in use")
	ErrFormat    = errors.New("unreadable session")
)

var (
	errNoHeader     = errors.New("does not start with a session header; use a file written by `errand sessions export`")
	errSecondHeader = errors.New("duplicate session header")
)

// Session is an open session. It is safe for concurrent use. The first write
// error is returned once, and all later writes are skipped.
type Session struct {
	ID string
	// Path is empty if the session is not saved.
	Path string
	// Last and History hold their values from when the session was opened.
	Last    Run
	History []*llm.Message

	store  Store
	inputs inputFiles
	// ref identifies the session to Store.Open: its ID, or its path if it is outside the store.
	ref string

	mu   sync.Mutex
	file *lockedFile
	// writeFailed disables writes, because appending after a truncated line would corrupt the file.
	writeFailed bool
	history     []*llm.Message
	// unindexedCwd is the working directory to index when the first message is saved.
	// A run that saves no message must not be selected by --continue.
	unindexedCwd string
}

// NewInMemory returns an in-memory session. If id is empty, it generates a UUID.
func NewInMemory(id string, run Run, history []*llm.Message) *Session {
	if id == "" {
		id = uuid.New().String()
	}
	return &Session{ID: id, Last: run, History: history}
}

// Start records the start of a new run in a resumed or forked session.
func (s *Session) Start(run Run) error {
	return s.updateLocked(func() error {
		s.unindexedCwd = run.Cwd
		return s.writeRecord(logRecord{Run: &run})
	})
}

// Append adds a message to the history.
func (s *Session) Append(step Step) error {
	return s.updateLocked(func() error {
		s.history = append(s.history, step.Message)
		step.Message = quoteOpaque(step.Message)
		if err := s.writeRecord(logRecord{Step: &step}); err != nil || s.unindexedCwd == "" {
			return err
		}
		cwd := s.unindexedCwd
		s.unindexedCwd = ""
		if err := s.store.appendToIndex(cwd, s.ref); err != nil && s.ref == s.ID {
			return err // index errors are ignored for a file outside the store, which does not require HOME
		}
		return nil
	})
}

// Compact replaces the history. Retained messages, identified by pointer
// equality, are stored as index ranges instead of being rewritten.
func (s *Session) Compact(history []*llm.Message) error {
	return s.updateLocked(func() error {
		compaction := newCompaction(s.history, history)
		s.history = slices.Clone(history)
		return s.writeRecord(logRecord{Compaction: compaction})
	})
}

// RecordUsage records the usage of a request that is not part of the main conversation.
func (s *Session) RecordUsage(usageRecord UsageRecord) error {
	return s.updateLocked(func() error { return s.writeRecord(logRecord{Spend: &usageRecord}) })
}

// Finish records the outcome of a prompt. The session stays open for further prompts.
func (s *Session) Finish(outcome Outcome) error {
	return s.updateLocked(func() error {
		if n := len(s.history); n > 0 && s.history[n-1].Text() == outcome.Answer {
			outcome.Answer = ""
		}
		return s.writeRecord(logRecord{Outcome: &outcome})
	})
}

// Close closes the session file and releases its lock.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	return file.Close()
}

func (s *Session) updateLocked(applyChange func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil || s.writeFailed {
		return nil
	}
	if err := applyChange(); err != nil {
		s.writeFailed = true
		return fmt.Errorf("session write failed, so later messages are not saved: %w", err)
	}
	return nil
}

// writeRecord appends r in one system call, so the line survives a crash of this process.
// It omits fsync, which is far slower and protects only against a system crash.
func (s *Session) writeRecord(r logRecord) error {
	r.Time = getTimestamp()
	line, err := r.encodeLine()
	if err == nil {
		_, err = s.file.Write(line)
	}
	return err
}

func getTimestamp() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// lockedFile is a session file opened for appending, with an exclusive lock. The
// kernel releases the lock when the process exits, so it cannot become stale.
type lockedFile struct {
	*os.File
	lock *flock.Flock
}

func openLocked(path string, flag int) (*lockedFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|flag, 0o600)
	if err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	if runtime.GOOS == "windows" {
		lock = flock.New(path + ".lock") // Windows locks are mandatory and would block readers
	}
	isLocked, err := lock.TryLock()
	if err == nil && !isLocked {
		err = fmt.Errorf("%w: %s is locked by another run; wait for it to finish, or pass --fork", ErrInUse, path)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &lockedFile{file, lock}, nil
}

func (f *lockedFile) Close() error {
	return errors.Join(f.File.Close(), f.lock.Unlock())
}
