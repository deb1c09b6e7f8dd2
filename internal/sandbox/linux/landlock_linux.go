package linux

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/base/pathutil"
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// fileRights are the rights that apply to files other than directories.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	deniedRights = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
)

// landlockRuleset uses the system calls directly, because go-landlock restricts every thread and
// the supervisor must restrict only one.
type landlockRuleset struct {
	fd            uintptr
	handledRights uint64
}

// newLandlockRuleset creates the ruleset for config. With namespaces, mounts restrict file access,
// and the ruleset only blocks connections to Unix sockets created outside the sandbox.
func newLandlockRuleset(config Config) (set landlockRuleset, err error) {
	if config.Namespaces && config.Landlock < abiScopes {
		return set, nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if config.Namespaces {
		attr.Handled_access_fs = unix.LANDLOCK_ACCESS_FS_REFER // denied unless granted, even if not handled
	} else if config.Landlock >= abiTruncate {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if config.Landlock >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if config.Landlock >= abiUnix {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return set, errno
	}
	set = landlockRuleset{fd, attr.Handled_access_fs}
	if config.Namespaces {
		return set, set.grantPath("/", unix.LANDLOCK_ACCESS_FS_REFER)
	}
	return set, set.grantRules(config.Rules)
}

// enforce applies the ruleset to the calling thread and permanently drops its privileges.
func (s landlockRuleset) enforce() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if s.handledRights != 0 {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, s.fd, 0, 0); errno != 0 {
			return errno
		}
	}
	return dropCapabilities()
}

func (s landlockRuleset) grantRules(rules Rules) error {
	// Build tools list every ancestor of their working directory. A right granted on / applies to
	// all paths, so the names of hidden files are visible, but their contents are not.
	if err := s.grantPath("/", unix.LANDLOCK_ACCESS_FS_READ_DIR); err != nil {
		return err
	}
	for _, device := range listAllowedDevices() {
		if err := s.grantPath(device, fileRights); err != nil {
			return err
		}
	}
	// These paths remain restricted even if the workspace contains them.
	rules = append(Rules{{"/dev", Hidden}, {"/proc", Read}, {"/sys", Read}}, rules...)
	for _, rule := range rules {
		if rule.Access >= Read {
			if err := s.grantWithExclusions(rule, rules); err != nil {
				return err
			}
		}
	}
	return nil
}

// grantWithExclusions grants rule, except on descendants that have a stricter rule in rules.
// Landlock has no deny rules, so the siblings of each such descendant are granted individually.
func (s landlockRuleset) grantWithExclusions(rule Rule, rules Rules) error {
	var stricter Rules
	for _, otherRule := range rules {
		if otherRule.Access < rule.Access && pathutil.IsWithin(otherRule.Path, rule.Path) {
			stricter = append(stricter, otherRule)
		}
	}
	switch {
	case len(stricter) == 0 && rule.Access == Write:
		return s.grantPath(rule.Path, s.handledRights&^deniedRights)
	case len(stricter) == 0:
		return s.grantPath(rule.Path, readRights)
	case slices.ContainsFunc(stricter, func(otherRule Rule) bool { return otherRule.Path == rule.Path }):
		return nil
	}
	entries, _ := os.ReadDir(rule.Path) // the entries of an unreadable directory remain denied
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			if err := s.grantWithExclusions(Rule{filepath.Join(rule.Path, entry.Name()), rule.Access}, stricter); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s landlockRuleset) grantPath(path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // a missing or inaccessible path remains denied
	}
	defer unix.Close(fd)
	stat := new(unix.Stat_t)
	if unix.Fstat(fd, stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights & s.handledRights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, s.fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 && errno != unix.EBADFD { // EBADFD: a kernel object, not a file
		return fmt.Errorf("adding a Landlock rule for %s: %w", path, errno)
	}
	return nil
}
