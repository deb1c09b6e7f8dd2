package linux

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/process"
)

const supervisorName = "errand-sandbox"

func init() { process.RunIfSupervisor(supervisorName, confineThread) }

// NewStandby starts a sandbox supervisor in the background, for use with [NewHost]. It reads only
// config.Namespaces and config.OpenNetwork.
func NewStandby(config Config) *process.Standby {
	return process.NewStandby(supervisorName, buildSupervisorAttr(config))
}

// NewHost returns a launcher of sandboxed processes. Each time a supervisor is set up, onReady
// receives one listening socket for each port in config.Listen. standby may be nil.
func NewHost(env []string, config Config, standby *process.Standby, onReady func(listeners []*os.File) error) (*process.Host, error) {
	config.UID = os.Geteuid()
	config.GID = os.Getegid()
	return process.NewConfinedHost(env, process.Confinement{Name: supervisorName, Attr: buildSupervisorAttr(config), Config: config.encode(), OnReady: onReady}, standby)
}

func buildSupervisorAttr(config Config) (attr syscall.SysProcAttr) {
	if config.Namespaces {
		attr = buildNamespaceAttr()
		if !config.OpenNetwork {
			attr.Cloneflags |= unix.CLONE_NEWNET
		}
	}
	return attr
}

// confineThread confines the calling thread, which starts all commands. The supervisor's other
// threads remain unconfined, to terminate commands and handle seccomp notifications.
func confineThread(encodedConfig []byte) (listeners []*os.File, err error) {
	config, err := decodeConfig(encodedConfig)
	if err != nil {
		return nil, err
	}
	if config.Namespaces {
		listeners, err = setUpNamespaces(config)
		if err != nil {
			return nil, err
		}
	}
	// This prevents commands from accessing the unconfined threads' memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	ruleset, err := newLandlockRuleset(config)
	if err != nil {
		return nil, fmt.Errorf("creating the Landlock ruleset: %w", err)
	}
	if err := ruleset.enforce(); err != nil {
		return nil, fmt.Errorf("dropping privileges: %w", err)
	}
	notifyFD, err := buildSeccompFilter(config).install(!config.Namespaces)
	if err != nil {
		return nil, fmt.Errorf("installing the seccomp filter: %w", err)
	}
	if !config.Namespaces {
		go (&syscallBroker{config, notifyFD, ruleset, map[string]bool{}}).serveNotifications()
	}
	return listeners, nil
}

// dropCapabilities drops all capabilities, except that root retains those over files and its own
// children, which it needs in a repository owned by another user. With no_new_privs set, exec
// cannot restore a dropped capability.
func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var currentCapabilities, retainedCapabilities [2]unix.CapUserData
	if err := unix.Capget(&header, &currentCapabilities[0]); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		const retainedRootCaps = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_KILL |
			1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE
		retainedCapabilities[0].Permitted = currentCapabilities[0].Permitted & retainedRootCaps
		retainedCapabilities[0].Effective = retainedCapabilities[0].Permitted
	}
	return unix.Capset(&header, &retainedCapabilities[0])
}

func setUpNamespaces(config Config) ([]*os.File, error) {
	// As PID 1, the supervisor receives only signals for which it has a handler, and the Go
	// runtime installs one for every signal. Catch the fatal ones so that they cannot terminate
	// it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGABRT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS,
		syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSTKFLT)
	if uidMap, _ := os.ReadFile("/proc/self/uid_map"); len(uidMap) == 0 {
		for _, procFile := range [][2]string{
			{"setgroups", "deny"},
			{"uid_map", fmt.Sprintf("%d %[1]d 1", config.UID)},
			{"gid_map", fmt.Sprintf("%d %[1]d 1", config.GID)},
		} {
			// A kernel without user namespaces has no such files.
			if err := os.WriteFile("/proc/self/"+procFile[0], []byte(procFile[1]), 0); err != nil && !os.IsNotExist(err) {
				return nil, err
			}
		}
	}
	if err := mountFileSystem(config); err != nil {
		return nil, err
	}
	if config.OpenNetwork {
		return nil, nil
	}
	if err := enableLoopback(); err != nil {
		return nil, fmt.Errorf("enabling the loopback interface: %w", err)
	}
	var listeners []*os.File
	for _, port := range config.Listen {
		listener, err := listenOnLoopback(port)
		if err != nil {
			return nil, fmt.Errorf("listening on port %d: %w", port, err)
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func enableLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func listenOnLoopback(port int) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "listener"), unix.Listen(fd, unix.SOMAXCONN)
}
