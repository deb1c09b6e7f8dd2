package governance

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// newConfig returns a non-interactive configuration with an empty policy and an empty workspace.
func newConfig(t *testing.T) Config {
	root := pathutil.Resolve(t.TempDir())
	host := git.NewHost([]string{"PATH=" + os.Getenv("PATH")})
	t.Cleanup(func() { host.Close() })
	return Config{
		Policy: &policy.Policy{}, Origin: root, Tree: root, Roots: []string{root},
		Shell:       shellanalysis.Env{Dir: root},
		StateDir:    pathutil.Resolve(t.TempDir()),
		Gate:        permission.New(permission.Config{Mode: permission.Unsupervised, Cwd: root}),
		Masker:      secret.NewMasker(nil, secret.Files{}),
		Git:         func() *process.Host { return host },
		Session:     func() string { return "test-session" },
		PermitEdits: func() func() { return func() {} },
		Warn:        func(string) {},
	}
}

func startEnforcer(t *testing.T, config Config) *Enforcer {
	t.Helper()
	enforcer, err := Start(t.Context(), config)
	requireNoError(t, err)
	t.Cleanup(func() { _ = enforcer.Close() })
	return enforcer
}

func parseRules(t *testing.T, text string) []permission.Rule {
	t.Helper()
	rules, err := permission.ParseRules(text, permission.Source{Name: "policy.json"})
	requireNoError(t, err)
	return rules
}

func newSigner(t *testing.T) ssh.Signer {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	requireNoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	requireNoError(t, err)
	return signer
}

// newAllowedCall returns a call with one access, which the gate has allowed.
func newAllowedCall(name string, kind tool.Kind, target string) Call {
	input, _ := json.Marshal(map[string]string{tools.Lookup(name).SubjectArgument: target}) // strings always encode
	return Call{Tool: name, Input: input, Accesses: []tool.Access{{Kind: kind, Target: target}}, Decision: permission.Decision{Verdict: permission.Allow}}
}

func newBashCall(command string) Call { return newAllowedCall(tools.Bash, tool.Exec, command) }

func newWriteCall(config Config, name string) Call {
	return newAllowedCall(tools.Write, tool.Write, filepath.Join(config.Tree, name))
}

// executeCall authorizes call and, unless it is refused, runs operation as its unsandboxed tool.
func executeCall(t *testing.T, enforcer *Enforcer, call Call, operation func() error) error {
	authorization, err := enforcer.Authorize(call)
	if err != nil {
		return err
	}
	run, err := authorization.PrepareRun(func(context.Context, *tool.Call) (tool.Result, error) { return tool.Result{}, operation() }, func(string) {})
	if err != nil {
		return err
	}
	_, err = run(t.Context(), &tool.Call{Unsandboxed: true})
	return err
}

func doNothing() error { return nil }

// getRefusalRule returns the rule of the refusal err, or "" if err is nil.
func getRefusalRule(t *testing.T, err error) string {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Rule
	}
	requireNoError(t, err)
	return ""
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("expected no error, actual %v", err)
	}
}

func assertErrorContains(t *testing.T, expected string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("expected an error containing %q, actual %v", expected, err)
	}
}

func assertEqual[T comparable](t *testing.T, label string, expected, actual T) {
	t.Helper()
	if expected != actual {
		t.Errorf("%s: expected %#v, actual %#v", label, expected, actual)
	}
}
