package process

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// HideEnvironment zeroes the contents of /proc/PID/environ for this process, and makes its memory
// unreadable to other processes of the same user. os.Getenv still works, because the Go runtime
// has a copy. The effect is process-wide, so only a main package should call it.
func HideEnvironment() error {
	return errors.Join(zeroEnvironment(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

func zeroEnvironment() error {
	const envStart, envEnd = 50, 51
	stat := readStat("self")
	start := stat.getField(envStart)
	end := stat.getField(envEnd)
	if start == 0 {
		return nil // /proc is not mounted, so the environment is not exposed
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	_, err = memory.WriteAt(make([]byte, end-start), start)
	return err
}
