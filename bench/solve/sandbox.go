//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/bench/internal/harness"
)

// scratchMount is the mount point of the scratch directory. It is constant because paths occur in
// prompts, and a varying path would change the model's replies.
const scratchMount = "/srv"

// newSandboxCommand adds mount and PID namespaces to the harness's isolation, because the peers run a
// real model's commands without restrictions.
func newSandboxCommand(scratchDir string) *exec.Cmd {
	cmd := harness.NewIsolatedCommand(scratchDir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "XDG_CACHE_HOME=" + os.Getenv("XDG_CACHE_HOME")})
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNS | syscall.CLONE_NEWPID
	cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, unix.CAP_SYS_ADMIN)
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	return cmd
}

// initSandbox makes the file system read-only, except for scratchDir, which it mounts at scratchMount,
// and outputDir.
func initSandbox(scratchDir, outputDir string) error {
	if os.Getpid() != 1 {
		return errors.New("must run as PID 1 in a new PID namespace")
	}
	writableAttr := &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
	if err := errors.Join(
		unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}),
		unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		unix.Mount(outputDir, outputDir, "", unix.MS_BIND, ""), unix.MountSetattr(unix.AT_FDCWD, outputDir, 0, writableAttr),
		unix.Mount(scratchDir, scratchMount, "", unix.MS_BIND, ""), unix.MountSetattr(unix.AT_FDCWD, scratchMount, 0, writableAttr),
	); err != nil {
		return fmt.Errorf("making the file system read-only, which requires Linux 5.12 and a directory %s: %w", scratchMount, err)
	}
	return harness.InitNamespace()
}
