//go:build linux

package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// scratchVariable is the environment variable that passes the scratch directory to the isolated
// process.
const scratchVariable = "ERRAND_BENCH_SCRATCH"

// GetScratchDir returns the directory that was passed to NewIsolatedCommand, or "" in the parent
// process.
func GetScratchDir() string { return os.Getenv(scratchVariable) }

// NewIsolatedCommand returns a command that re-executes this program with env in a loopback-only
// network namespace. It runs as a non-root user, because Claude Code refuses to skip permissions as
// root.
func NewIsolatedCommand(scratchDir string, env []string) *exec.Cmd {
	const user = 1000
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = slices.Concat(env, []string{scratchVariable + "=" + scratchDir})
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getgid(), Size: 1}},
		// CAP_NET_ADMIN enables the loopback interface. CAP_SYS_PTRACE reads the memory statistics of
		// non-dumpable processes.
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE},
	}
	return cmd
}

// RunIsolated runs cmd, which must come from NewIsolatedCommand, and waits for it to exit.
func RunIsolated(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("creating a network namespace, which requires unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}

// InitNamespace enables the loopback interface and clears the ambient capabilities. Only child
// processes started from the calling goroutine are guaranteed to inherit none.
func InitNamespace() error {
	addresses, err := net.InterfaceAddrs()
	if err != nil || len(addresses) > 0 {
		return errors.Join(err, errors.New("not in a new network namespace; unset "+scratchVariable))
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return fmt.Errorf("enabling the loopback interface: %w", err)
	}
	runtime.LockOSThread()
	return unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
}
