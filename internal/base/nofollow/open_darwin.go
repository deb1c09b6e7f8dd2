package nofollow

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

func openNoFollow(path string, flag int, perm uint32) (int, error) {
	return unix.Open(path, flag|unix.O_NOFOLLOW_ANY, perm)
}

// isLocalFileSystem reports whether the directory descriptor dir is on APFS.
func isLocalFileSystem(dir int) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(dir, &stat) == nil && unix.ByteSliceToString(stat.Fstypename[:]) == "apfs"
}
