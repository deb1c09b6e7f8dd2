package cli

import (
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/errand/errand/agent"
)

// deadlineWriter prevents a stalled reader from blocking a run past its time limit. A write
// that times out remains blocked, so the caller must not write again or reuse the buffer.
type deadlineWriter struct {
	file     *os.File
	deadline time.Time
}

func (a *app) withWriteDeadline(file *os.File) io.Writer {
	if a.flags.MaxTime == 0 {
		return file
	}
	return deadlineWriter{file, time.Now().Add(a.flags.MaxTime)}
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	// The result of a timed-out run is written after the deadline.
	const gracePeriod = time.Second
	done := make(chan error, 1)
	go func() {
		_, err := w.file.Write(p)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return 0, err
		}
		return len(p), nil
	case <-time.After(max(time.Until(w.deadline), 0) + gracePeriod):
		return 0, agent.Fail(agent.MaxTime, "the time limit was reached while a write to %s was blocked", filepath.Base(w.file.Name()))
	}
}
