package process

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
)

// The supervisor protocol is binary, because initializing a JSON codec adds start-up time and
// memory.

// supervisorRequest tells the supervisor to send Signal to the process group Group. If files are
// attached (stdin, stdout, stderr and a command socket), it tells the supervisor to start the
// command that it reads from that socket.
type supervisorRequest struct{ Group, Signal int64 }

// supervisorReply is sent on a command's socket twice: when the command starts and when it exits.
type supervisorReply struct {
	Errno, PID, ExitCode int64
	// FinishedCount is the number of start requests received if no descendant is running, else 0.
	FinishedCount int64
}

// readyMessage is the supervisor's first message if setup succeeds. Otherwise it sends the error
// text.
const readyMessage = "ready"

func encodeMessage[M supervisorRequest | supervisorReply](message M) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, message) // both types have a fixed size
	return data
}

// encode serializes c as the payload length, the argument count and NUL-separated strings.
func (c resolvedCommand) encode() ([]byte, error) {
	fields := slices.Concat([]string{c.Path, c.Dir}, c.Argv, c.Env)
	text := strings.Join(fields, "\x00")
	if strings.Count(text, "\x00") >= len(fields) {
		return nil, errors.New("arguments and environment variables must not contain a NUL byte")
	}
	header := binary.NativeEndian.AppendUint32(nil, uint32(len(text)))
	header = binary.NativeEndian.AppendUint32(header, uint32(len(c.Argv)))
	return append(header, text...), nil
}

func decodeCommand(r io.Reader) (resolvedCommand, error) {
	var header [8]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return resolvedCommand{}, err
	}
	text := make([]byte, binary.NativeEndian.Uint32(header[:]))
	if _, err := io.ReadFull(r, text); err != nil {
		return resolvedCommand{}, err
	}
	fields := strings.Split(string(text), "\x00")
	envStart := 2 + binary.NativeEndian.Uint32(header[4:])
	return resolvedCommand{Path: fields[0], Dir: fields[1], Argv: fields[2:envStart], Env: fields[envStart:]}, nil
}

// newSocketPair returns the parent's end, which is non-blocking and supports deadlines, and the
// supervisor's end, which is blocking.
func newSocketPair(socketType int) (parentEnd, childEnd *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, socketType|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	_ = syscall.SetNonblock(fds[0], true) // cannot fail on a new socket
	return os.NewFile(uintptr(fds[0]), "supervisor"), os.NewFile(uintptr(fds[1]), "supervisor"), nil
}

func getDescriptors(files []*os.File) (fds []uintptr) {
	for _, file := range files {
		fds = append(fds, file.Fd())
	}
	return fds
}

func sendMessage(socket *os.File, data []byte, files []*os.File) error {
	var fds []int
	for _, fd := range getDescriptors(files) {
		fds = append(fds, int(fd))
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	pollErr := raw.Write(func(fd uintptr) bool {
		err = syscall.Sendmsg(int(fd), data, syscall.UnixRights(fds...), nil, syscall.MSG_NOSIGNAL)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if pollErr != nil {
		return syscall.EPIPE // the local end is closed
	}
	return err
}

func receiveMessage(socket *os.File) (message []byte, files []*os.File, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var data, rights [2048]byte
	var n, rightsLen int
	pollErr := raw.Read(func(fd uintptr) bool {
		n, rightsLen, _, _, err = syscall.Recvmsg(int(fd), data[:], rights[:], syscall.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if pollErr != nil || err != nil {
		return nil, nil, errors.Join(pollErr, err)
	}
	if n == 0 {
		return nil, nil, io.ErrUnexpectedEOF
	}
	controls, _ := syscall.ParseSocketControlMessage(rights[:rightsLen])
	for _, control := range controls {
		fds, _ := syscall.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return data[:n], files, nil
}
