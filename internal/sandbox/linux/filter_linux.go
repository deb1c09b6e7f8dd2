package linux

import "golang.org/x/sys/unix"

// System call numbers that are specific to amd64. Other architectures assign them to other calls.
const (
	amd64Open      = 2
	amd64Access    = 21
	amd64Chmod     = 90
	amd64Chown     = 92
	amd64Lchown    = 94
	amd64Utime     = 132
	amd64Utimes    = 235
	amd64Futimesat = 261
)

func isAMD64() bool { return getAuditArch() == unix.AUDIT_ARCH_X86_64 }

// buildSeccompFilter returns a filter for the operations that mounts and Landlock do not restrict.
// It must be called on the thread that installs the filter.
func buildSeccompFilter(config Config) *seccompFilter {
	f := new(seccompFilter)
	// Kernel keyrings contain credentials, and io_uring operations bypass seccomp.
	f.addUnconditionalRules(newErrnoAction(unix.ENOSYS), unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_IO_URING_SETUP,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG)
	f.addSocketRules(config)
	if !config.Namespaces {
		f.addProcessRules(config)
		f.addFileAttributeRules(config)
	}
	if !config.Namespaces && config.Rules.At("/tmp") != Write {
		f.addRule(unix.SYS_OPENAT, actionNotify, argCondition{2, unix.O_TMPFILE, unix.O_TMPFILE})
	}
	if !config.Namespaces && len(config.Absent) > 0 {
		f.addRule(unix.SYS_FACCESSAT, actionNotify, matchArg(2, unix.R_OK))
		f.addRule(unix.SYS_FACCESSAT2, actionNotify, matchArg(2, unix.R_OK))
		if isAMD64() {
			f.addRule(amd64Access, actionNotify, matchArg(1, unix.R_OK))
		}
	}
	return f
}

func matchSocketType(socketType uint32) argCondition { return argCondition{1, 0xf, socketType} }

func (f *seccompFilter) addSocketRules(config Config) {
	family := func(family uint32) argCondition { return matchArg(0, family) }
	abstractSocketsIsolated := config.Landlock >= abiScopes || config.Namespaces && !config.OpenNetwork
	if abstractSocketsIsolated && (config.Namespaces || config.Landlock >= abiUnix) {
		f.addRule(unix.SYS_SOCKET, actionAllow, family(unix.AF_UNIX))
	} else {
		// Only a datagram socket pair can be reconnected to another address.
		f.addRule(unix.SYS_SOCKETPAIR, actionAllow, family(unix.AF_UNIX), matchSocketType(unix.SOCK_STREAM))
		f.addRule(unix.SYS_SOCKETPAIR, actionAllow, family(unix.AF_UNIX), matchSocketType(unix.SOCK_SEQPACKET))
		f.addUnconditionalRules(newErrnoAction(unix.EACCES), unix.SYS_SOCKETPAIR)
	}
	if config.needsUnixSocketBroker() {
		f.addRule(unix.SYS_SOCKET, actionNotify, family(unix.AF_UNIX), matchSocketType(unix.SOCK_STREAM))
		f.addUnconditionalRules(actionNotify, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_CONNECT)
	}
	f.addRule(unix.SYS_SOCKET, actionAllow, family(unix.AF_NETLINK), matchArg(2, unix.NETLINK_ROUTE))
	if config.Namespaces || config.OpenNetwork {
		f.addRule(unix.SYS_SOCKET, actionAllow, family(unix.AF_INET))
		f.addRule(unix.SYS_SOCKET, actionAllow, family(unix.AF_INET6))
	} else {
		// The broker returns a socket bound to the loopback device. UDP and IPv6 sockets can
		// bypass that binding, so they are denied; programs fall back to IPv4.
		f.addRule(unix.SYS_SOCKET, actionNotify, family(unix.AF_INET), matchSocketType(unix.SOCK_STREAM))
		f.addUnconditionalRules(actionNotify, unix.SYS_CONNECT)
		f.addRule(unix.SYS_SOCKET, newErrnoAction(unix.EAFNOSUPPORT), family(unix.AF_INET6))
		f.addRule(unix.SYS_SETSOCKOPT, newErrnoAction(unix.EPERM), matchArg(1, unix.SOL_IP), matchArg(2, unix.IP_OPTIONS)) // source routes
	}
	f.addUnconditionalRules(newErrnoAction(unix.EACCES), unix.SYS_SOCKET)
}

