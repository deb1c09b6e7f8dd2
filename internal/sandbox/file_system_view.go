package sandbox

import (
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/sandbox/linux"
)

// fileSystemView is the file system access that commands have in one workspace access mode.
type fileSystemView struct {
	rules    linux.Rules
	links    []pathutil.Symlink
	readOnly bool
}

// listHiddenSystemPaths returns the system paths that contain user files, mounted secrets or
// daemon sockets.
func listHiddenSystemPaths() []string {
	paths := []string{
		"/home", "/root", "/Users", "/media", "/run", "/var/run", "/var/mail", "/var/spool", "/var/folders",
		"/mnt/c/Users", "/mnt/wsl", "/mnt/wslg", "/Library/Keychains", "/github", "/__w",
	}
	if os.Geteuid() == 0 { // file permissions protect these paths from other users
		paths = append(paths, "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private",
			"/etc/kubernetes", "/var/lib/docker", "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/cloud")
	}
	return paths
}

func listScratchDirs() []string { return []string{"/tmp", "/var/tmp"} }

func (s *Sandbox) newView(readOnly bool, exemptPaths []string) *fileSystemView {
	p := &s.paths
	v := &fileSystemView{rules: linux.Rules{{Path: "/", Access: linux.Read}}, links: p.links, readOnly: readOnly}
	workspace := p.listWorkspaceDirs()
	writable := slices.Concat(workspace, p.allowWrite)
	if readOnly {
		writable = p.resolveWritableExceptions(exemptPaths)
	}

	for _, path := range append(listHiddenSystemPaths(), p.user.home) {
		// Do not hide a path that the user included in the workspace, such as / or the home
		// directory.
		if path, _ := pathutil.TraceSymlinks(path); pathExists(path) && path != "/" && !pathutil.IsWithinAny(path, workspace) {
			v.addRules(linux.Hidden, path)
		}
	}
	for _, path := range listScratchDirs() {
		if path, _ := pathutil.TraceSymlinks(path); pathExists(path) && !pathutil.IsWithinAny(path, workspace) {
			v.addRules(linux.Scratch, path)
		}
	}
	switch {
	case s.tier == Namespaces:
		v.addRules(linux.Scratch, "/dev/shm")
	case runtime.GOOS == "linux":
		v.addRules(linux.Write, "/dev/shm") // required by POSIX semaphores, which Python's multiprocessing uses
	}
	if s.allowed.allowsAll {
		resolver, links := pathutil.TraceSymlinks("/etc/resolv.conf")
		v.addRules(linux.Read, resolver)
		v.links = slices.Concat(v.links, links)
	}
	v.addRules(linux.Hidden, p.private...)
	for _, path := range slices.Concat(p.readable, p.allowRead, p.allowWrite, workspace) {
		if !pathutil.IsWithinAny(path, writable) {
			v.addRules(linux.Read, path)
		}
	}
	v.addRules(linux.Write, writable...)
	readDenied := p.readDenied
	editDenied := p.editDenied
	if s.tier == Landlock { // Landlock can restrict a path only by also denying file creation in its parent
		readDenied = slices.DeleteFunc(slices.Clone(readDenied), func(path string) bool { return pathutil.IsWithinAny(path, workspace) })
		editDenied = nil
	}
	v.denyWrites(editDenied)
	v.denyReads(readDenied)
	v.addRules(linux.Write, p.tempDir, p.cacheDir)
	if s.tier == Namespaces {
		for _, path := range s.guard.listEnforceablePaths() {
			if pathExists(path) && v.rules.At(path) == linux.Write {
				v.addRules(linux.Read, path)
			}
		}
		v.protectScratchAncestors()
	}
	v.rules = v.rules.Minimal()
	return v
}

func (v *fileSystemView) addRules(access linux.Access, paths ...string) {
	for _, path := range paths {
		v.rules = append(v.rules, linux.Rule{Path: path, Access: access})
	}
}

// resolveWritableExceptions returns the paths in except that remain writable in a read-only
// workspace. It omits a path that leaves the workspace through a symbolic link, because the
// project may control that link.
func (p *resolvedPaths) resolveWritableExceptions(exemptPaths []string) (writable []string) {
	for _, path := range exemptPaths {
		resolved, _ := pathutil.TraceSymlinks(path)
		if pathExists(resolved) && !pathutil.IsWithinAny(resolved, p.private) && (pathutil.IsWithinAny(resolved, p.roots) || !p.traversesWorkspace(path)) {
			writable = append(writable, resolved)
		}
	}
	return writable
}

// denyWrites makes each writable path in editDenied read-only, including grants on its
// descendants.
func (v *fileSystemView) denyWrites(editDenied []string) {
	for i, rule := range v.rules {
		if rule.Access == linux.Write && pathutil.IsWithinAny(rule.Path, editDenied) {
			v.rules[i].Access = linux.Read
		}
	}
	v.addRules(linux.Read, slices.DeleteFunc(slices.Clone(editDenied), func(path string) bool { return v.rules.At(path) != linux.Write })...)
}

// denyReads hides each path in readDenied and removes the grants on its descendants.
func (v *fileSystemView) denyReads(readDenied []string) {
	v.rules = slices.DeleteFunc(v.rules, func(rule linux.Rule) bool { return pathutil.IsWithinAny(rule.Path, readDenied) })
	v.addRules(linux.Hidden, readDenied...)
}

// protectScratchAncestors makes the ancestors of a visible path under /tmp read-only. A write to
// such an ancestor then fails, instead of being discarded with the private /tmp.
func (v *fileSystemView) protectScratchAncestors() {
	for _, scratch := range slices.Clone(v.rules) {
		if scratch.Access != linux.Scratch {
			continue
		}
		dir := scratch.Path + "/"
		for _, rule := range v.rules {
			rest, isDescendant := strings.CutPrefix(rule.Path, dir)
			if first, _, isNested := strings.Cut(rest, "/"); isDescendant && isNested && v.rules.At(dir+first) == linux.Scratch {
				v.addRules(linux.Hidden, dir+first)
			}
		}
	}
}
