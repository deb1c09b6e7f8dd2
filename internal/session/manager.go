package session

import (
	"cmp"
	"errors"
	"os"
	"uuid"

	"github.com/errand/errand/agent"
)

// ManagerConfig selects the session of a run.
type ManagerConfig struct {
	Store Store
	// Dir is the working directory, and ExpandPath resolves a path against it.
	Dir        string
	ExpandPath func(string) string
	// Continue selects the latest session of Dir, and Resume a session by ID or path.
	Continue bool
	Resume   string
	// Fork copies the selected session instead of appending to it.
	Fork bool
	// NewID is the validated ID of a new or forked session. If empty, one is generated.
	NewID string
	// InMemory disables saving.
	InMemory bool
	Warn     func(string)
}

// Manager opens, records and closes the session of one agent. A session that cannot be
// written produces a warning, and the run continues in memory.
type Manager struct {
	config ManagerConfig
	id     string
	// resumedRef identifies the resumed session in the store, or is empty.
	resumedRef string
	// session is nil for a new session until Begin is called.
	session *Session
	created bool
	run     Run
	writer  EventWriter
}

// OpenManager opens the session to resume, if config selects one. It creates no new
// session; Begin does. The caller must call Close. The error is an *agent.Failure.
func OpenManager(config ManagerConfig) (*Manager, error) {
	ref := config.Resume
	if config.Continue {
		var err error
		ref, err = config.Store.Latest(config.Dir)
		if err != nil {
			return nil, toFailure(err)
		}
	}
	if ref == "" {
		return &Manager{config: config, id: cmp.Or(config.NewID, uuid.New().String())}, nil
	}
	// An ID takes precedence over a path, because a model could create a file with that name.
	path := config.ExpandPath(ref)
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !config.Store.Has(ref) {
		ref = path
	}
	resumedSession, err := resumeSession(config, ref)
	if err != nil {
		return nil, toFailure(err)
	}
	return &Manager{config: config, id: resumedSession.ID, resumedRef: ref, session: resumedSession}, nil
}

func resumeSession(c ManagerConfig, ref string) (resumedSession *Session, err error) {
	switch {
	case c.InMemory:
	case c.Fork:
		resumedSession, err = c.Store.Fork(ref, c.NewID)
	default:
		resumedSession, err = c.Store.Open(ref)
	}
	if resumedSession != nil || isUsageError(err) || errors.Is(err, ErrInUse) {
		return resumedSession, err
	}
	log, readErr := c.Store.Read(ref)
	if readErr != nil {
		return nil, readErr
	}
	if err != nil {
		c.Warn("this run is not saved: " + err.Error())
	}
	if c.Fork {
		return log.NewInMemorySession(c.NewID), nil
	}
	return log.NewInMemorySession(log.ID), nil
}

// ID returns the session's ID. It is valid before Begin.
func (m *Manager) ID() string { return m.id }

// Session returns the open session. For a new session, it returns nil before Begin.
func (m *Manager) Session() *Session { return m.session }

// IsResumed reports whether the session continues or forks an earlier one.
func (m *Manager) IsResumed() bool { return m.resumedRef != "" }

// LastModel returns the model of the resumed session's last run, or "".
func (m *Manager) LastModel() string {
	if !m.IsResumed() {
		return ""
	}
	return m.session.Last.Model
}

// ReadForkSourceID returns the ID of the session that this one is a fork of, or "".
func (m *Manager) ReadForkSourceID() string {
	if !m.config.Fork {
		return ""
	}
	log, err := m.config.Store.Read(m.resumedRef)
	if err != nil {
		return ""
	}
	return log.ID
}

// Begin records the start of run, and creates the session unless it is resumed.
func (m *Manager) Begin(run Run) error {
	m.run = run
	if m.IsResumed() {
		m.saveRun()
		return nil
	}
	m.session = NewInMemory(m.id, run, nil)
	if m.config.InMemory {
		return nil
	}
	createdSession, err := m.config.Store.Create(m.id, run)
	switch {
	case errors.Is(err, ErrExists):
		return toFailure(err)
	case err != nil:
		m.config.Warn("this session is not saved, and cannot be resumed: " + err.Error())
	default:
		m.session = createdSession
		m.created = true
	}
	return nil
}

// SaveModel records name as the model with which the session resumes.
func (m *Manager) SaveModel(name string) {
	m.run.Model = name
	m.saveRun()
}

func (m *Manager) saveRun() {
	if err := m.session.Start(m.run); err != nil {
		m.config.Warn("this run is not saved: " + err.Error())
	}
}

// SaveEvent calls [EventWriter.Save]. It must not be called concurrently with itself or ImportEvents.
func (m *Manager) SaveEvent(event agent.Event) error { return m.writer.Save(m.session, event) }

// ImportEvents calls [EventWriter.AppendEvents].
func (m *Manager) ImportEvents(events []agent.Event) error {
	return m.writer.AppendEvents(m.session, events)
}

// Close releases the session. It removes a new session without messages, which
// --continue would otherwise select.
func (m *Manager) Close() error {
	if !m.created && !m.IsResumed() {
		return nil
	}
	err := m.session.Close()
	if m.created && !m.writer.HasMessages {
		_, _ = m.config.Store.Remove(m.id)
	}
	return err
}

func isUsageError(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalidID) || errors.Is(err, ErrExists)
}

func toFailure(err error) error {
	if isUsageError(err) {
		return agent.Fail(agent.BadUsage, "%v", err)
	}
	return agent.Fail(agent.DuringExecution, "%v", err)
}
