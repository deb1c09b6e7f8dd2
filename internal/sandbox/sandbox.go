// Package sandbox runs commands with write access to the workspace and restricted access to other
// files, processes and the network. See docs/sandbox.md for the threat model.
package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/process"
)

// Settings is the "sandbox" key of errand's settings.
type Settings struct {
	// Enabled and Unsandboxed are read by the caller, which decides which commands are sandboxed.
	Enabled     *bool    `json:"enabled,omitempty" jsonschema:"false runs commands without the sandbox"`
	Unsandboxed []string `json:"unsandboxed,omitempty" jsonschema:"Bash rules whose commands run outside the sandbox"`
	// PassEnv is also read by the caller, which builds [Config.Env].
	PassEnv    []string `json:"passEnv,omitempty" jsonschema:"environment variables passed to commands even if their names match a secret pattern"`
	Tier       Tier     `json:"tier,omitempty" jsonschema:"auto, namespaces, landlock, seatbelt or none; the run fails if the tier is unavailable"`
	AllowNet   []string `json:"allowNet,omitempty" jsonschema:"HOST, HOST:PORT, *.DOMAIN, localhost:PORT, registries or all"`
	AllowRead  []string `json:"allowRead,omitempty" jsonschema:"additional paths that commands may read; ~ is the home directory"`
	AllowWrite []string `json:"allowWrite,omitempty" jsonschema:"additional paths that commands may write; ~ is the home directory"`
}

// Config configures the sandbox of one run. All paths must be absolute. TempDir is required; the
// other function fields may be nil.
type Config struct {
	Settings
	// Dir is the working directory of commands. Roots lists the workspace directories.
	Dir   string
	Roots []string
	// Home is the user's home directory. Commands use a private home directory instead.
	Home string
	// Env is the environment for commands. The caller must remove secrets from it.
	Env []string
	// TempDir returns the run's private temp directory. The caller removes it,
	// after Close.
	TempDir func() (string, error)
	// CacheDir is errand's cache directory. If it is empty, build caches do not persist across
	// runs.
	CacheDir string
	// Private lists errand's configuration and state paths, which are hidden from commands.
	Private []string
	// Protected lists paths that commands cannot modify, in addition to the default git and errand
	// paths in each root.
	Protected []string
	// ReadOnly is called before each command. It returns whether the workspace is read-only, as in
	// plan mode, and the paths that remain writable in that case.
	ReadOnly func() (readOnly bool, exemptPaths []string)
	// These functions return the paths that match Read and Edit deny rules, respectively. They are
	// called once, before the first command.
	ListReadDenied, ListEditDenied func() []string
	// OnNotice receives a message for each change that Close reverts, and for paths that cannot be
	// protected.
	OnNotice func(text string)
}

// Sandbox is a [process.Launcher] of confined processes. It is safe for concurrent use.
type Sandbox struct {
	config         Config
	tier           Tier
	allowed        allowList
	maxLandlockABI int // if positive, limits the Landlock ABI version, for tests

	mu     sync.Mutex
	closed bool
	// These fields are initialized for the first command and are not reassigned.
	prepared bool
	standby  standbySupervisor
	setupErr error
	paths    resolvedPaths
	env      []string
	proxy    *egressProxy
	guard    *pathGuard
	// launchers caches one launcher for each workspace access mode that has been used.
	launchers       map[string]*confinedLauncher
	currentLauncher *confinedLauncher
	skipWorktree    *skipWorktreeFiles
	runningCount    int // commands whose changes have not been checked yet
	permitCount     int
	// reportedHomeFiles lists the files in the private home directory that have been reported.
	reportedHomeFiles []string
}

// confinedLauncher starts processes that share one file system view.
type confinedLauncher struct {
	*process.Host
	view       *fileSystemView
	argvPrefix []string
}

func (c *confinedLauncher) Start(spec process.Spec) (process.Process, error) {
	spec.Argv = slices.Concat(c.argvPrefix, spec.Argv)
	spec.Unsupervised = false // git can also start processes, such as a repository's filters
	return c.Host.Start(spec)
}

// New validates config.Settings and detects the tier. The remaining setup is deferred until the
// first command. The caller must close the returned Sandbox.
func New(config Config) (*Sandbox, error) {
	allowedHosts, err := parseAllowList(config.AllowNet)
	if err != nil {
		return nil, err
	}
	tier, err := DetectTier(config.Tier)
	if err != nil {
		return nil, err
	}
	return &Sandbox{config: config, tier: tier, allowed: allowedHosts, launchers: map[string]*confinedLauncher{}}, nil
}

// Tier returns the tier in use. If it is [None], Start always fails.
func (s *Sandbox) Tier() Tier { return s.tier }

// Prepare sets up the sandbox before the first command, so that the caller can do other work
// concurrently. It does not modify the workspace. A setup error is returned by [Sandbox.Start].
func (s *Sandbox) Prepare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && s.tier != None && !s.prepared {
		_ = s.selectLauncher()
	}
}

// Start implements [process.Launcher].
func (s *Sandbox) Start(spec process.Spec) (process.Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, process.ErrClosed
	case s.tier == None:
		return nil, errors.New("no sandbox tier is available on this host")
	case len(spec.Argv) == 0:
		return nil, errors.New("cannot start a process: Spec.Argv is empty")
	}
	if err := s.selectLauncher(); err != nil {
		return nil, fmt.Errorf("cannot set up the %s sandbox: %w (--sandbox off disables it)", s.tier, err)
	}
	if s.skipWorktree == nil && !s.currentLauncher.view.readOnly && s.tier != Landlock {
		s.skipWorktree = skipDeniedFiles(s.currentLauncher, s.paths)
	}
	if s.tier == Seatbelt { // otherwise a missing program would be reported as a sandbox-exec failure
		if name := spec.Argv[0]; filepath.Base(name) == name {
			if _, err := process.LookPath(s.env, name); err != nil {
				return nil, err
			}
		}
	}
	if s.isIdle() {
		s.guard.updateBaseline()
	}
	process, err := s.currentLauncher.Start(spec)
	if err != nil {
		return nil, err
	}
	s.runningCount++
	return &guardedProcess{process, sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.runningCount--
		if !s.closed {
			s.restoreProtectedPaths()
		}
	})}, nil
}

