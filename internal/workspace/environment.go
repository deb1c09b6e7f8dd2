// Package workspace manages the directories in which an agent works: the environment
// that confines its commands, the optional worktree, and the tracking of changed files.
package workspace

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/sandbox"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools/bashtool"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// ApprovableSource is the source name that the rules in EnvironmentConfig.Approvable must have.
const ApprovableSource = "--approvals-for"

// EnvironmentConfig configures an [Environment].
type EnvironmentConfig struct {
	// Gate provides the rules, the working directory and the workspace roots.
	// OpenEnvironment fills in its temporary directory and its sandbox fields.
	Gate permission.Config
	// If LimitApprovals is set, a permission prompt is shown only for calls that Approvable covers.
	LimitApprovals bool
	Approvable     []permission.Rule

	// Env is the environment of child processes. Secrets are additional values to mask.
	Env     secret.Env
	Secrets []string
	// TempParent is the value of TMPDIR, which may be empty.
	TempParent string
	CacheDir   string

	Sandbox        sandbox.Settings
	SandboxEnabled bool
	// SandboxRequired applies the sandbox in every mode, and makes its absence an error.
	SandboxRequired bool
	// ProtectedFiles are files that commands must not modify, besides the start-up files.
	ProtectedFiles []string

	Warn func(string)
}

// Environment holds the permission gate, the sandbox and the process launchers of one agent.
// Its exported fields are read-only.
type Environment struct {
	Roots []string
	// RootGate holds the rules and the mode. Every other gate is its descendant.
	RootGate *permission.Gate
	Masker   *secret.Masker
	Env      secret.Env
	// Host starts processes outside the sandbox.
	Host  *process.Host
	Shell *bashtool.Shell
	// TempPath is the private temporary directory, which CreateTempDir creates on its first call.
	TempPath      string
	CreateTempDir func() (string, error)

	mainGate *permission.Gate
	// approvalGate is nil unless approvals are limited.
	approvalGate *permission.Gate
	// sandbox is nil if it is disabled or unavailable.
	sandbox            *sandbox.Sandbox
	sandboxRequired    bool
	sandboxUnavailable bool
}

// OpenEnvironment detects the sandbox tier and builds the gates. It starts no command; the
// first command sets up the sandbox. The caller must call Close.
func OpenEnvironment(c EnvironmentConfig) (*Environment, error) {
	tempParent, err := config.RealDir(cmp.Or(c.TempParent, os.TempDir()))
	if err != nil {
		tempParent = os.TempDir()
	}
	e := &Environment{
		Roots: c.Gate.Roots, Env: c.Env, Host: process.NewHost(c.Env.Host()), sandboxRequired: c.SandboxRequired,
		// The name is short because tests create Unix sockets under it.
		TempPath: filepath.Join(tempParent, "errand-"+generateSuffix()),
	}
	e.CreateTempDir = sync.OnceValues(func() (string, error) { return e.TempPath, os.Mkdir(e.TempPath, 0o700) })
	e.Masker = secret.NewMasker(slices.Concat(c.Env.Values(), c.Secrets), secret.Files{
		Home: c.Gate.Home, Roots: e.Roots, Denied: func() []string { return e.RootGate.ListReadDeniedFiles() },
	})
	e.Shell = &bashtool.Shell{Dir: c.Gate.Cwd, HostLauncher: e.Host, TempDir: e.CreateTempDir, Mask: e.Masker.MaskText}

	gate, err := e.openSandbox(c)
	if err != nil {
		_ = e.Close() // report the first error
		return nil, err
	}
	gate.TempDir = e.TempPath
	e.RootGate = permission.New(gate)
	e.mainGate = e.RootGate
	if c.LimitApprovals {
		gate.Mode = permission.DontAsk
		gate.Strict = true
		gate.Allow = c.Approvable
		gate.Ask = nil
		e.approvalGate = permission.New(gate)
	}
	return e, nil
}

func generateSuffix() string { return strings.ToLower(rand.Text()[:10]) }

