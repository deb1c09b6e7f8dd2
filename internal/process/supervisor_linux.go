package process

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// defaultSupervisorName is argv[0] of an unconfined supervisor.
//
// A supervisor is this executable, re-executed as the parent of every process that one Host
// starts. As a subreaper it adopts orphans, so it can distinguish its Host's daemons from other
// processes. If errand is killed, the supervisor terminates them and then exits.
const defaultSupervisorName = "errand-supervisor"

// The check runs in init, not in main, so that the supervisor works in any program that embeds
// errand. This package has few imports and is initialized early, so a supervisor skips the
// initialization of most other packages.
func init() { RunIfSupervisor(defaultSupervisorName, nil) }

// SetupFunc confines a supervisor according to config, and returns files to send to the parent. It
// runs on the thread that starts every command, so commands inherit per-thread restrictions.
type SetupFunc func(config []byte) (forParent []*os.File, err error)

// RunIfSupervisor returns immediately unless this process was started as the supervisor called
// name. In that case it calls setup, which may be nil, serves its Host's requests and exits.
func RunIfSupervisor(name string, setup SetupFunc) {
	if len(os.Args) != 1 || os.Args[0] != name {
		return
	}
	const controlFD = 3
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // otherwise ps shows "exe"
	// Catch these signals instead of ignoring them, because children inherit SIG_IGN.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	setCloseOnExec(controlFD)
	_ = syscall.SetNonblock(controlFD, true) // a blocking read would occupy the only runtime P

	s := &supervisorServer{control: os.NewFile(controlFD, "control"), commandSockets: map[int]*os.File{}}
	s.stateChanged.L = &s.mu
	startRequests := make(chan []*os.File)
	go s.serveStartRequests(setup, startRequests)
	go s.reapChildren()
	for {
		message, files, err := receiveMessage(s.control)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			s.terminateDescendants()
			syscall.Exit(0) // os.Exit would run the hooks of an instrumented build
		case len(files) > 0:
			startRequests <- files
		default:
			var signalRequest supervisorRequest
			if _, err := binary.Decode(message, binary.NativeEndian, &signalRequest); err == nil && signalRequest.Group > 1 {
				_ = syscall.Kill(-int(signalRequest.Group), syscall.Signal(signalRequest.Signal))
			}
		}
	}
}

// setCloseOnExec sets FD_CLOEXEC on every descriptor >= firstFD, so that commands inherit neither
// the control socket nor a descriptor leaked by errand's parent.
func setCloseOnExec(firstFD int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= firstFD {
			syscall.CloseOnExec(fd)
		}
	}
}

type supervisorServer struct {
	control *os.File

	mu              sync.Mutex
	stateChanged    sync.Cond
	commandSockets  map[int]*os.File // by PID
	requestCount    int64
	mayHaveChildren bool // child processes may exist
	terminating     bool
}

func (s *supervisorServer) serveStartRequests(setup SetupFunc, startRequests <-chan []*os.File) {
	runtime.LockOSThread()
	message := readyMessage
	var files []*os.File
	config, err := io.ReadAll(os.Stdin)
	if err == nil && setup != nil {
		files, err = setup(config)
	}
	if err != nil {
		message = err.Error()
	}
	if sendMessage(s.control, []byte(message), files) != nil || err != nil {
		syscall.Exit(1)
	}
	closeFiles(files...)
	for files := range startRequests {
		last := len(files) - 1
		s.startCommand(files[:last], files[last])
	}
}

func (s *supervisorServer) startCommand(stdio []*os.File, socket *os.File) {
	cmd, err := decodeCommand(socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requestCount++
	pid := 0
	if err == nil && !s.terminating {
		pid, err = syscall.ForkExec(cmd.Path, cmd.Argv, &syscall.ProcAttr{
			Dir: cmd.Dir, Env: cmd.Env, Files: getDescriptors(stdio), Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	closeFiles(stdio...)
	if pid == 0 {
		errno := syscall.ECANCELED
		errors.As(err, &errno)
		_, _ = socket.Write(encodeMessage(supervisorReply{Errno: int64(errno)}))
		closeFiles(socket)
		return
	}
	_, _ = socket.Write(encodeMessage(supervisorReply{PID: int64(pid)})) // if the parent has exited, reading the control socket fails
	s.commandSockets[pid] = socket
	s.mayHaveChildren = true
	s.stateChanged.Broadcast()
}

func (s *supervisorServer) reapChildren() {
	for {
		s.mu.Lock()
		for !s.mayHaveChildren {
			s.stateChanged.Wait()
		}
		s.mu.Unlock()
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WALL, nil)

		s.mu.Lock()
		exitReply := supervisorReply{ExitCode: int64(getExitCode(status))}
		s.mayHaveChildren = hasChildren()
		if !s.mayHaveChildren {
			exitReply.FinishedCount = s.requestCount
		}
		if socket, ok := s.commandSockets[pid]; ok {
			_, _ = socket.Write(encodeMessage(exitReply))
			closeFiles(socket)
			delete(s.commandSockets, pid)
		}
		s.mu.Unlock()
	}
}

func hasChildren() bool {
	var info unix.Siginfo
	return !errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil), unix.ECHILD)
}

// terminateDescendants returns when the supervisor has no descendants. It sends SIGKILL
// repeatedly, because a process can fork after it is listed and before it is killed.
func (s *supervisorServer) terminateDescendants() {
	s.mu.Lock()
	s.terminating = true
	s.mu.Unlock()
	mayHaveChildren := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.mayHaveChildren
	}
	if mayHaveChildren() {
		signalDescendants(syscall.SIGTERM)
	}
	for startTime := time.Now(); mayHaveChildren(); time.Sleep(2 * time.Millisecond) {
		if time.Since(startTime) > stopGracePeriod {
			signalDescendants(syscall.SIGKILL)
		}
	}
}

// signalDescendants sends signal to each descendant process group, which the kernel does
// atomically. The groups contain no unrelated process, because each command has its own session.
func signalDescendants(signal syscall.Signal) {
	for group := range DescendantGroups() {
		_ = syscall.Kill(-group, signal)
	}
}
