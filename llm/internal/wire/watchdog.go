package wire

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"time"
)

const (
	noTimeout = time.Duration(math.MaxInt64)
	// maxIdlePeriods is the number of idle timeouts that may elapse with only keep-alives
	// or empty events. Servers send those during long reasoning, but gateways also send
	// them after the upstream has failed.
	maxIdlePeriods = 4
)

// watchdog cancels a request on a first-byte or idle timeout. After the first byte its
// timer runs only during reads, so a slow consumer does not cause a timeout.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer

	firstByteTimeout, idleTimeout time.Duration
	body                          io.Reader
	hasFirstByte                  bool
	// lastProgress is the time of the first byte, or of the last event with content.
	lastProgress time.Time
}

func newWatchdog(parent context.Context, firstByteTimeout, idleTimeout time.Duration) *watchdog {
	ctx, cancel := context.WithCancel(parent)
	return &watchdog{
		ctx: ctx, cancel: cancel, firstByteTimeout: firstByteTimeout, idleTimeout: idleTimeout,
		timer: time.AfterFunc(cmp.Or(firstByteTimeout, noTimeout), cancel),
	}
}

func (w *watchdog) resetTimer(limit time.Duration) { w.timer.Reset(cmp.Or(limit, noTimeout)) }

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel()
}

// Read reads from w.body. Response headers do not count as the first byte, because
// local servers send them before they process the prompt.
func (w *watchdog) Read(p []byte) (int, error) {
	if w.hasFirstByte {
		w.resetTimer(w.idleTimeout)
	}
	n, err := w.body.Read(p)
	if !w.hasFirstByte && n > 0 {
		w.hasFirstByte = true
		w.recordProgress()
	}
	if w.isProgressOverdue() {
		w.cancel()
	}
	if w.hasFirstByte {
		w.timer.Stop()
	}
	return n, err
}

func (w *watchdog) recordProgress() { w.lastProgress = time.Now() }

func (w *watchdog) isProgressOverdue() bool {
	return w.hasFirstByte && w.idleTimeout > 0 && time.Since(w.lastProgress)/maxIdlePeriods > w.idleTimeout
}

// describeTimeout returns an error that names the expired timeout, or err if none
// expired.
func (w *watchdog) describeTimeout(err error) error {
	switch {
	case w.ctx.Err() == nil:
		return err
	case w.isProgressOverdue():
		return fmt.Errorf("received no content for %d times %v (the idle timeout)", maxIdlePeriods, w.idleTimeout)
	case w.hasFirstByte:
		return fmt.Errorf("stalled for %v (the idle timeout)", w.idleTimeout)
	}
	return fmt.Errorf("received no data within %v (the first-byte timeout)", w.firstByteTimeout)
}
