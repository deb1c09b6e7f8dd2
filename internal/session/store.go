package session

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"uuid"
)

const fileExtension = ".jsonl"

// Store manages the sessions under a state directory, such as ~/.local/state/errand.
// If Dir is empty, the store has no sessions and cannot save any.
type Store struct{ Dir string }

// ParseID validates id as a UUID and returns its canonical form.
func ParseID(id string) (string, error) {
	parsedID, err := uuid.Parse(strings.TrimSpace(id))
	if err != nil {
		return "", fmt.Errorf("%w: %q is not a UUID; generate one with uuidgen", ErrInvalidID, id)
	}
	return parsedID.String(), nil
}

// Create creates a session and records run. If id is empty, it generates a UUID. On errors other
// than ErrInvalidID and ErrExists, the caller should log a warning and use an in-memory session.
func (s Store) Create(id string, run Run) (*Session, error) {
	session, err := s.createSession(logRecord{Header: &headerRecord{Version: Version, ID: id, Run: run}, Time: getTimestamp()}, nil)
	if err != nil {
		return nil, err
	}
	session.Last = run
	session.unindexedCwd = run.Cwd
	return session, nil
}

// Fork copies the session ref, which may be locked, to a new session. If id is
// empty, it generates a UUID. The caller must then call [Session.Start].
func (s Store) Fork(ref, id string) (*Session, error) {
	log, err := s.Read(ref)
	if err != nil {
		return nil, err
	}
	firstRecord := log.records[0]
	firstRecord.Header = &headerRecord{Version: Version, ID: id, Run: firstRecord.Header.Run, ForkOf: log.ID}
	session, err := s.createSession(firstRecord, log.body)
	if err != nil {
		return nil, err
	}
	if err := s.copyInputs(session.ID, log.inputs); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	log.inputs = session.inputs
	return session.loadFromLog(log), nil
}

// Import stores log under its own ID and indexes it as the latest session in cwd.
// It is idempotent.
func (s Store) Import(log *Log, cwd string) error {
	session, err := s.createSession(log.records[0], log.body)
	if err == nil {
		err = session.Close()
	} else if errors.Is(err, ErrExists) {
		if storedLog, readErr := s.Read(log.ID); readErr == nil && slices.EqualFunc(storedLog.body, log.body, bytes.Equal) {
			err = nil
		} else {
			err = fmt.Errorf("%w: %s is already stored with different content; remove it first, or pass the file to --resume", ErrExists, log.ID)
		}
	}
	if err == nil {
		err = s.copyInputs(log.ID, log.inputs)
	}
	if err != nil {
		return err
	}
	return s.appendToIndex(cwd, log.ID)
}

func (s Store) createSession(firstRecord logRecord, body [][]byte) (_ *Session, err error) {
	id := uuid.New().String()
	if firstRecord.Header.ID != "" {
		id, err = ParseID(firstRecord.Header.ID)
		if err != nil {
			return nil, err
		}
	}
	firstRecord.Header.ID = id
	line, err := firstRecord.encodeLine()
	if err != nil {
		return nil, err
	}
	file, err := s.createLockedFile(id)
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(append(line, slices.Concat(body...)...)); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return &Session{ID: id, Path: file.Name(), store: s, ref: id, file: file, inputs: inputFiles{dir: s.inputsDir(id)}}, nil
}

// createLockedFile creates and locks the file for the new session id. It reuses an empty
// file left by a killed run.
func (s Store) createLockedFile(id string) (*lockedFile, error) {
	if err := s.makeDir(s.sessionsDir()); err != nil {
		return nil, err
	}
	errExists := fmt.Errorf("%w: %s; pass --resume to continue it, or choose another id", ErrExists, id)
	if info, err := os.Lstat(s.sessionPath(id)); err == nil && info.Size() > 0 {
		return nil, errExists
	}
	file, err := openLocked(s.sessionPath(id), os.O_CREATE)
	if errors.Is(err, ErrInUse) {
		return nil, errExists
	} else if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || info.Size() > 0 {
		_ = file.Close()
		return nil, errExists // another run created the session after the Lstat call
	}
	return file, nil
}

// Open locks the session ref for resuming. ref is an ID, a unique ID prefix or a
// file path. The caller must call [Session.Start] once the model is known.
func (s Store) Open(ref string) (*Session, error) {
	path, err := s.resolveRef(ref)
	if err != nil {
		return nil, err
	}
	file, err := openLocked(path, 0)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%w; pass --fork to resume a copy", pathErr)
	} else if err != nil {
		return nil, err
	}
	log, err := recoverFile(file.File)
	if err != nil {
		_ = file.Close()
		if _, readErr := s.Read(path); readErr == nil && errors.Is(err, ErrFormat) {
			err = fmt.Errorf("%w: %s must be UTF-8 to be appended to; pass --fork to resume a copy", ErrFormat, path)
		}
		return nil, err
	}
	log.inputs.dir = s.inputsDir(log.ID)
	session := &Session{ID: log.ID, Path: path, store: s, ref: log.ID, file: file}
	if path != s.sessionPath(log.ID) {
		session.ref = path
		if s.makeDir(s.sessionsDir()) == nil {
			_ = os.Symlink(path, s.sessionPath(log.ID)) // lets the ID resolve to this file, unless that ID is already stored
		}
	}
	return session.loadFromLog(log), nil
}

