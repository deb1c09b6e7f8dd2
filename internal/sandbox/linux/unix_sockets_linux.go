package linux

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Before abiUnix, Landlock cannot prevent connections to the host's Unix sockets. A command
// therefore never receives a socket that can still connect: socket(2) returns a placeholder whose
// peer is closed, bind(2) replaces it with a listener, and connect(2) replaces it with a
// connection to such a listener.

func (c Config) needsUnixSocketBroker() bool { return !c.Namespaces && c.Landlock < abiUnix }

func (b *syscallBroker) createPlaceholderSocket(n *notification) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, int(uint32(n.args[1])|unix.SOCK_CLOEXEC), int(int32(n.args[2])))
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	_ = unix.Close(pair[1])
	return b.respondWithFD(n, pair[0], n.args[1])
}

// readUnixPath returns the path argument of bind(2) or connect(2), and whether the address family
// is AF_UNIX. The path of an abstract socket is empty.
func (n *notification) readUnixPath() (path string, ok bool) {
	address := n.readMemory(n.args[1], int(min(max(uint32(n.args[2]), 1), unix.SizeofSockaddrUnix)))
	if len(address) < 2 || binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		return "", false
	}
	name, _, _ := bytes.Cut(address[2:], []byte{0})
	return string(name), true
}

// replaceSocket replaces the caller's descriptor with a socket that is bound or connected to path.
func (b *syscallBroker) replaceSocket(n *notification, path string) error {
	info, err := os.ReadFile(fmt.Sprint("/proc/", n.pid, "/fdinfo/", int32(n.args[0])))
	if err != nil || path == "" {
		return unix.EACCES
	}
	_, field, _ := strings.Cut(string(info), "flags:\t")
	field, _, _ = strings.Cut(field, "\n")
	flags, _ := strconv.ParseUint(field, 8, 32)
	if path[0] != '/' {
		cwd, err := unix.Open(fmt.Sprint("/proc/", n.pid, "/cwd"), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(cwd)
		path = formatFDPath(cwd) + "/" + path
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	prepareSocket := b.connectToListener
	if n.syscallNumber == unix.SYS_BIND {
		prepareSocket = b.bindAndListen
	}
	if err := errors.Join(prepareSocket(fd, path), unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0)); err != nil {
		return err
	}
	request := addFDRequest{id: n.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(fd), target: uint32(n.args[0]), fdFlags: uint32(flags & unix.O_CLOEXEC)}
	return runWithSignalsBlocked(func() error { return b.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)) })
}

// bindAndListen binds fd to path and listens on it. It binds on a thread with the commands'
// restrictions, so that Landlock checks path after resolving symbolic links.
func (b *syscallBroker) bindAndListen(fd int, path string) error {
	bindResult := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread exits with this goroutine
		err := b.ruleset.enforce()
		if err == nil {
			err = unix.Bind(fd, &unix.SockaddrUnix{Name: path})
		}
		bindResult <- err
	}()
	if err := <-bindResult; err != nil {
		return err
	}
	name, err := os.Readlink(formatFDPath(fd))
	b.listeners[name] = true
	return errors.Join(err, unix.Listen(fd, unix.SOMAXCONN))
}

// isBrokerListener reports whether the socket in n is one that the broker is listening on. A
// second listen(2) would replace the supervisor's PID in the listener's SO_PEERCRED.
func (b *syscallBroker) isBrokerListener(n *notification) bool {
	name, _ := os.Readlink(fmt.Sprint("/proc/", n.pid, "/fd/", int32(n.args[0])))
	return b.listeners[name]
}

// connectToListener connects fd to path, and fails unless the supervisor created that listener. If
// commands cannot write to path, it returns EACCES without attempting a connection.
func (b *syscallBroker) connectToListener(fd int, path string) error {
	file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if path, _ := os.Readlink(formatFDPath(file)); b.Rules.At(path) != Write {
		return unix.EACCES
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: formatFDPath(file)}); err != nil {
		return err
	}
	if peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil || int(peer.Pid) != os.Getpid() {
		return unix.EACCES
	}
	return nil
}
