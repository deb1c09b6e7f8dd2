package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/sandbox/linux"
)

const unsandboxedHint = "the user can exempt a command with --unsandboxed 'Bash(COMMAND *)'"

// ExplainDenials returns hints that describe what the sandbox denied or reverted in the command that
// produced output, and the flag that would allow it. The kernel does not report denials, so most
// are detected from error messages in output, and only if failed is true.
func (s *Sandbox) ExplainDenials(output string, hasFailed bool) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.currentLauncher == nil {
		return nil
	}
	return append(s.explainDenials(output, hasFailed), s.explainTemporaryHomeFiles()...)
}

func (s *Sandbox) explainDenials(output string, hasFailed bool) []string {
	hints := s.guard.drainNotices()
	var deniedHosts []string
	if s.proxy != nil {
		deniedHosts = s.proxy.drainDeniedHosts()
	}
	for _, host := range deniedHosts {
		hints = append(hints, fmt.Sprintf("sandbox: %s is blocked; the user can allow it with --allow-net %[1]s", host))
	}
	if !hasFailed || len(hints) > 0 {
		return hints
	}
	if hint := s.explainNetwork(strings.ToLower(output)); hint != "" {
		return []string{hint}
	}
	for line := range strings.Lines(output) {
		if hint := s.explainFile(line); hint != "" {
			return []string{hint}
		}
	}
	return nil
}

func (s *Sandbox) explainNetwork(output string) string {
	switch {
	case containsAny(output, "docker.sock", "docker daemon", "dial unix", "listen unix", "af_unix", "no new privileges", "sudo: "):
		return "sandbox: host sockets and privileges are unavailable; " + unsandboxedHint
	case s.tier == Landlock && containsAny(output, "out of pty devices", "/dev/ptmx", "openpty", "forkpty"):
		return "sandbox: the landlock tier has no pseudo-terminals; " + unsandboxedHint
	case s.allowed.allowsAll:
		return ""
	case containsAny(output, "could not resolve", "couldn't resolve", "unable to resolve", "failure in name resolution",
		"network is unreachable", "enetunreach", "eai_again", "enotfound ", "dial udp", "dns error", "unknownhostexception",
		"nodename nor servname", "dial tcp: lookup", "go: downloading", "(from versions: none)"):
		return "sandbox: no network access; the user can allow it with --allow-net HOST, --allow-net registries or --allow-net all"
	case s.tier == Landlock && containsAny(output, "socket: permission denied", "_socket.socket.__init__", "bind eacces",
		"address family not supported", "eafnosupport"):
		return "sandbox: the landlock tier has only TCP on 127.0.0.1, with no UDP or IPv6; the user can pass --allow-net all, or " + unsandboxedHint
	case !containsAny(output, "connection refused", "econnrefused", "couldn't connect to server", "could not connect to server"):
		return ""
	case !containsAny(output, "localhost", "127.0.0.1", "::1"):
		return "sandbox: if that address is a remote host, it is blocked; the user can allow it with --allow-net HOST"
	case s.tier == Namespaces:
		return "sandbox: loopback is isolated; for a server on the host, the user can allow it with --allow-net localhost:" + findLoopbackPort(output)
	}
	return ""
}

// findLoopbackPort returns the port number in output, as in "localhost:80" or "127.0.0.1 port 80".
// It returns the placeholder "PORT" if there is none.
func findLoopbackPort(output string) string {
	if found := regexp.MustCompile(`(?:localhost|127\.0\.0\.1|::1\]?)(?::| port )(\d{1,5})\b`).FindStringSubmatch(output); found != nil {
		return found[1]
	}
	return "PORT"
}

