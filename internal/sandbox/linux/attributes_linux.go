package linux

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/base/pathutil"
)

// fileArgument identifies the file that an intercepted system call operates on.
type fileArgument struct {
	dirFD       int32
	pathAddress uint64 // an address in the caller's memory, or 0 for dirFD itself
	flags       uint64
}

// changeAttributes performs a system call that sets a file's mode, owner, timestamps or size on
// behalf of the caller. It returns EACCES unless commands may write that file.
func (b *syscallBroker) changeAttributes(n *notification) error {
	file, applyChange := n.decodeAttributeChange()
	fd, err := n.openFile(file)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// The caller may have exited, and its PID been reused, while the file was being opened.
	if err := b.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)); err != nil {
		return err
	}
	// Use the descriptor's path, so that the check and the change apply to the same inode.
	fdPath := formatFDPath(fd)
	path, err := os.Readlink(fdPath)
	if err != nil {
		return err
	}
	anonymous := strings.HasPrefix(path, "pipe:") || strings.HasPrefix(path, "socket:") || strings.HasPrefix(path, "/memfd:")
	device := pathutil.IsWithin(path, "/dev") && !strings.HasPrefix(path, "/dev/shm/")
	if !anonymous && (device || b.Rules.At(path) != Write) {
		return unix.EACCES
	}
	return applyChange(fdPath)
}

func (n *notification) decodeAttributeChange() (fileArgument, func(path string) error) {
	args := n.args
	chmod := func(mode uint64) func(string) error {
		return func(path string) error { return unix.Chmod(path, uint32(mode)) }
	}
	chown := func(uid, gid uint64) func(string) error {
		return func(path string) error { return unix.Chown(path, int(int32(uid)), int(int32(gid))) }
	}
	byPath := fileArgument{dirFD: unix.AT_FDCWD, pathAddress: args[0]}
	byFD := fileArgument{dirFD: int32(args[0])}
	byDirFD := fileArgument{dirFD: int32(args[0]), pathAddress: args[1]}
	switch n.syscallNumber {
	case unix.SYS_FCHMOD:
		return byFD, chmod(args[1])
	case unix.SYS_FCHMODAT:
		return byDirFD, chmod(args[2])
	case unix.SYS_FCHMODAT2:
		byDirFD.flags = args[3]
		return byDirFD, chmod(args[2])
	case unix.SYS_FCHOWN:
		return byFD, chown(args[1], args[2])
	case unix.SYS_FCHOWNAT:
		byDirFD.flags = args[4]
		return byDirFD, chown(args[2], args[3])
	case unix.SYS_UTIMENSAT:
		byDirFD.flags = args[3]
		return byDirFD, n.newTimeSetter(args[2], 1)
	case unix.SYS_TRUNCATE:
		return byPath, func(path string) error { return unix.Truncate(path, int64(args[1])) }
	}
	// A separate switch, because on other architectures these numbers duplicate the cases above.
	switch n.syscallNumber {
	case amd64Chmod:
		return byPath, chmod(args[1])
	case amd64Lchown:
		byPath.flags = unix.AT_SYMLINK_NOFOLLOW
		return byPath, chown(args[1], args[2])
	case amd64Chown:
		return byPath, chown(args[1], args[2])
	case amd64Utime:
		return byPath, n.newTimeSetter(args[1], 0)
	case amd64Utimes:
		return byPath, n.newTimeSetter(args[1], 1000)
	default:
		return byDirFD, n.newTimeSetter(args[2], 1000)
	}
}

// newTimeSetter returns a function that sets the two timestamps stored at address in the caller's
// memory. Each is a seconds field followed by a fraction in units of unitNanos nanoseconds. If
// unitNanos is 0, there is no fraction field.
func (n *notification) newTimeSetter(address uint64, unitNanos int64) func(string) error {
	return func(path string) error {
		if address == 0 {
			return unix.UtimesNano(path, nil)
		}
		size := 16
		if unitNanos == 0 {
			size = 8
		}
		raw := n.readMemory(address, 2*size)
		if len(raw) < 2*size {
			return unix.EFAULT
		}
		var times [4]int64 // struct timespec[2]
		for i := range 2 {
			times[2*i] = int64(binary.NativeEndian.Uint64(raw[i*size:]))
			times[2*i+1] = int64(binary.NativeEndian.Uint64(raw[(i+1)*size-8:])) * unitNanos
		}
		return unix.UtimesNano(path, (*[2]unix.Timespec)(unsafe.Pointer(&times))[:])
	}
}

// readMemory reads up to size bytes at address in the caller's memory.
func (n *notification) readMemory(address uint64, size int) []byte {
	data := make([]byte, size)
	localIovec := unix.Iovec{Base: &data[0]}
	localIovec.SetLen(size)
	count, _ := unix.ProcessVMReadv(int(n.pid), []unix.Iovec{localIovec}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	return data[:max(count, 0)]
}

func (n *notification) openFile(file fileArgument) (int, error) {
	procDir := fmt.Sprint("/proc/", n.pid)
	path := procDir + "/cwd"
	flags := unix.O_PATH | unix.O_CLOEXEC
	if file.dirFD != unix.AT_FDCWD {
		path = fmt.Sprint(procDir, "/fd/", file.dirFD)
	}
	if file.pathAddress == 0 {
		if file.dirFD == unix.AT_FDCWD {
			return -1, unix.EFAULT
		}
		return unix.Open(path, flags, 0)
	}
	name, _, ok := bytes.Cut(n.readMemory(file.pathAddress, unix.PathMax), []byte{0})
	switch {
	case !ok:
		return -1, unix.EFAULT
	case len(name) == 0 && file.flags&unix.AT_EMPTY_PATH == 0:
		return -1, unix.ENOENT
	case len(name) == 0:
		return unix.Open(path, flags, 0)
	case name[0] != '/':
		path += "/" + string(name)
	case bytes.HasPrefix(name, []byte("/proc/self/")): // libc uses this form for lchmod
		path = procDir + string(name[len("/proc/self"):])
	default:
		path = string(name)
	}
	if file.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	return unix.Open(path, flags, 0)
}
