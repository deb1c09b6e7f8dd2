package snapshot

import (
	"os"
	"sync"
	"time"
)

// writeLease keeps the modification time of path at the latest time at which the run could have
// written a file. If errand is killed, that time separates its changes from later ones.
type writeLease struct {
	path string

	mu           sync.Mutex
	holderCount  int
	renewalTimer *time.Timer
}

func (l *writeLease) acquire() (release func()) {
	l.renew(1)
	return func() { l.renew(-1) }
}

func (l *writeLease) renew(holderDelta int) {
	const duration = 500 * time.Millisecond
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewalTimer != nil {
		l.renewalTimer.Stop()
	}
	expiry := time.Now()
	l.holderCount += holderDelta
	if l.holderCount > 0 {
		expiry = expiry.Add(duration)
		l.renewalTimer = time.AfterFunc(duration/2, func() { l.renew(0) })
	}
	_ = os.Chtimes(l.path, expiry, expiry) // on failure, undo reverts fewer files
}
