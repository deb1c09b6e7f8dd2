//go:build unix

package process

import (
	"os"
	"syscall"
	"time"
)

// directChild is a session leader that this process started without a supervisor.
type directChild struct{ process *os.Process }

func startDirectChild(cmd resolvedCommand, files []*os.File, attr *syscall.SysProcAttr) (directChild, error) {
	attr.Setsid = true
	process, err := os.StartProcess(cmd.Path, cmd.Argv, &os.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Files: files, Sys: attr})
	return directChild{process}, err
}

func (d directChild) waitForExit() (int, error) {
	state, err := d.process.Wait()
	if err != nil {
		return -1, err
	}
	return getExitCode(state.Sys().(syscall.WaitStatus)), nil
}

func (d directChild) signalGroup(shouldKill bool) {
	_ = syscall.Kill(-d.process.Pid, getStopSignal(shouldKill))
}

func getStopSignal(shouldKill bool) syscall.Signal {
	if shouldKill {
		return syscall.SIGKILL
	}
	return syscall.SIGTERM
}

func getExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// flush interrupts copyPipe and waits until it has drained the pipe.
func (o *outputCopier) flush() {
	_ = o.pipe.SetReadDeadline(time.Unix(1, 0)) // fails only if the pipe is already closed
	<-o.copyDone
}

// drainPipe copies the data that is buffered in the pipe, without blocking. It reads at most 1
// MiB, the maximum pipe capacity, so that it returns even if a background process writes
// continuously.
func (o *outputCopier) drainPipe(buffer []byte) {
	_ = o.pipe.SetReadDeadline(time.Time{})
	raw, err := o.pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for remaining := 1 << 20; remaining > 0; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			_, _ = o.Write(buffer[:n])
			remaining -= n
		}
	})
}
