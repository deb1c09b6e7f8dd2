package sandbox

import (
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/sandbox/linux"
)

// The results are cached, so that a server probes the kernel once for all its runs.
var (
	checkNamespaces = sync.OnceValue(linux.CheckNamespaces)
	checkLandlock   = sync.OnceValue(linux.CheckLandlock)
)

func checkTier(tier Tier) error {
	switch tier {
	case Namespaces:
		return checkNamespaces()
	case Landlock:
		return checkLandlock()
	}
	return errUnsupportedOS
}

// standbySupervisor is the supervisor that is started early for the first launcher.
type standbySupervisor = *process.Standby

// startStandby starts a supervisor concurrently with the sandbox setup. The caller must call
// release, which terminates the supervisor if no launcher has claimed it.
func (s *Sandbox) startStandby() (release func()) {
	s.standby = linux.NewStandby(s.buildLinuxConfig())
	return s.standby.Release
}

func (s *Sandbox) buildLinuxConfig() linux.Config {
	return linux.Config{Namespaces: s.tier == Namespaces, Landlock: linux.LandlockABI(), OpenNetwork: s.allowed.allowsAll}
}

func (s *Sandbox) newLauncher(v *fileSystemView) (*confinedLauncher, error) {
	config := s.buildLinuxConfig()
	config.Rules = v.rules
	config.Links = v.links
	config.Pinned = s.paths.editDenied
	// Git skips an included file that does not exist, but exits with an error if it cannot open
	// one.
	for _, setting := range s.paths.gitConfig {
		if path, _ := pathutil.TraceSymlinks(setting.ResolveInclude(s.paths.user.toGitUser(), s.paths.roots[0])); !setting.Global && pathExists(path) && v.rules.At(path) < linux.Read {
			config.Absent = append(config.Absent, path)
		}
	}
	if s.maxLandlockABI > 0 {
		config.Landlock = min(config.Landlock, s.maxLandlockABI)
	}
	var onReady func([]*os.File) error
	if config.Namespaces {
		config.Rules = hideHostSockets(config.Rules).Minimal()
	}
	if config.Namespaces && s.proxy != nil {
		config.Listen = append([]int{privateProxyPort}, s.allowed.localPorts...)
		onReady = s.serveListeners
	}
	host, err := linux.NewHost(s.env, config, s.standby, onReady)
	return &confinedLauncher{Host: host, view: v}, err
}

// serveListeners serves the sandbox's listening sockets: files[0] is for the proxy, and the rest
// are forwarded to the allowed ports on the host's loopback interface.
func (s *Sandbox) serveListeners(files []*os.File) error {
	for i, file := range files {
		listener, err := net.FileListener(file)
		if err != nil {
			return err
		}
		if i == 0 {
			s.proxy.serveListener(listener)
		} else {
			s.proxy.forwardPort(listener, s.allowed.localPorts[i-1])
		}
	}
	return nil
}

// hideHostSockets returns rules extended to hide the host's visible Unix sockets, because a
// read-only mount does not prevent connect(2).
func hideHostSockets(rules linux.Rules) linux.Rules {
	table, _ := os.ReadFile("/proc/net/unix")
	hidden := slices.Clone(rules)
	for line := range strings.Lines(string(table)) {
		if _, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok {
			path, _ := pathutil.TraceSymlinks("/" + name)
			if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket && rules.At(path) >= linux.Read {
				hidden = append(hidden, linux.Rule{Path: path, Access: linux.Hidden})
			}
		}
	}
	return hidden
}
