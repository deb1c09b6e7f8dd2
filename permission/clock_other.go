//go:build !linux

package permission

import "time"

func readFileClock() time.Time { return time.Now() }
