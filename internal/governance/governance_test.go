package governance

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/governance/memory"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

func TestStartRejectsForbiddenRuns(t *testing.T) {
	for expected, configureRun := range map[string]func(*Config){
		"requires --intent":       func(c *Config) { c.Policy.IntentRequiredBy = "policy.json" },
		"the rule Bash(deploy *)": func(c *Config) { c.Checks = []string{"true && deploy now"} },
		"flashes hardware":        func(c *Config) { c.Checks = []string{"make flash"} },
	} {
		config := newConfig(t)
		config.Policy.Deny = parseRules(t, "Bash(deploy *)")
		configureRun(&config)
		_, err := Start(t.Context(), config)
		assertErrorContains(t, expected, err)
	}
}

func TestRefusalRuleAndExplanation(t *testing.T) {
	config := newConfig(t)
	config.Policy.Deny = parseRules(t, "Bash(deploy *)")
	config.Policy.Files = []string{filepath.Join(config.Tree, "policy.json")}
	enforcer := startEnforcer(t, config)
	for _, test := range []struct {
		command, rule string
		verdict       permission.Verdict
	}{
		{"make test", "", permission.Allow},
		{"cat .errand/memory/a.md policy.json", "", permission.Allow},
		{"deploy now", "policy Bash(deploy *)", permission.Deny},
		{"$(cat program) now", "policy Bash(deploy *)", permission.Deny},
		{"env A=1 make flash", "person-only flashing", permission.Ask},
		{"errand approve 1234", "person-only approving", permission.Ask},
		{"echo x > .errand/MEMORY/a.md", "person-only memory", permission.Ask},
		{"rm policy.json", "person-only policy", permission.Ask},
	} {
		t.Run(test.command, func(t *testing.T) {
			call := newBashCall(test.command)
			_, err := enforcer.Authorize(call)
			assertEqual(t, "rule", test.rule, getRefusalRule(t, err))
			assertEqual(t, "explained verdict", test.verdict, enforcer.ExplainDecision(call).Verdict)
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				assertEqual(t, `count of "denied" in `+refusal.ForUser, 1, strings.Count(refusal.ForUser, "denied"))
			}
		})
	}
}

func TestInteractiveRunRequiresConfirmation(t *testing.T) {
	config := newConfig(t)
	config.Interactive = true
	call := newBashCall("make flash")
	call.Decision.Suggestions = parseRules(t, "Bash(make *)")
	authorization, err := startEnforcer(t, config).Authorize(call)
	requireNoError(t, err)
	assertEqual(t, "requires confirmation", true, authorization.RequiresConfirmation())
	assertEqual(t, "reason", "flashes hardware", authorization.BuildPromptDecision().Reason)
	assertEqual(t, "suggested rule count", 0, len(authorization.BuildPromptDecision().Suggestions))
}

func TestAccessDuringCallCannotBeConfirmed(t *testing.T) {
	config := newConfig(t)
	config.Interactive = true
	enforcer := startEnforcer(t, config)
	for name, expected := range map[string]string{"other.txt": "", memory.Dir + "/a.md": "person-only memory"} {
		err := enforcer.AuthorizeAccess(newWriteCall(config, "a.txt"), tool.Access{Kind: tool.Write, Target: filepath.Join(config.Tree, name)})
		assertEqual(t, name, expected, getRefusalRule(t, err))
	}
}

func TestUnsandboxedChangeToMemoryBecomesProposal(t *testing.T) {
	config := newConfig(t)
	testenv.WriteFiles(t, config.Tree, map[string]string{memory.Dir + "/a.md": "original"})
	notePath := filepath.Join(config.Tree, memory.Dir, "a.md")
	requireNoError(t, executeCall(t, startEnforcer(t, config), newAllowedCall(tools.Bash, tool.Exec, "./script"), func() error {
		return os.WriteFile(notePath, []byte("modified"), 0o600)
	}))
	content, err := os.ReadFile(notePath)
	requireNoError(t, err)
	assertEqual(t, "note", "original", string(content))
	proposals, err := memory.Open(config.Tree).ListProposals()
	requireNoError(t, err)
	if len(proposals) != 1 {
		t.Fatalf("expected 1 proposal, actual %v", proposals)
	}
	assertEqual(t, "proposal", "modified", proposals[0].Text)
}

func TestModifiedFileIsLockedUntilClose(t *testing.T) {
	config := newConfig(t)
	firstEnforcer := startEnforcer(t, config)
	secondEnforcer := startEnforcer(t, config)
	call := newWriteCall(config, "a.txt")

	assertEqual(t, "error of the failed call", fs.ErrInvalid, executeCall(t, firstEnforcer, call, func() error { return fs.ErrInvalid }))
	_, err := secondEnforcer.Authorize(call)
	assertEqual(t, "rule after a failed write", "", getRefusalRule(t, err))

	requireNoError(t, executeCall(t, firstEnforcer, call, doNothing))
	_, err = secondEnforcer.Authorize(call)
	assertEqual(t, "rule after a write", "person-only overlap", getRefusalRule(t, err))
	assertErrorContains(t, "test-session", secondEnforcer.WithFileLocks([]string{call.Accesses[0].Target}, doNothing))

	requireNoError(t, firstEnforcer.Close())
	_, err = secondEnforcer.Authorize(call)
	assertEqual(t, "rule after Close", "", getRefusalRule(t, err))
}

func TestLockConflictIsConfirmedOnce(t *testing.T) {
	config := newConfig(t)
	config.Interactive = true
	call := newWriteCall(config, "a.txt")
	requireNoError(t, executeCall(t, startEnforcer(t, config), call, doNothing))
	secondEnforcer := startEnforcer(t, config)
	for _, expected := range []bool{true, false} {
		authorization, err := secondEnforcer.Authorize(call)
		requireNoError(t, err)
		assertEqual(t, "requires confirmation", expected, authorization.RequiresConfirmation())
		authorization.RecordConfirmation()
	}
}
