package server

import (
	"context"
	"io"
	"net/http"
	"time"
)

const (
	eventStreamType = "text/event-stream"
	// heartbeatInterval is the period of the SSE comments that stop proxies from closing an idle stream
	// and that detect a disconnected client.
	heartbeatInterval = 15 * time.Second
	// writeTimeout is the deadline for one write to a client. After a timeout, the client can resume with
	// Last-Event-ID.
	writeTimeout = time.Minute
)

// deadlineWriter writes to a response with a deadline of writeTimeout for each write.
type deadlineWriter struct{ w http.ResponseWriter }

func (c deadlineWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(writeTimeout))
	return c.w.Write(data)
}

// streamEvents sends events from offset until the journal ends or the client disconnects.
func streamEvents(ctx context.Context, w http.ResponseWriter, status int, events *journal, offset int64) {
	w.Header().Set("Content-Type", eventStreamType)
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(status)
	out := deadlineWriter{w}
	buffer := make([]byte, 16<<10)
	heartbeatTimer := time.NewTimer(heartbeatInterval)
	defer heartbeatTimer.Stop()
	for {
		head, changed := events.watchPosition()
		if _, err := io.CopyBuffer(out, events.newSectionReader(offset, head.size), buffer); err != nil {
			panic(http.ErrAbortHandler) // the client would interpret a normal EOF as the end of the run
		}
		offset = head.size
		if head.hasEnded || http.NewResponseController(w).Flush() != nil {
			return
		}
		heartbeatTimer.Reset(heartbeatInterval)
		select {
		case <-changed:
		case <-heartbeatTimer.C:
			_, _ = io.WriteString(out, ": alive\n\n") // the next Flush reports any error
		case <-ctx.Done():
			return
		}
	}
}
