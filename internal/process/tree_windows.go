package process

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// processTree is a job object. Windows terminates its processes when the handle is closed, either
// explicitly or because this process exits.
type processTree struct{ job windows.Handle }

func (t *processTree) spawnChild(cmd resolvedCommand, files [3]*os.File, _ bool) (childHandle, error) {
	if t.job == 0 {
		job, err := newKillOnCloseJob()
		if err != nil {
			return nil, err
		}
		t.job = job
	}
	// A nested job object is the equivalent of a process group.
	group, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	attr := &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	process, err := os.StartProcess(cmd.Path, cmd.Argv, &os.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Files: files[:], Sys: attr})
	if err != nil {
		_ = windows.CloseHandle(group)
		return nil, err
	}
	_ = process.WithHandle(func(handle uintptr) {
		// These calls fail if the process has already exited.
		_ = windows.AssignProcessToJobObject(t.job, windows.Handle(handle))
		_ = windows.AssignProcessToJobObject(group, windows.Handle(handle))
	})
	return directChild{process, os.NewFile(uintptr(group), "job")}, nil
}

func newKillOnCloseJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return job, err
}

func (t *processTree) isIdle() bool { return t.job == 0 }

func (t *processTree) terminate() {
	if t.job != 0 {
		_ = windows.CloseHandle(t.job)
		t.job = 0
	}
}

type directChild struct {
	process *os.Process
	group   *os.File
}

func (d directChild) waitForExit() (int, error) {
	defer d.group.Close()
	state, err := d.process.Wait()
	if err != nil {
		return -1, err
	}
	return state.ExitCode(), nil
}

func (d directChild) signalGroup(bool) {
	if raw, err := d.group.SyscallConn(); err == nil {
		_ = raw.Control(func(job uintptr) { _ = windows.TerminateJobObject(windows.Handle(job), 1) })
	}
	_ = d.process.Kill()
}

// flush waits up to stopGracePeriod for copyPipe to finish, because a pipe read cannot be
// interrupted on Windows.
func (o *outputCopier) flush() {
	select {
	case <-o.copyDone:
	case <-time.After(stopGracePeriod):
	}
}

func (o *outputCopier) drainPipe([]byte) {}
