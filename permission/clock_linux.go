package permission

import (
	"time"

	"golang.org/x/sys/unix"
)

// readFileClock reads the coarse clock that the kernel uses for file timestamps. It lags time.Now.
func readFileClock() time.Time {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil {
		return time.Now()
	}
	return time.Unix(now.Unix())
}
