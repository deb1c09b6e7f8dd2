package process

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Confinement configures a Host's supervisor as a sandbox. Every process that the Host starts
// inherits the restrictions that the supervisor applies to itself.
type Confinement struct {
	// Name must match the name that an init function passes to [RunIfSupervisor].
	Name string
	// Attr contains the supervisor's process attributes, such as namespace flags.
	Attr syscall.SysProcAttr
	// Config is passed to the supervisor's [SetupFunc]. OnReady receives the files that the
	// SetupFunc returns, which are closed when OnReady returns.
	Config  []byte
	OnReady func(files []*os.File) error
}

// Standby is a supervisor that is started early, concurrently with the computation of its
// [Confinement.Config].
type Standby struct {
	awaitLaunch func() (*supervisorClient, error)
	claimed     atomic.Bool
}

// NewStandby starts the supervisor called name with attr, in the background. The caller must pass
// the result to [NewConfinedHost] or call [Standby.Release].
func NewStandby(name string, attr syscall.SysProcAttr) *Standby {
	s := &Standby{awaitLaunch: sync.OnceValues(func() (*supervisorClient, error) { return launchSupervisor(name, attr) })}
	go s.awaitLaunch() //nolint:errcheck // claimSupervisor reads the result
	return s
}

// claimSupervisor returns the supervisor, or nil if it failed to start or is already claimed.
func (s *Standby) claimSupervisor() (client *supervisorClient) {
	if s != nil && !s.claimed.Swap(true) {
		client, _ = s.awaitLaunch()
	}
	return client
}

// Release terminates the supervisor, unless a Host has claimed it.
func (s *Standby) Release() {
	client := s.claimSupervisor()
	if client != nil {
		client.terminate()
	}
}

// NewConfinedHost is like [NewHost], but applies confinement to every process and starts the
// supervisor immediately. If standby is not nil, it must have been created with confinement.Name
// and confinement.Attr.
func NewConfinedHost(env []string, confinement Confinement, standby *Standby) (*Host, error) {
	client, err := setUpSupervisor(confinement, standby)
	if err != nil {
		return nil, err
	}
	host := NewHost(env)
	host.tree = processTree{confinement, client}
	return host, nil
}

// CanStart reports whether the kernel permits starting a process with attr. It executes no
// program.
func CanStart(attr syscall.SysProcAttr) bool {
	// Only exec, the last step, can fail with ENOTDIR.
	_, err := syscall.ForkExec(os.DevNull+"/none", []string{""}, &syscall.ProcAttr{Sys: &attr})
	return errors.Is(err, syscall.ENOTDIR)
}

// processTree tracks a Host's descendants through a supervisor process.
type processTree struct {
	confinement Confinement
	supervisor  *supervisorClient
}

// supervisorClient is the parent's connection to a supervisor process.
type supervisorClient struct {
	process *os.Process
	// config is the supervisor's stdin, which the supervisor reads until EOF.
	control, config *os.File
	exited          chan struct{}
	// If these counts are equal, every descendant of the supervisor has exited.
	requestCount, finishedCount atomic.Int64
}

func (t *processTree) spawnChild(cmd resolvedCommand, files [3]*os.File, isUnsupervised bool) (childHandle, error) {
	if t.confinement.Name == "" && (isUnsupervised || t.supervisor == nil && !canReexec()) {
		return startDirectChild(cmd, files[:], &syscall.SysProcAttr{})
	}
	if t.supervisor != nil {
		child, err := t.supervisor.spawnChild(cmd, files)
		if !errors.Is(err, syscall.EPIPE) {
			return child, err
		}
		t.terminate() // the supervisor was killed
	}
	client, err := setUpSupervisor(t.confinement, nil)
	if err != nil {
		return nil, err
	}
	t.supervisor = client
	return client.spawnChild(cmd, files)
}

const selfExecutable = "/proc/self/exe"

func canReexec() bool {
	_, err := os.Stat(selfExecutable)
	return err == nil
}

func (t *processTree) isIdle() bool {
	return t.supervisor == nil || t.supervisor.finishedCount.Load() == t.supervisor.requestCount.Load()
}

func (t *processTree) terminate() {
	if t.supervisor != nil {
		t.supervisor.terminate()
	}
}