// openSandbox returns c.Gate, completed with the guarantees of the sandbox tier.
func (e *Environment) openSandbox(c EnvironmentConfig) (permission.Config, error) {
	gate := c.Gate
	settings := c.Sandbox
	settings.AllowRead = slices.Concat(settings.AllowRead, gate.Readable)
	sandboxConfig := sandbox.Config{
		Settings: settings, Dir: gate.Cwd, Roots: e.Roots, Home: gate.Home, Env: e.Env.Sandboxed(),
		TempDir: e.CreateTempDir, CacheDir: c.CacheDir, Private: gate.Protected, OnNotice: c.Warn,
		Protected: append(permission.StartupFiles(gate.Home, e.Roots), c.ProtectedFiles...),
		ReadOnly: func() (bool, []string) {
			if e.mainGate.Mode() != permission.Plan {
				return false, nil
			}
			return true, e.mainGate.WritablePaths()
		},
		ListReadDenied: func() []string { return e.mainGate.ListReadDeniedFiles() },
		ListEditDenied: func() []string { return e.mainGate.ListWriteDeniedFiles() },
	}
	gate.Toolchains = func() []string { return sandbox.ListToolchains(sandboxConfig) }
	gate.SandboxReads = settings.AllowRead
	gate.SandboxWrites = settings.AllowWrite
	gate.SandboxOff = !c.SandboxEnabled
	if gate.SandboxOff {
		return gate, nil
	}
	openedSandbox, err := sandbox.New(sandboxConfig)
	if err != nil {
		return gate, agent.Fail(agent.InvalidConfig, "%v", err)
	}
	if openedSandbox.Tier() != sandbox.None {
		e.sandbox = openedSandbox
		e.Shell.Sandbox = openedSandbox
		gate.Sandboxed = true
		gate.SandboxEnforcesReadDeny = openedSandbox.Tier() != sandbox.Landlock
		return gate, nil
	}
	switch {
	case c.SandboxRequired:
		_ = openedSandbox.Close() // report the first error
		return gate, agent.Fail(agent.BadUsage, "--sandbox on: no sandbox is available on this host; run errand doctor for the cause")
	case gate.Mode != permission.Unsupervised:
		e.sandboxUnavailable = true
		c.Warn("no sandbox is available, so commands that are not read-only need approval; run errand doctor for the cause, or pass --sandbox off")
	}
	return gate, openedSandbox.Close()
}

// MainGate returns the gate of the main conversation, which the sandbox also enforces.
func (e *Environment) MainGate() *permission.Gate { return e.mainGate }

// RestrictMainGate applies the limits of an agent definition to the main gate. It must be
// called before the first command starts.
func (e *Environment) RestrictMainGate(limits permission.Limits) {
	e.mainGate = e.RootGate.NewChild(limits)
}

// IsApprovable reports whether a permission prompt may approve a call. If approvals are limited,
// even a call that the mode allows needs a matching rule, because an ask rule or a hook can prompt for it.
func (e *Environment) IsApprovable(toolName string, accesses []tool.Access) bool {
	if e.approvalGate == nil {
		return true
	}
	decision := e.approvalGate.Evaluate(toolName, accesses)
	return decision.Verdict == permission.Allow && decision.Source == ApprovableSource
}

// IsSandboxed reports whether commands under gate run in the sandbox. The result depends on
// the current mode, so leaving the unsupervised mode enables the sandbox again.
func (e *Environment) IsSandboxed(gate *permission.Gate) bool {
	return e.sandbox != nil && (e.sandboxRequired || gate.Mode() != permission.Unsupervised)
}

// IsSandboxUnavailable reports whether the sandbox is enabled but unsupported on this machine.
func (e *Environment) IsSandboxUnavailable() bool { return e.sandboxUnavailable }

// PrestartSandbox starts the sandbox in the background if the command that decision allows will use it.
func (e *Environment) PrestartSandbox(gate *permission.Gate, decision permission.Decision) {
	if decision.Verdict == permission.Allow && !decision.Unsandboxed && e.IsSandboxed(gate) {
		go e.sandbox.Prepare()
	}
}

// SandboxTier returns the tier of the main conversation's commands, or "off".
func (e *Environment) SandboxTier() string {
	switch {
	case e.IsSandboxed(e.mainGate):
		return string(e.sandbox.Tier())
	case e.sandboxUnavailable:
		return string(sandbox.None)
	}
	return "off"
}

// ProjectLauncher returns the launcher for programs that execute the project's code.
func (e *Environment) ProjectLauncher() process.Launcher {
	if e.IsSandboxed(e.RootGate) {
		return e.sandbox
	}
	return e.Host
}

// AllowProtectedChanges stops the sandbox from reverting edits of protected paths until done is called.
func (e *Environment) AllowProtectedChanges() (done func()) {
	if e.sandbox == nil {
		return func() {}
	}
	return e.sandbox.AllowProtectedChanges()
}

// Close terminates all child processes and removes the temporary directory.
func (e *Environment) Close() (err error) {
	if e.sandbox != nil {
		err = e.sandbox.Close()
	}
	err = errors.Join(err, e.Host.Close())
	_ = os.RemoveAll(e.TempPath) // leftover temporary files do not fail a completed run
	return err
}
