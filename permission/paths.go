package permission

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/protected"
	"github.com/errand/errand/internal/secret"
)

// System paths with special handling, as space-separated lists.
const (
	systemCredentials = "/etc/shadow /etc/gshadow /etc/ssh /etc/ssl/private /run/secrets /var/run/secrets /private/etc/ssh"

	systemToolchains = "/bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/libexec /usr/include /usr/share " +
		"/usr/local/bin /usr/local/lib /usr/local/include /usr/local/share /usr/local/go /usr/local/cargo/registry /usr/local/rustup " +
		"/usr/local/bundle /usr/local/Cellar /go/pkg/mod /nix/store /opt/homebrew/Cellar /opt/homebrew/lib /opt/homebrew/include " +
		"/opt/hostedtoolcache /opt/conda /opt/venv /Library/Developer /Applications/Xcode.app " +
		"/etc/os-release /etc/debian_version /etc/ssl/certs /etc/hosts /etc/resolv.conf /etc/passwd /etc/group " +
		"/sys/fs/cgroup /sys/devices/system/cpu /proc/cpuinfo /proc/meminfo /proc/version /proc/loadavg " + readableProcFiles
	readableProcFiles = "/proc/self/status /proc/self/limits /proc/self/cgroup"
)

// StartupFiles returns the startup file paths under home if home is inside one of roots.
// Writes to them require approval, and the sandbox should make them read-only.
func StartupFiles(home string, roots []string) (paths []string) {
	if home != "" && pathutil.IsWithinAny(pathutil.Resolve(home), withResolvedSymlinks(roots...)) {
		for name := range strings.FieldsSeq(protected.HomePaths) {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	return paths
}

// resolvedPaths holds a gate's directories, each as configured and with symlinks resolved.
type resolvedPaths struct {
	homeDirs, roots, tempDirs, readableDirs, protectedDirs []string
	sandboxReads, sandboxWrites                            []string
	listToolchainDirs                                      func() []string
}

func newResolvedPaths(c Config) resolvedPaths {
	return resolvedPaths{
		homeDirs: withResolvedSymlinks(c.Home), roots: withResolvedSymlinks(append(slices.Clone(c.Roots), c.TempDir)...), tempDirs: withResolvedSymlinks(c.TempDir),
		readableDirs: withResolvedSymlinks(c.Readable...), protectedDirs: withResolvedSymlinks(c.Protected...),
		sandboxReads: withResolvedSymlinks(c.SandboxReads...), sandboxWrites: withResolvedSymlinks(c.SandboxWrites...),
		listToolchainDirs: sync.OnceValue(func() []string {
			if c.Toolchains == nil {
				return nil
			}
			return withResolvedSymlinks(c.Toolchains()...)
		}),
	}
}

func withResolvedSymlinks(dirs ...string) (expandedDirs []string) {
	for _, dir := range dirs {
		if dir != "" {
			expandedDirs = append(expandedDirs, filepath.Clean(dir), pathutil.Resolve(dir))
		}
	}
	return slices.Compact(expandedDirs)
}

// isInWorkspace reports whether path is in a workspace root or the private temp directory.
func (p *resolvedPaths) isInWorkspace(path string) bool { return pathutil.IsWithinAny(path, p.roots) }

// trimRoot returns path relative to the innermost root that contains it, so that
// callers do not match directory names above the workspace.
func (p *resolvedPaths) trimRoot(path string) string {
	shortestPath := filepath.ToSlash(path)
	for _, root := range p.roots {
		if remainder, ok := cutDirPrefix(path, root, false); ok && len(remainder) < len(shortestPath) {
			shortestPath = remainder
		}
	}
	return shortestPath
}

// findContainingEntry returns the entry of the space-separated list that contains path, or "".
func findContainingEntry(path, entryList string, ignoreCase bool) string {
	path = filepath.FromSlash(path)
	for entry := range strings.FieldsSeq(entryList) {
		if _, ok := cutDirPrefix(path, filepath.FromSlash(entry), ignoreCase); ok {
			return entry
		}
	}
	return ""
}

func (p *resolvedPaths) isToolchain(path string) bool {
	return findContainingEntry(path, systemToolchains, false) != "" || pathutil.IsWithinAny(path, p.listToolchainDirs())
}

// findCredentialName returns the lowercase base name of the credential store that contains path, or "".
// If isRecursive is set and path may contain a store, it returns noPathRuleAllowed.
func (p *resolvedPaths) findCredentialName(path string, isRecursive bool) (requiredText string) {
	store := p.findCredentialStore(path)
	if store == "" {
		if isRecursive && slices.ContainsFunc(slices.Concat(p.homeDirs, p.protectedDirs, []string{"/proc/self"}), func(dir string) bool {
			return pathutil.IsWithin(dir, path) && (slices.Contains(p.homeDirs, dir) || !p.isInWorkspace(dir))
		}) {
			return noPathRuleAllowed
		}
		return ""
	}
	// A workspace or readable directory inside a credential store stays accessible.
	for _, dir := range slices.Concat(p.roots, p.readableDirs) {
		if pathutil.IsWithin(path, dir) && pathutil.IsWithin(dir, store) {
			return ""
		}
	}
	return strings.ToLower(filepath.Base(store))
}

func (p *resolvedPaths) findCredentialStore(path string) string {
	for _, home := range p.homeDirs {
		if remainder, ok := cutDirPrefix(path, home, true); ok && (strings.HasPrefix(remainder, ".") || strings.HasPrefix(strings.ToLower(remainder), "library/")) {
			if entry := findContainingEntry(remainder, secret.HomeCredentials, true); entry != "" {
				return filepath.Join(home, entry)
			}
		}
	}
	for _, dir := range p.protectedDirs {
		if _, ok := cutDirPrefix(path, dir, true); ok && !p.isInProject(dir) {
			return dir
		}
	}
	// /proc/PID exposes a process's environment, and links to any other file.
	if remainder, ok := strings.CutPrefix(path, "/proc/"); ok && (strings.HasPrefix(remainder, "self/") || strings.HasPrefix(remainder, "thread-self/") || remainder[0] <= '9') {
		if findContainingEntry(path, readableProcFiles, false) == "" {
			return "/proc"
		}
	}
	if p.isInProject(path) {
		return ""
	}
	return findContainingEntry(path, systemCredentials, true)
}

// isInProject reports whether path is in a root other than HOME or an ancestor of HOME.
func (p *resolvedPaths) isInProject(path string) bool {
	return slices.ContainsFunc(p.roots, func(root string) bool {
		return pathutil.IsWithin(path, root) && !slices.ContainsFunc(p.homeDirs, func(home string) bool { return pathutil.IsWithin(home, root) })
	})
}

// findProtectedName returns the name of the protected configuration that contains path, or "".
// Such configuration controls what errand, git or a login shell executes.
func (p *resolvedPaths) findProtectedName(path string) (requiredText string) {
	names := strings.Split(strings.ToLower(p.trimRoot(path)), "/")
	for i, name := range names {
		switch remainder := names[i+1:]; {
		case protected.IsConfigName(name):
			return name
		case name == ".git":
			if len(remainder) == 0 || remainder[0] != "refs" && remainder[0] != "logs" && slices.ContainsFunc(remainder, isGitConfig) {
				return name
			}
		}
	}
	for _, home := range p.homeDirs {
		if remainder, ok := cutDirPrefix(path, home, true); ok && p.isInWorkspace(home) {
			if entry := findContainingEntry(remainder, protected.HomePaths, true); entry != "" {
				return strings.ToLower(filepath.Base(entry))
			}
		}
	}
	for _, dir := range p.protectedDirs {
		if _, ok := cutDirPrefix(path, dir, true); ok && p.isInProject(dir) && !slices.Contains(p.roots, dir) {
			return strings.ToLower(filepath.Base(dir))
		}
	}
	return ""
}

func isGitConfig(name string) bool {
	return slices.Contains(protected.GitDirEntries(), name)
}

// isEnvFile reports whether path is an .env file other than a template such as .env.example.
func isEnvFile(path string) bool {
	// A directory named .env is a Python virtual environment.
	return secret.IsDotEnv(filepath.Base(path)) && (!filepath.IsAbs(path) || !pathutil.IsDir(path))
}

// findSharedTempEntry returns the top-level entry of a system temp directory that contains path, or "".
func findSharedTempEntry(path string) (entry string) {
	for _, dir := range []string{"/tmp", "/var/tmp", "/private/tmp"} {
		if remainder, ok := cutDirPrefix(path, dir, false); ok && remainder != "" {
			name, _, _ := strings.Cut(remainder, "/")
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func isNewInSharedTemp(path string) bool {
	entry := findSharedTempEntry(path)
	return entry != "" && !pathutil.Exists(entry)
}

// isGlobalGitConfig reports whether path is the global git configuration file, of
// which sandboxed commands have a private copy.
func (p *resolvedPaths) isGlobalGitConfig(path string) bool {
	return filepath.Base(path) == ".gitconfig" && slices.Contains(p.homeDirs, filepath.Dir(path)) && !p.isInWorkspace(path)
}
