//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/errand/errand/internal/process"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// checkSeatbelt runs a test command, because that is the only way to detect that macOS rejects a
// nested sandbox.
var checkSeatbelt = sync.OnceValue(func() error {
	host := process.NewHost(nil)
	defer host.Close()
	argv := []string{sandboxExec, "-p", "(version 1)(allow default)(deny network*)", "/usr/bin/true"}
	if exitCode, err := process.Run(context.Background(), host, process.Spec{Argv: argv, Dir: "/", Unsupervised: true}); exitCode != 0 || err != nil {
		return errors.New("sandbox-exec failed to run a test command")
	}
	return nil
})

func checkTier(tier Tier) error {
	if tier != Seatbelt || runtime.GOOS != "darwin" {
		return errUnsupportedOS
	}
	return checkSeatbelt()
}

// standbySupervisor is empty, because only Linux uses a supervisor process.
type standbySupervisor struct{}

func (s *Sandbox) startStandby() (release func()) { return func() { _ = s.standby } }

func (s *Sandbox) newLauncher(v *fileSystemView) (*confinedLauncher, error) {
	profile := buildSeatbeltProfile(v.rules, s.guard.listEnforceablePaths(), s.allowed.allowsAll)
	return &confinedLauncher{Host: process.NewHost(s.env), view: v, argvPrefix: []string{sandboxExec, "-p", profile}}, nil
}
