package linux

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/process"
)

// CheckNamespaces returns an error with the cause if namespace isolation is unavailable.
func CheckNamespaces() error {
	if err := checkPrerequisites(); err != nil {
		return err
	}
	if err := unix.MountSetattr(-1, "", ^uint(0), &unix.MountAttr{}); !errors.Is(err, unix.EINVAL) {
		return errors.New("mount_setattr is blocked, or Linux is older than 5.12")
	}
	if isProcMasked() {
		return errors.New("parts of /proc are masked, as in a container")
	}
	// Read the sysctl, because creating a network namespace would double the probe's duration.
	if limit, _ := os.ReadFile("/proc/sys/user/max_net_namespaces"); string(limit) == "0\n" {
		return errors.New("network namespaces are disabled (user.max_net_namespaces is 0)")
	}
	// With CLONE_NEWNS in Unshareflags, the child also calls mount(2). That detects systems, such
	// as Ubuntu, that permit a user namespace but grant no capabilities in it.
	attr := buildNamespaceAttr()
	attr.Cloneflags &^= unix.CLONE_NEWNS
	attr.Unshareflags = unix.CLONE_NEWNS
	if !process.CanStart(attr) {
		return errors.New("the current user is not permitted to create namespaces")
	}
	return nil
}

// isProcMasked reports whether mounts cover parts of /proc. If so, the kernel refuses to mount a
// new procfs in a user namespace.
func isProcMasked() bool {
	if isPrivileged() {
		return false
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(mounts)) {
		const mountPoint = 4
		fields := strings.Fields(line)
		alwaysEmpty := []string{"/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd"}
		if len(fields) > mountPoint && strings.HasPrefix(fields[mountPoint], "/proc/") && !slices.Contains(alwaysEmpty, fields[mountPoint]) {
			return true
		}
	}
	return false
}

// isPrivileged reports whether this process can create namespaces without a user namespace. Root
// avoids a user namespace, in which it could not write workspace files owned by other users.
func isPrivileged() bool {
	const requiredCaps = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && os.Geteuid() == 0 && sets[0].Effective&requiredCaps == requiredCaps
}

func buildNamespaceAttr() syscall.SysProcAttr {
	attr := syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC}
	if !isPrivileged() {
		// The supervisor writes its own ID maps, because errand is non-dumpable and so cannot
		// write the /proc files of its forked child. Until then the supervisor's UID is unmapped,
		// and only ambient capabilities are preserved across exec.
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETFCAP}
	}
	return attr
}

// LandlockABI returns the Landlock ABI version that the kernel supports, or 0.
func LandlockABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// CheckLandlock returns an error with the cause if isolation with Landlock and seccomp is
// unavailable.
func CheckLandlock() error {
	if err := checkPrerequisites(); err != nil {
		return err
	}
	if LandlockABI() < abiRefer {
		return errors.New("the kernel has Landlock disabled, or is older than 5.19")
	}
	if mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); mode == 0 {
		return nil
	}
	// A seccomp filter is already installed, and a process can have only one seccomp listener.
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread exits with this goroutine
		listener, err := new(seccompFilter).install(true)
		if err == nil {
			_ = unix.Close(listener)
		}
		result <- err
	}()
	if err := <-result; err != nil {
		return fmt.Errorf("cannot install a seccomp listener because another sandbox supervises this process: %w", err)
	}
	return nil
}

func checkPrerequisites() error {
	if getAuditArch() == 0 {
		return errors.New("the seccomp filter does not support the architecture " + runtime.GOARCH)
	}
	if _, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil {
		return errors.New("the kernel does not support seccomp")
	}
	if _, err := os.Stat("/proc/self/exe"); err != nil {
		return errors.New("/proc is not mounted")
	}
	return nil
}
