package linux

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// seccompFilter is a seccomp BPF program. The first rule that matches a system call applies, and a
// system call that matches no rule is allowed.
type seccompFilter struct{ instructions []unix.SockFilter }

type seccompAction uint32

const (
	actionAllow  seccompAction = unix.SECCOMP_RET_ALLOW
	actionNotify seccompAction = unix.SECCOMP_RET_USER_NOTIF // handled by the broker
)

func newErrnoAction(errno unix.Errno) seccompAction {
	return unix.SECCOMP_RET_ERRNO | seccompAction(errno)
}

// argCondition compares the masked low 32 bits of a system call argument with value. The kernel
// ignores the high bits of an int argument.
type argCondition struct{ index, mask, value uint32 }

func matchArg(index, value uint32) argCondition { return argCondition{index, ^uint32(0), value} }

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	syscallNumberOffset = 0
	archOffset          = 4
	argsOffset          = 16
)

func loadWord(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func skipIfNotEqual(value uint32, count int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(count)}
}

func returnAction(action seccompAction) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(action)}
}

// addRule adds a rule that applies action to the system call number if all conditions match.
func (f *seccompFilter) addRule(syscallNumber uint32, action seccompAction, conditions ...argCondition) {
	body := []unix.SockFilter{returnAction(action)}
	for _, condition := range conditions {
		mask := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: condition.mask}
		body = slices.Insert(body, 0, loadWord(argsOffset+8*condition.index), mask, skipIfNotEqual(condition.value, len(body)))
	}
	f.instructions = append(append(f.instructions, loadWord(syscallNumberOffset), skipIfNotEqual(syscallNumber, len(body))), body...)
}

func (f *seccompFilter) addUnconditionalRules(action seccompAction, syscallNumbers ...uint32) {
	for _, syscallNumber := range syscallNumbers {
		f.addRule(syscallNumber, action)
	}
}

func getAuditArch() uint32 {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64
	}
	return 0
}

// install applies the filter to the calling thread.
func (f *seccompFilter) install(withListener bool) (listener int, err error) {
	const x32SyscallBit = 0x40000000 // other ABIs use different system call numbers
	code := slices.Concat([]unix.SockFilter{
		loadWord(archOffset),
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: getAuditArch(), Jt: 1},
		returnAction(unix.SECCOMP_RET_KILL_PROCESS),
		loadWord(syscallNumberOffset),
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: x32SyscallBit, Jf: 1},
		returnAction(newErrnoAction(unix.ENOSYS)),
	}, f.instructions, []unix.SockFilter{returnAction(actionAllow)})
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW) // otherwise older kernels enable slow speculation mitigations
	if withListener {
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return -1, err
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