// recoverFile parses the locked file and prepares it for appending: it removes a
// truncated last line, or adds a missing final newline.
func recoverFile(file *os.File) (*Log, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, err
	}
	log, err := parseLog(file.Name(), data, (*Log).addRecord)
	switch {
	case err != nil:
	case len(log.data) < len(data):
		err = os.Truncate(file.Name(), int64(len(log.data)))
	case data[len(data)-1] != '\n':
		_, err = file.WriteString("\n")
	}
	return log, err
}

func (s *Session) loadFromLog(log *Log) *Session {
	s.Last = log.Last
	s.History = log.History
	s.history = slices.Clone(log.History)
	s.inputs = log.inputs
	return s
}

// Read parses the session ref without locking it.
func (s Store) Read(ref string) (*Log, error) {
	path, err := s.resolveRef(ref)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	log, err := Decode(path, file)
	if err == nil {
		log.inputs.dir = s.inputsDir(log.ID)
	}
	return log, err
}

// Remove deletes the session whose ID is or uniquely starts with prefix, and returns its ID.
// For a session file outside the store, it deletes the symlink and leaves the file.
func (s Store) Remove(prefix string) (string, error) {
	id, err := s.resolveIDPrefix(prefix)
	if err != nil {
		return "", err
	}
	path := s.sessionPath(id)
	file, err := openLocked(path, 0)
	if errors.Is(err, ErrInUse) {
		return "", fmt.Errorf("%w: %s is locked by another run; wait for it to finish", ErrInUse, id)
	}
	if err == nil {
		_ = file.File.Close() // Windows cannot delete an open file
		defer os.Remove(path + ".lock")
		defer file.Close()
	}
	return id, errors.Join(os.Remove(path), os.RemoveAll(s.inputsDir(id)))
}

// Has reports whether ref is the ID or a unique ID prefix of a stored session.
func (s Store) Has(ref string) bool {
	_, err := s.resolveIDPrefix(ref)
	return err == nil
}

// resolveRef returns the absolute path of the session file for ref.
func (s Store) resolveRef(ref string) (string, error) {
	path := ref
	id, err := s.resolveIDPrefix(ref)
	if err == nil {
		path = s.sessionPath(id)
	}
	info, statErr := os.Stat(path)
	switch {
	case statErr != nil && err != nil:
		return "", err
	case statErr != nil:
		return "", fmt.Errorf("%w: the file of session %s no longer exists", ErrNotFound, id)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%w: %q is neither an id nor a regular file", ErrNotFound, ref)
	case info.Size() > MaxSize:
		return "", newTooLargeError(path)
	}
	return filepath.Abs(path)
}

// resolveIDPrefix returns the only stored ID that starts with prefix.
func (s Store) resolveIDPrefix(prefix string) (string, error) {
	var matches []string
	if id, err := ParseID(prefix); err == nil {
		if _, err := os.Lstat(s.sessionPath(id)); err == nil && s.Dir != "" {
			return id, nil
		}
	} else if start := strings.ToLower(strings.TrimSpace(prefix)); start != "" && strings.Trim(start, "0123456789abcdef-") == "" {
		ids, err := s.listIDs()
		if err != nil {
			return "", err
		}
		matches = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, start) })
	}
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("%w: %q; run `errand sessions list --all` to list the ids", ErrNotFound, prefix)
	case 1:
		return matches[0], nil
	}
	return "", fmt.Errorf("%w: %d ids start with %q, such as %s and %s; use a longer prefix", ErrInvalidID, len(matches), prefix, matches[0], matches[1])
}

func (s Store) listIDs() ([]string, error) {
	if s.Dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(s.sessionsDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), fileExtension); ok && isID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func (s Store) makeDir(path string) error {
	if s.Dir == "" {
		return errors.New("neither HOME nor XDG_STATE_HOME is set")
	}
	return os.MkdirAll(path, 0o700)
}

func (s Store) sessionsDir() string          { return filepath.Join(s.Dir, "sessions") }
func (s Store) sessionPath(id string) string { return filepath.Join(s.sessionsDir(), id+fileExtension) }

func isID(name string) bool {
	_, err := uuid.Parse(name)
	return err == nil
}
