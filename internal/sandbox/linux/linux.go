// Package linux implements the sandbox with Linux kernel mechanisms: namespaces, Landlock and
// seccomp. It confines the supervisor process that starts every sandboxed command.
//
// It has few imports, and none from the network stack, so that it is initialized early and a
// supervisor skips the initialization of most other packages.
package linux

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
)

// Access is the access level that commands have to a path and its descendants.
type Access int

// Access levels, from most to least restrictive.
const (
	Hidden  Access = iota
	Scratch        // hidden; replaced by an empty writable tmpfs when mount namespaces are used
	Read
	Write
)

// Rule sets the access level for Path, which must contain no symbolic link.
type Rule struct {
	Path   string
	Access Access
}

// Rules is a file system access policy. The rule with the longest matching path applies. If two
// rules have the same path, the later one applies.
type Rules []Rule

// At returns the access level for path, or Hidden if no rule matches.
func (rules Rules) At(path string) Access {
	var longestMatch Rule
	for _, rule := range rules {
		if len(rule.Path) >= len(longestMatch.Path) && pathutil.IsWithin(path, rule.Path) {
			longestMatch = rule
		}
	}
	return longestMatch.Access
}

// Minimal returns an equivalent policy without redundant rules, sorted with parents first.
func (rules Rules) Minimal() Rules {
	accessByPath := map[string]Access{}
	for _, rule := range rules {
		accessByPath[rule.Path] = rule.Access
	}
	var minimalRules Rules
	for path, pathAccess := range accessByPath {
		inheritedAccess := Hidden
		found := false
		for dir := path; !found && dir != filepath.Dir(dir); {
			dir = filepath.Dir(dir)
			inheritedAccess, found = accessByPath[dir]
		}
		if pathAccess != inheritedAccess {
			minimalRules = append(minimalRules, Rule{path, pathAccess})
		}
	}
	slices.SortFunc(minimalRules, func(a, b Rule) int { return strings.Compare(a.Path, b.Path) })
	return minimalRules
}

// Config is the configuration of a sandbox supervisor.
type Config struct {
	// Namespaces selects namespaces instead of Landlock as the primary isolation mechanism.
	Namespaces bool
	// Landlock is the Landlock ABI version to use, or 0 if it is unavailable.
	Landlock int
	// Rules must be a result of [Rules.Minimal].
	Rules Rules
	// Links lists symbolic links to visible paths. Links in hidden directories are recreated.
	Links []pathutil.Symlink
	// Absent lists hidden files for which access(2) must return ENOENT, as it does with
	// namespaces. Under Landlock alone, access(2) succeeds and the following open(2) fails.
	Absent []string
	// Pinned lists paths whose ancestor directories must not be renamed. Hidden paths are pinned
	// implicitly.
	Pinned []string
	// OpenNetwork permits access to the host's network.
	OpenNetwork bool
	// Listen lists the loopback ports in the network namespace on which the parent accepts
	// connections.
	Listen []int
	// UID and GID are the IDs to map in a new user namespace.
	UID, GID int
}

// Landlock ABI versions, named for the feature that each introduces.
const (
	abiRefer    = 2
	abiTruncate = 3
	abiScopes   = 6
	abiUnix     = 9
)

// listAllowedDevices returns the device files that commands can open.
func listAllowedDevices() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}
