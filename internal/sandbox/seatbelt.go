package sandbox

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/sandbox/linux"
)

//go:embed seatbelt.sb
var seatbeltBase string

// buildSeatbeltProfile translates rules, which must be minimal, to a sandbox-exec profile, in
// which the last matching rule applies. The paths in protected need not exist.
func buildSeatbeltProfile(rules linux.Rules, protectedPaths []string, openNetwork bool) string {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	writeRule := func(rule, path string) {
		quotedPath := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) + `"`
		fmt.Fprintf(&profile, rule+"\n", quotedPath)
	}
	for _, rule := range rules {
		switch rule.Access {
		case linux.Write:
			writeRule("(allow file-read-data file-read-xattr file-write* (subpath %s))", rule.Path)
		case linux.Read:
			writeRule("(allow file-read-data file-read-xattr (subpath %[1]s))\n(deny file-write* (subpath %[1]s))", rule.Path)
		default:
			writeRule("(deny file-read-data file-read-xattr file-write* (subpath %s))", rule.Path)
		}
	}
	for _, path := range protectedPaths {
		writeRule("(deny file-write* (subpath %s))", path)
	}
	// Seatbelt matches by path, so the ancestors of a restricted path must not be renamed.
	pinnedDirs := map[string]bool{}
	pinAncestors := func(path string) {
		for dir := filepath.Dir(path); rules.At(dir) == linux.Write && !pinnedDirs[dir]; dir = filepath.Dir(dir) {
			pinnedDirs[dir] = true
			writeRule("(deny file-write-unlink (literal %s))", dir)
		}
	}
	for _, path := range protectedPaths {
		pinAncestors(path)
	}
	for _, rule := range rules {
		if rule.Access < linux.Write {
			pinAncestors(rule.Path)
		}
		// Build tools list every ancestor of their working directory.
		for dir := filepath.Dir(rule.Path); rule.Access >= linux.Read && rules.At(dir) < linux.Read && !pinnedDirs[dir]; dir = filepath.Dir(dir) {
			pinnedDirs[dir] = true
			writeRule("(allow file-read-data (literal %s))", dir)
		}
		if rule.Access == linux.Write {
			writeRule("(allow network-bind network-outbound (subpath %s))", rule.Path)
		}
	}
	profile.WriteString(seatbeltDevices)
	if openNetwork {
		profile.WriteString(seatbeltNetwork)
	}
	return profile.String()
}

const seatbeltDevices = `(deny file-read-data file-write* (subpath "/dev"))
(allow file-read-data file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/random" "/dev/urandom" "/dev/dtracehelper")
  (literal "/dev/stdin" "/dev/stdout" "/dev/stderr")
  (subpath "/dev/fd"))
`

const seatbeltNetwork = `(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"))
`