func launchSupervisor(name string, attr syscall.SysProcAttr) (*supervisorClient, error) {
	control, childControl, err := newSocketPair(syscall.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer closeFiles(childControl)
	childConfig, config, err := os.Pipe()
	if err != nil {
		closeFiles(control)
		return nil, err
	}
	defer closeFiles(childConfig)
	// Each runtime P uses about 130 kB, and the supervisor needs no parallelism. GOGC=50 limits
	// its heap size, but is high enough that setup triggers no garbage collection.
	env := []string{"GOMAXPROCS=1", "GOGC=50", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	cmd := resolvedCommand{Path: selfExecutable, Dir: "/", Argv: []string{name}, Env: env}
	stdio, err := openStreams(Spec{Stdin: childConfig})
	var child directChild
	if err == nil {
		child, err = startDirectChild(cmd, append(stdio.files[:], childControl), &attr)
		stdio.closeChildEnds()
	}
	if err != nil {
		closeFiles(control, config)
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	client := &supervisorClient{process: child.process, control: control, config: config, exited: make(chan struct{})}
	go func() {
		_, _ = child.waitForExit() // each command's exit code arrives on its own socket
		close(client.exited)
	}()
	return client, nil
}

func setUpSupervisor(c Confinement, standby *Standby) (client *supervisorClient, err error) {
	name := cmp.Or(c.Name, defaultSupervisorName)
	client = standby.claimSupervisor()
	if client == nil {
		client, err = launchSupervisor(name, c.Attr)
		if err != nil {
			return nil, err
		}
	}
	_, _ = client.config.Write(c.Config) // if the supervisor has exited, reading the control socket fails
	closeFiles(client.config)
	message, files, err := receiveMessage(client.control)
	if err == nil && string(message) != readyMessage {
		err = errors.New(string(message))
	}
	if err == nil && c.OnReady != nil {
		err = c.OnReady(files)
	}
	closeFiles(files...)
	if err != nil {
		client.terminate()
		return nil, fmt.Errorf("setting up %s: %w", name, err)
	}
	return client, nil
}

// terminate closes the control socket and waits for the supervisor to exit, killing it after a
// timeout. The supervisor receives the same EOF if this process is killed.
func (s *supervisorClient) terminate() {
	if raw, err := s.control.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	closeFiles(s.control, s.config)
	_ = s.process.Signal(syscall.SIGCONT)
	select {
	case <-s.exited:
	case <-time.After(3 * stopGracePeriod):
		_ = s.process.Kill()
	}
}

func (s *supervisorClient) spawnChild(cmd resolvedCommand, files [3]*os.File) (childHandle, error) {
	socket, childSocket, err := newSocketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	err = sendMessage(s.control, encodeMessage(supervisorRequest{}), append(files[:], childSocket))
	closeFiles(childSocket)
	c := &supervisedChild{supervisor: s, socket: socket}
	if err == nil {
		s.requestCount.Add(1)
		err = c.startCommand(cmd)
	}
	if err != nil {
		closeFiles(socket)
		return nil, err
	}
	return c, nil
}

// supervisedChild is a child of the supervisor. Its socket transmits the command to the
// supervisor, and the start and exit replies to the parent.
type supervisedChild struct {
	supervisor *supervisorClient
	socket     *os.File
	pid        int64
}

func (c *supervisedChild) startCommand(cmd resolvedCommand) error {
	const replyTimeout = 10 * time.Second
	_ = c.socket.SetDeadline(time.Now().Add(replyTimeout))
	defer c.socket.SetDeadline(time.Time{}) //nolint:errcheck // sockets support deadlines
	encodedCommand, err := cmd.encode()
	if err != nil {
		return err
	}
	if _, err := c.socket.Write(encodedCommand); err != nil {
		return err
	}
	var startReply supervisorReply
	if err := binary.Read(c.socket, binary.NativeEndian, &startReply); err != nil {
		return fmt.Errorf("no reply from errand's supervisor: %w", err)
	}
	c.pid = startReply.PID
	if startReply.Errno != 0 {
		return syscall.Errno(startReply.Errno)
	}
	return nil
}

func (c *supervisedChild) waitForExit() (int, error) {
	defer c.socket.Close()
	var exitReply supervisorReply
	if err := binary.Read(c.socket, binary.NativeEndian, &exitReply); err != nil {
		return -1, errors.New("errand's supervisor was killed while the command ran")
	}
	if exitReply.FinishedCount > 0 {
		c.supervisor.finishedCount.Store(exitReply.FinishedCount)
	}
	return int(exitReply.ExitCode), nil
}

func (c *supervisedChild) signalGroup(shouldKill bool) {
	// The send fails only if the supervisor is exiting, which also terminates its children.
	_ = sendMessage(c.supervisor.control, encodeMessage(supervisorRequest{Group: c.pid, Signal: int64(getStopSignal(shouldKill))}), nil)
}
