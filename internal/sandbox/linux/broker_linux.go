package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/process"
)

// syscallBroker handles seccomp user notifications. If a security decision depends on the caller's
// memory, which could change after the check, the broker performs the system call itself.
type syscallBroker struct {
	Config
	notifyFD int
	ruleset  landlockRuleset
	// listeners is the set of Unix sockets that commands have bound, keyed by /proc link target.
	listeners map[string]bool
}

func formatFDPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// notification is struct seccomp_notif.
type notification struct {
	id               uint64
	pid, _           uint32
	syscallNumber, _ uint32
	_                uint64
	args             [6]uint64
}

// notificationResponse is struct seccomp_notif_resp.
type notificationResponse struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// addFDRequest is struct seccomp_notif_addfd.
type addFDRequest struct {
	id                             uint64
	flags, source, target, fdFlags uint32
}

func (b *syscallBroker) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b.notifyFD), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

func (b *syscallBroker) serveNotifications() {
	// After the listener is closed, intercepted system calls fail instead of blocking.
	defer unix.Close(b.notifyFD)
	for {
		var n notification
		switch err := b.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); {
		case err == nil:
			b.handleNotification(&n)
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT):
			return
		}
	}
}

func (b *syscallBroker) handleNotification(n *notification) {
	// By default, the kernel executes the system call after the broker's check.
	reply := notificationResponse{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	var err error
	switch n.syscallNumber {
	case unix.SYS_SOCKET:
		createSocket := b.createLoopbackSocket
		if uint32(n.args[0]) == unix.AF_UNIX {
			createSocket = b.createPlaceholderSocket
		}
		err = createSocket(n)
		if err == nil {
			return
		}
	case unix.SYS_OPENAT:
		if b.emulateTmpfile(n) {
			return
		}
	case unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO:
		err = checkSignalTarget(int(int32(n.args[0])))
	case unix.SYS_CONNECT, unix.SYS_BIND:
		if path, isUnix := n.readUnixPath(); isUnix && b.needsUnixSocketBroker() {
			reply.flags = 0
			err = b.replaceSocket(n, path)
		} else if n.syscallNumber == unix.SYS_CONNECT && !b.OpenNetwork {
			err = n.checkDestination()
		}
	case unix.SYS_LISTEN:
		if b.isBrokerListener(n) {
			reply.flags = 0
		}
	case amd64Access, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2:
		err = b.checkFileExists(n)
	default:
		reply.flags = 0
		err = b.changeAttributes(n)
	}
	if err != nil {
		errno := unix.EPERM
		errors.As(err, &errno)
		reply.flags = 0
		reply.errno = -int32(errno)
	}
	_ = b.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // fails if the caller has exited
}

// respondWithFD duplicates fd into the caller and returns it as the result of the system call.
func (b *syscallBroker) respondWithFD(n *notification, fd int, flags uint64) error {
	request := addFDRequest{id: n.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd), fdFlags: uint32(flags & unix.O_CLOEXEC)}
	return runWithSignalsBlocked(func() error { return b.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)) })
}

// emulateTmpfile responds to an O_TMPFILE open of /tmp with a memfd, and reports whether it
// responded. libc's tmpfile(3) opens /tmp regardless of TMPDIR.
func (b *syscallBroker) emulateTmpfile(n *notification) bool {
	const tmp = "/tmp\x00"
	if string(n.readMemory(n.args[1], len(tmp))) != tmp {
		return false
	}
	fd, err := unix.MemfdCreate("tmpfile", unix.MFD_CLOEXEC)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return b.respondWithFD(n, fd, n.args[2]) == nil
}

// createLoopbackSocket responds with a TCP socket that is bound to the loopback device. Removing
// that binding requires CAP_NET_RAW, which commands lack.
func (b *syscallBroker) createLoopbackSocket(n *notification) error {
	socketType, protocol := uint32(n.args[1]), uint32(n.args[2])
	if protocol != 0 && protocol != unix.IPPROTO_TCP {
		return unix.EPROTONOSUPPORT
	}
	fd, err := unix.Socket(unix.AF_INET, int(socketType|unix.SOCK_CLOEXEC), unix.IPPROTO_TCP)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.BindToDevice(fd, "lo"); err != nil {
		return err
	}
	return b.respondWithFD(n, fd, n.args[1])
}

// checkDestination returns ENETUNREACH for a non-loopback address. It is not a security check: the
// socket is bound to the loopback device, but the connection would take minutes to time out.
func (n *notification) checkDestination() error {
	address := n.readMemory(n.args[1], 8) // struct sockaddr_in
	if len(address) == 8 && binary.NativeEndian.Uint16(address) == unix.AF_INET && address[4] != 127 && address[4] != 0 {
		return unix.ENETUNREACH
	}
	return nil
}

// checkFileExists returns ENOENT for a file in b.Absent. It is not a security check: Landlock
// denies access to the file regardless of the result.
func (b *syscallBroker) checkFileExists(n *notification) error {
	file := fileArgument{dirFD: int32(n.args[0]), pathAddress: n.args[1]}
	if n.syscallNumber == amd64Access {
		file = fileArgument{dirFD: unix.AT_FDCWD, pathAddress: n.args[0]}
	}
	if fd, err := n.openFile(file); err == nil {
		defer unix.Close(fd)
		if path, _ := os.Readlink(formatFDPath(fd)); slices.Contains(b.Absent, path) {
			return unix.ENOENT
		}
	}
	return nil
}

// runWithSignalsBlocked calls operation with all signals blocked. An interrupted ADDFD ioctl has
// already responded with 0, which the caller would interpret as its new descriptor.
func runWithSignalsBlocked(operation func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allSignals, previousMask unix.Sigset_t
	for i := range allSignals.Val {
		allSignals.Val[i]-- // sets every bit
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &allSignals, &previousMask); err != nil {
		return err
	}
	return errors.Join(operation(), unix.PthreadSigmask(unix.SIG_SETMASK, &previousMask, nil))
}

// checkSignalTarget returns nil if target, a pid argument of kill(2), is inside the sandbox.
func checkSignalTarget(target int) error {
	switch {
	case target == 0, target > 0 && process.IsDescendant(target), target < -1 && process.DescendantGroups()[-target]:
		return nil
	case errors.Is(unix.Kill(target, 0), unix.ESRCH):
		return unix.ESRCH
	}
	return unix.EPERM
}
