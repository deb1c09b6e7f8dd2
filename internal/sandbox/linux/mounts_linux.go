package linux

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	noSuidNoDev = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly    = unix.MOUNT_ATTR_RDONLY
)

// mountBuilder builds the sandbox's file system by mounting over the host's. Commands lack the
// capability to unmount, and the mounts are locked in a nested user namespace.
type mountBuilder struct {
	// clonesByTarget maps a mount point to a detached mount, cloned before any path is
	// overmounted.
	clonesByTarget map[string]int
	// emptyDirs lists the tmpfs mounts that are set read-only after they are populated.
	emptyDirs []string
}

func mountFileSystem(config Config) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("setting private mount propagation: %w", err)
	}
	builder := &mountBuilder{clonesByTarget: map[string]int{}}
	for _, device := range listAllowedDevices() {
		if err := builder.cloneMount(device, device, readOnly); err != nil {
			return err
		}
	}
	rules := append(Rules{{"/dev", Hidden}}, config.Rules...)
	for _, rule := range rules {
		if err := builder.prepareMount(rule); err != nil {
			return err
		}
	}
	if err := pinAncestors(rules, config.Pinned); err != nil {
		return err
	}
	rootAttributes := uint64(noSuidNoDev | readOnly)
	if rules.At("/") == Write {
		rootAttributes = noSuidNoDev
	}
	if err := setMountAttributes(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, rootAttributes); err != nil {
		return err
	}
	for _, rule := range rules {
		if err := builder.applyMount(rule); err != nil {
			return fmt.Errorf("mounting %s: %w", rule.Path, err)
		}
	}
	if err := builder.populateDev(); err != nil {
		return fmt.Errorf("populating /dev: %w", err)
	}
	for _, link := range config.Links {
		if access := rules.At(link.Path); access == Hidden || access == Scratch {
			_ = os.MkdirAll(filepath.Dir(link.Path), 0o755)
			_ = os.Symlink(link.Target, link.Path) // the link may be listed twice
		}
	}
	for _, dir := range builder.emptyDirs {
		if err := setMountAttributes(unix.AT_FDCWD, dir, 0, readOnly); err != nil {
			return err
		}
	}
	// Read-only, since root needs no capability to write /proc/sys.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	return nil
}

// pinAncestors prevents renaming the ancestors of paths and of hidden paths, since a renamed path
// would no longer match its rule. It bind-mounts each ancestor: a mount point cannot be renamed,
// even after it is overmounted. These mounts are overmounted later; otherwise a rename between
// directories would fail with EXDEV.
func pinAncestors(rules Rules, paths []string) error {
	for _, rule := range rules {
		if rule.Access == Hidden {
			paths = append(paths, rule.Path)
		}
	}
	pinnedDirs := map[string]bool{}
	for _, path := range paths {
		for dir := filepath.Dir(path); dir != "/" && !pinnedDirs[dir] && rules.At(dir) == Write; dir = filepath.Dir(dir) {
			pinnedDirs[dir] = true
		}
	}
	// Mount parents first; otherwise each recursive bind would duplicate its children's mounts.
	for _, dir := range slices.Sorted(maps.Keys(pinnedDirs)) {
		if err := unix.Mount(dir, dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("bind-mounting %s: %w", dir, err)
		}
	}
	return nil
}

func (b *mountBuilder) prepareMount(rule Rule) error {
	info, err := os.Lstat(rule.Path)
	switch {
	case err != nil || rule.Path == "/":
		return nil
	case rule.Access == Write:
		return b.cloneMount(rule.Path, rule.Path, noSuidNoDev)
	case rule.Access == Read:
		return b.cloneMount(rule.Path, rule.Path, noSuidNoDev|readOnly)
	case !info.IsDir():
		// Opening a device on a nodev mount fails, even for root.
		return b.cloneMount(os.DevNull, rule.Path, noSuidNoDev|readOnly)
	}
	b.clonesByTarget[rule.Path] = emptyDirFD
	return nil
}

// emptyDirFD is the sentinel in clonesByTarget for a directory to replace with an empty tmpfs.
const emptyDirFD = -1

func (b *mountBuilder) cloneMount(source, mountPoint string, attributes uint64) error {
	fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cloning the mount at %s: %w", source, err)
	}
	b.clonesByTarget[mountPoint] = fd
	return setMountAttributes(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes)
}

func setMountAttributes(fd int, path string, flags uint, attributes uint64) error {
	if err := unix.MountSetattr(fd, path, flags, &unix.MountAttr{Attr_set: attributes}); err != nil {
		return fmt.Errorf("setting mount attributes on %q: %w", path, err)
	}
	return nil
}

func (b *mountBuilder) applyMount(rule Rule) error {
	fd, ok := b.clonesByTarget[rule.Path]
	switch {
	case !ok:
		return nil
	case fd != emptyDirFD:
		return attachMount(fd, rule.Path)
	case rule.Access == Scratch:
		return mountTmpfs(rule.Path, "mode=1777")
	}
	b.emptyDirs = append(b.emptyDirs, rule.Path)
	return mountTmpfs(rule.Path, "mode=755")
}

func mountTmpfs(dir, options string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options)
}

func attachMount(fd int, path string) error {
	defer unix.Close(fd)
	if _, err := os.Lstat(path); err != nil { // an ancestor is overmounted, so create the mount point
		var stat unix.Stat_t
		if err := errors.Join(unix.Fstat(fd, &stat), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
			return err
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			err = os.Mkdir(path, 0o755)
		} else {
			err = unix.Mknod(path, unix.S_IFREG|0o644, 0)
		}
		if err != nil {
			return err
		}
	}
	return unix.MoveMount(fd, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func (b *mountBuilder) populateDev() error {
	var errs []error
	for _, device := range listAllowedDevices() {
		errs = append(errs, b.applyMount(Rule{device, Read}))
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		errs = append(errs, os.Symlink(target, "/dev/"+name))
	}
	return errors.Join(append(errs,
		os.Mkdir("/dev/pts", 0o755),
		unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"),
	)...)
}