// addProcessRules substitutes for PID and IPC namespaces. Landlock already blocks ptrace and
// access to another process's memory, environment and descriptors.
func (f *seccompFilter) addProcessRules(config Config) {
	denied := newErrnoAction(unix.EPERM)
	f.addUnconditionalRules(denied, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
		unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK)
	f.addRule(unix.SYS_PRLIMIT64, actionAllow, matchArg(0, 0))
	f.addUnconditionalRules(denied, unix.SYS_PRLIMIT64)

	// A BPF filter cannot determine the target process of these signals.
	f.addUnconditionalRules(newErrnoAction(unix.ENOSYS), unix.SYS_PIDFD_SEND_SIGNAL)
	f.addRule(unix.SYS_FCNTL, denied, matchArg(1, unix.F_SETSIG))
	if config.Landlock < abiScopes {
		const fioSetOwn = 0x8901
		f.addRule(unix.SYS_FCNTL, denied, matchArg(1, unix.F_SETOWN))
		f.addRule(unix.SYS_FCNTL, denied, matchArg(1, unix.F_SETOWN_EX))
		f.addRule(unix.SYS_IOCTL, denied, matchArg(1, fioSetOwn))
		f.addRule(unix.SYS_IOCTL, denied, matchArg(1, unix.SIOCSPGRP))
	}
	for _, call := range []struct{ syscallNumber, target uint32 }{
		{unix.SYS_KILL, 0}, {unix.SYS_TKILL, 0}, {unix.SYS_RT_SIGQUEUEINFO, 0}, {unix.SYS_TGKILL, 1}, {unix.SYS_RT_TGSIGQUEUEINFO, 1},
	} {
		if config.Landlock >= abiScopes {
			// Landlock confines signals to its domain, which includes this thread.
			f.addRule(call.syscallNumber, denied, matchArg(call.target, uint32(unix.Gettid())))
			continue
		}
		f.addRule(call.syscallNumber, actionAllow, matchArg(call.target+1, 0))
		f.addRule(call.syscallNumber, actionAllow, matchArg(call.target+1, uint32(unix.SIGURG))) // ignored by default, and frequent in Go programs
		f.addUnconditionalRules(actionNotify, call.syscallNumber)
	}
}

// addFileAttributeRules restricts the file metadata changes that Landlock does not control.
func (f *seccompFilter) addFileAttributeRules(config Config) {
	f.addUnconditionalRules(actionNotify, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT)
	if isAMD64() {
		f.addUnconditionalRules(actionNotify, amd64Chmod, amd64Chown, amd64Lchown, amd64Utime, amd64Utimes, amd64Futimesat)
	}
	// Programs that copy extended attributes tolerate EOPNOTSUPP.
	f.addUnconditionalRules(newErrnoAction(unix.EOPNOTSUPP), unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR)
	const fsSetXattr = 0x401c5820
	for _, request := range []uint32{unix.FS_IOC_SETFLAGS, fsSetXattr, unix.FS_IOC_ENABLE_VERITY} {
		f.addRule(unix.SYS_IOCTL, newErrnoAction(unix.EOPNOTSUPP), matchArg(1, request))
	}
	// Files in a detached mount would have paths that differ from those in the broker's rules.
	f.addUnconditionalRules(newErrnoAction(unix.EPERM), unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_FSOPEN)
	if config.Landlock < abiTruncate {
		f.addUnconditionalRules(actionNotify, unix.SYS_TRUNCATE)
		f.addUnconditionalRules(newErrnoAction(unix.ENOSYS), unix.SYS_OPENAT2)
		for _, nonWriteMode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} {
			f.addRule(unix.SYS_OPENAT, newErrnoAction(unix.EACCES), argCondition{2, unix.O_ACCMODE | unix.O_TRUNC, nonWriteMode | unix.O_TRUNC})
			if isAMD64() {
				f.addRule(amd64Open, newErrnoAction(unix.EACCES), argCondition{1, unix.O_ACCMODE | unix.O_TRUNC, nonWriteMode | unix.O_TRUNC})
			}
		}
	}
}