func (s *Sandbox) explainFile(line string) string {
	lowercaseLine := strings.ToLower(line)
	isDenied := containsAny(lowercaseLine, "read-only file system", "permission denied", "operation not permitted", "resource busy", "erofs", "eacces")
	// Many test suites hard-code /tmp, and omit the errno when file creation fails.
	if s.tier != Namespaces && !isDenied && strings.Contains(line, "/tmp/") && containsAny(lowercaseLine, "failed to create", "cannot create", "could not create", "unable to create") {
		isDenied = !containsAny(line, append(s.paths.listWorkspaceDirs(), s.paths.tempDir)...)
	}
	if !isDenied && !containsAny(lowercaseLine, "no such file", "directory nonexistent", "enoent") {
		return ""
	}
	tokens := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n'\"`‘’:,()", r) })
	hasPath := false
	// The first word is the program's name.
	for _, token := range slices.Backward(tokens[min(1, len(tokens)):]) {
		if !filepath.IsAbs(token) {
			if !strings.ContainsAny(token, "./") {
				continue
			}
			token = filepath.Join(s.paths.workingDir, token)
		}
		hasPath = true
		path, _ := pathutil.TraceSymlinks(token)
		if hint := s.explainPath(path, isDenied); hint != "" {
			return "sandbox: " + hint
		}
	}
	// When an atomic replacement fails, the error may name only the temporary file.
	if s.tier == Namespaces && strings.Contains(lowercaseLine, "resource busy") && len(s.paths.readDenied)+len(s.paths.editDenied) > 0 {
		return "sandbox: a Read or Edit deny rule prevents replacing the file or moving its directory"
	}
	// If the line contains no path, assume that it refers to a file in the working directory.
	if hint := s.explainWorkspace(filepath.Join(s.paths.workingDir, "name"), isDenied && !hasPath); hint != "" {
		return "sandbox: " + hint
	}
	return ""
}

const readOnlyHint = "the workspace is read-only in this mode; the user can allow changes with --permission-mode sandboxed"

func (s *Sandbox) explainPath(path string, isDenied bool) string {
	p := &s.paths
	view := s.currentLauncher.view
	access := view.rules.At(path)
	dir := filepath.Dir(path)
	switch {
	case !isDenied && !pathExists(path) && (access != linux.Hidden || !pathExists(dir)):
		return "" // the path does not exist on the host either
	case access == linux.Hidden && pathutil.IsWithinAny(path, p.readDenied):
		return path + " is under a Read deny rule, which no flag overrides"
	case access == linux.Hidden && pathutil.IsWithinAny(path, p.private):
		return path + " stores credentials or errand state; " + unsandboxedHint
	case pathutil.IsWithinAny(path, p.listWorkspaceDirs()):
		return s.explainWorkspace(path, isDenied)
	case access == linux.Write, access == linux.Read && !isDenied, pathutil.IsWithin(path, "/proc"):
		return ""
	case pathutil.IsWithin(path, "/dev"):
		return "devices are inaccessible; " + unsandboxedHint
	case access == linux.Scratch && isDenied && (!pathExists(path) || slices.Contains(listScratchDirs(), path)):
		// --add-dir would add the directory to the workspace, and the guard would watch unrelated
		// repositories in it.
		return fmt.Sprintf(`%s is not writable, so use $TMPDIR; the user can allow it with --settings '{"sandbox":{"allowWrite":[%[1]q]}}'`,
			cmp.Or(findEnclosingDir(path, listScratchDirs()), dir))
	case access == linux.Scratch && (isDenied || s.tier == Namespaces):
		return fmt.Sprintf("the host's %s is inaccessible, so use $TMPDIR; the user can add it with --add-dir %s", path, dir)
	case pathutil.IsWithinAny(path, p.readable):
		return path + " is a read-only host path; the user can allow package downloads with --allow-net registries, or " + unsandboxedHint
	}
	return fmt.Sprintf("%s is outside the workspace; the user can add it with --add-dir %s", path, dir)
}

func (s *Sandbox) explainWorkspace(path string, isDenied bool) string {
	view := s.currentLauncher.view
	switch {
	case !isDenied:
	case view.readOnly && view.rules.At(path) != linux.Write:
		return readOnlyHint
	case s.tier != Landlock && pathutil.IsWithinAny(path, slices.Concat(s.guard.listEnforceablePaths(), s.paths.editDenied)):
		return s.guard.describeRestriction(path) + "; " + unsandboxedHint
	case s.tier == Landlock && slices.ContainsFunc(s.paths.private, func(privatePath string) bool { return pathutil.IsWithin(privatePath, filepath.Dir(path)) }):
		return filepath.Dir(path) + " contains credentials or errand state, so commands cannot create files directly in it; the user can move HOME or XDG_STATE_HOME out of the workspace, or pass --sandbox off"
	}
	return ""
}