// guardedProcess is a process whose Wait method restores the protected paths after it exits.
type guardedProcess struct {
	process.Process
	restore func()
}

func (g *guardedProcess) Wait() (int, error) {
	defer g.restore()
	return g.Process.Wait()
}

func (s *Sandbox) selectLauncher() error {
	if !s.prepared {
		release := s.startStandby()
		defer release()
		s.setupErr = s.initializeState()
		s.prepared = true
	}
	if s.setupErr != nil {
		return s.setupErr
	}
	var readOnly bool
	var exemptPaths []string
	if s.config.ReadOnly != nil {
		readOnly, exemptPaths = s.config.ReadOnly()
	}
	mode := "writable"
	if readOnly {
		mode = strings.Join(exemptPaths, "\x00")
	}
	if s.launchers[mode] == nil {
		launcher, err := s.newLauncher(s.newView(readOnly, exemptPaths))
		if err != nil {
			return err
		}
		s.launchers[mode] = launcher
	}
	s.currentLauncher = s.launchers[mode]
	return nil
}

func (s *Sandbox) initializeState() (err error) {
	// Querying the user's git and package managers requires an unsandboxed launcher.
	hostLauncher := process.NewHost(s.config.Env)
	defer hostLauncher.Close()
	s.paths, err = resolvePaths(s.config, hostLauncher)
	if err != nil {
		return err
	}
	if s.allowed.registries || s.allowed.allowsAll {
		s.paths.goProxy = strings.TrimSpace(runQuery(hostLauncher, "go", "env", "GOPROXY"))
	}
	if s.allowed.registries && !s.allowed.allowsAll {
		s.allowed.addRegistries(hostLauncher, s.paths)
	}
	s.env, err = populateHomeDir(s.paths, s.allowed)
	if err != nil {
		return err
	}
	if !s.allowed.allowsAll && len(s.allowed.hosts)+len(s.allowed.localPorts) > 0 {
		s.proxy = newEgressProxy(s.allowed, s.config.Env)
		variables, err := s.proxy.startListening(s.tier == Namespaces)
		if err != nil {
			return err
		}
		s.env = append(s.env, variables...)
	}
	if s.tier == Landlock { // /tmp is inaccessible in this tier, and Java ignores TMPDIR
		options := fmt.Sprintf("-Djava.io.tmpdir='%s' %s", s.paths.tempDir, process.Getenv(s.env, "JAVA_TOOL_OPTIONS"))
		s.env = append(s.env, "JAVA_TOOL_OPTIONS="+options)
	}
	s.env = append(s.env, "ERRAND_SANDBOX="+string(s.tier))
	// A private path that does not exist cannot be hidden, so protect it against creation.
	missing := slices.DeleteFunc(slices.Clone(s.config.Private), pathExists)
	s.guard = newPathGuard(s.paths, slices.Concat(s.config.Protected, missing), s.tier)
	if s.tier == Landlock {
		unwatchedPaths := s.guard.watchWithinBudget(s.paths.editDenied)
		if len(unwatchedPaths) > 0 {
			s.sendNotice(fmt.Sprintf("sandbox: paths under Edit deny rules exceed the landlock tier's backup limit, so a script could modify %s (%d such paths)", unwatchedPaths[0], len(unwatchedPaths)))
		}
	}
	return nil
}

// isIdle reports whether every sandboxed process has exited and been checked. If so, any change to
// a protected path was made by the user.
func (s *Sandbox) isIdle() bool {
	for _, launcher := range s.launchers {
		if !launcher.IsIdle() {
			return false
		}
	}
	return s.runningCount == 0
}

func (s *Sandbox) restoreProtectedPaths() {
	if s.permitCount == 0 {
		s.guard.restoreAll()
	}
}

// AllowProtectedChanges allows protected paths to be modified from outside the sandbox, for example by an
// approved edit, until the caller calls done. Otherwise, a change made while a sandboxed process
// is running is attributed to that process and reverted.
func (s *Sandbox) AllowProtectedChanges() (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.guard != nil && !s.isIdle() {
		s.restoreProtectedPaths()
	}
	s.permitCount++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.permitCount--
		if s.guard != nil && !s.isIdle() {
			s.guard.updateBaseline()
		}
	}
}

// Close terminates every sandboxed process and reverts any remaining change to a protected path.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	idle := s.isIdle()
	errs := []error{s.skipWorktree.clearAllSkipBits()}
	var closeGroup sync.WaitGroup
	for _, launcher := range s.launchers {
		closeGroup.Go(func() { _ = launcher.Close() })
	}
	defer closeGroup.Wait()
	if s.proxy != nil {
		defer s.proxy.close()
	}
	if s.guard == nil {
		return errors.Join(errs...)
	}
	if !idle { // if idle, no path can change while the supervisors exit
		closeGroup.Wait()
		s.guard.restoreAll()
	}
	s.guard.sanitizeNewRepositories(s.config.Env)
	for _, notice := range s.guard.drainNotices() {
		s.sendNotice(notice)
	}
	return errors.Join(append(errs, s.guard.failures...)...)
}

func (s *Sandbox) sendNotice(text string) {
	if s.config.OnNotice != nil {
		s.config.OnNotice(text)
	}
}
