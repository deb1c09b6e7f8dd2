package nofollow

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

func openNoFollow(path string, flag int, perm uint32) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: uint64(flag), Mode: uint64(perm), Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	// Kernels before 5.6 lack openat2, and old container seccomp profiles block it.
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return openByComponent(path, flag, perm)
	}
	return fd, err
}

func openByComponent(path string, flag int, perm uint32) (int, error) {
	dir := unix.AT_FDCWD
	if parent := filepath.Dir(path); parent != path {
		var err error
		dir, err = openByComponent(parent, searchOnly|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		defer unix.Close(dir)
	}
	return unix.Openat(dir, filepath.Base(path), flag|unix.O_NOFOLLOW, perm)
}

// isLocalFileSystem reports whether the directory descriptor dir is on a common local file system.
func isLocalFileSystem(dir int) bool {
	var stat unix.Statfs_t
	if unix.Fstatfs(dir, &stat) != nil {
		return false
	}
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return true
	}
	return false
}
