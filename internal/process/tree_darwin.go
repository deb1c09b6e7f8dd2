package process

import (
	"bytes"
	"crypto/rand"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// processTree identifies descendants by an inherited environment variable and by session ID,
// because macOS reparents every orphan to launchd.
type processTree struct {
	markerVariable    string
	sessionStartTimes map[int]time.Time // start time by session ID, because IDs are reused
}

func (t *processTree) spawnChild(cmd resolvedCommand, files [3]*os.File, isUnsupervised bool) (childHandle, error) {
	if isUnsupervised {
		return startDirectChild(cmd, files[:], &syscall.SysProcAttr{})
	}
	if t.markerVariable == "" {
		t.markerVariable = "ERRAND_PROCESS_TREE_" + rand.Text() + "=1"
		t.sessionStartTimes = map[int]time.Time{}
	}
	cmd.Env = append(cmd.Env, t.markerVariable)
	child, err := startDirectChild(cmd, files[:], &syscall.SysProcAttr{})
	if err == nil {
		t.sessionStartTimes[child.process.Pid] = time.Now()
	}
	return child, err
}

func (t *processTree) isIdle() bool { return t.markerVariable == "" }

func (t *processTree) terminate() {
	if t.markerVariable == "" || !t.signalAll(syscall.SIGTERM) {
		return
	}
	startTime := time.Now()
	signal := syscall.Signal(0)
	for time.Since(startTime) < 3*stopGracePeriod && t.signalAll(signal) {
		time.Sleep(20 * time.Millisecond)
		if time.Since(startTime) > stopGracePeriod {
			signal = syscall.SIGKILL
		}
	}
}

// signalAll sends signal to every process in the tree, and reports whether any received it.
func (t *processTree) signalAll(signal syscall.Signal) (found bool) {
	const zombie = 5
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	for _, process := range processes {
		if pid := int(process.Proc.P_pid); process.Proc.P_stat != zombie && t.containsProcess(pid) {
			found = syscall.Kill(pid, signal) == nil || found
		}
	}
	return found
}

func (t *processTree) containsProcess(pid int) bool {
	// A session ID is assumed not to be reused within a minute of the command's start.
	if session, err := unix.Getsid(pid); err == nil && time.Since(t.sessionStartTimes[session]) < time.Minute {
		return true
	}
	argsAndEnv, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(argsAndEnv, []byte(t.markerVariable))
}
