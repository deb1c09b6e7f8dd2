// Package governance enforces the restrictions that no mode, flag, hook or host can override:
// policy rules, signed approvals, and operations that require interactive confirmation.
package governance

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/governance/approval"
	"github.com/errand/errand/internal/governance/filelock"
	"github.com/errand/errand/internal/governance/memory"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// Config describes the run to govern. All paths must be absolute, with symlinks resolved.
type Config struct {
	Policy *policy.Policy
	Intent string
	Checks []string
	// Interactive is set if a user at a terminal answers permission prompts.
	Interactive bool

	// Origin is the user's work tree. Tree is the one that the run modifies: Origin, or an isolated copy.
	Origin, Tree string
	// Roots are the workspace directories.
	Roots []string
	// Shell is the initial environment of commands.
	Shell shellanalysis.Env
	// StateDir is errand's state directory. It may be empty.
	StateDir string

	Gate   *permission.Gate
	Masker *secret.Masker
	// Git returns the launcher for git. It is called only if the policy requires approvals.
	Git func() *process.Host
	// Session returns the ID of the resumable session. It is not called during start-up.
	Session func() string
	// PermitEdits stops the sandbox from reverting changes to errand's own files, until done is called.
	PermitEdits func() (done func())
	Warn        func(string)
}

// Enforcer enforces the restrictions for one run. It is safe for concurrent use.
type Enforcer struct {
	Config
	memory memory.Store
	// workTrees returns Tree, Origin and the main work tree, without duplicates.
	workTrees func() []string

	// These fields are set if the policy requires approvals. baseAction has the fields that all calls
	// share, and approvalGate denies the paths that require an approval.
	records      approval.Records
	baseAction   approval.Action
	approvalGate *permission.Gate

	// locks is nil if StateDir is empty.
	locks *filelock.LockSet
	// acknowledged is the set of [lockConflict] values that the user has accepted.
	acknowledged    sync.Map
	lockWarningOnce sync.Once
}

// Start adds the policy's deny rules to config.Gate. It returns an error if a required intent is
// missing or a check is forbidden.
func Start(ctx context.Context, config Config) (*Enforcer, error) {
	g := &Enforcer{Config: config}
	if policyPath := g.Policy.IntentRequiredBy; policyPath != "" && strings.TrimSpace(g.Intent) == "" && !g.Interactive {
		return nil, agent.Fail(agent.AccessDenied, "the policy %s requires --intent REF, naming the ticket or change that this run serves", policyPath)
	}
	// The gate excludes denied files from searches and the sandbox, and denied tools from model requests.
	g.Gate.AddRules(permission.Deny, g.Policy.Deny...)
	if len(g.Policy.Approvals) > 0 {
		dir, _ := filepath.Rel(g.Tree, g.Shell.Dir) // Tree contains Shell.Dir
		g.baseAction = approval.Action{Repository: git.Repo{Root: g.Origin, Launcher: g.Git()}.Identity(ctx), Directory: filepath.ToSlash(dir), Intent: g.Intent}
		g.records = approval.Open(g.Origin, g.StateDir)
		g.approvalGate = g.Gate.NewChild(permission.Limits{})
		for _, requirement := range g.Policy.Approvals {
			g.approvalGate.AddRules(permission.Deny, requirement.Rule)
		}
	}
	g.memory = memory.Open(g.Origin)
	g.workTrees = sync.OnceValue(func() []string { return slices.Compact([]string{g.Tree, g.Origin, git.FindMainWorkTree(g.Origin)}) })
	if g.StateDir != "" {
		g.locks = filelock.New(filepath.Join(g.StateDir, "holds"), func() filelock.Owner {
			return filelock.Owner{Session: g.Session(), PID: os.Getpid(), Intent: g.Intent}
		})
	}
	return g, g.validateChecks()
}

// Close releases the run's file locks.
func (g *Enforcer) Close() error {
	if g.locks != nil {
		g.locks.Close()
	}
	return nil
}

// validateChecks rejects a --check command that the model would not be allowed to run.
func (g *Enforcer) validateChecks() error {
	for _, check := range g.Checks {
		call := Call{Tool: tools.Bash, Accesses: []tool.Access{{Kind: tool.Exec, Target: check}}}
		if rule, matches := g.findMatchingRule(call); matches {
			return agent.Fail(agent.AccessDenied, "the check `%s` matches %s; use a command that the policy does not restrict", check, describeRule(rule))
		}
		if !g.Interactive && slices.ContainsFunc(g.analyzeEffects(call).commands, policy.IsFlashCommand) {
			return agent.Fail(agent.AccessDenied, "the check `%s` flashes hardware, which requires confirmation in an interactive session", check)
		}
	}
	return nil
}

// IsHidden reports whether reading path requires a signed approval, in which case searches must skip it.
func (g *Enforcer) IsHidden(path string) bool {
	return g.approvalGate != nil && g.approvalGate.IsHidden(path)
}

// Call is a tool call with its current arguments.
type Call struct {
	Tool     string
	Input    json.RawMessage
	Accesses []tool.Access
	// Decision is the permission gate's result. Mode is the calling agent's permission mode.
	Decision permission.Decision
	Mode     permission.Mode
	// CanPropose is set if the calling agent has the [tools.ProposeNote] tool.
	CanPropose bool
}

func (c Call) hasAccess(kind tool.Kind) bool {
	return slices.ContainsFunc(c.Accesses, func(access tool.Access) bool { return access.Kind == kind })
}

// Authorization holds the remaining requirements of a call that was not refused.
type Authorization struct {
	// ApprovedInput holds the approved arguments in canonical form, if any. The caller must execute these
	// instead of the original ones.
	ApprovedInput json.RawMessage

	enforcer *Enforcer
	call     Call
	effects  callEffects
	// required is set if the call requires signed approvals.
	required *requiredApproval
	// confirmations lists what the user must confirm before the call runs.
	confirmations []confirmationRequirement
}

// Authorize checks call against the policy, and returns a [*Refusal] if it must not run. The caller
// must still apply call.Decision.
func (g *Enforcer) Authorize(call Call) (c Authorization, err error) {
	if rule, isDenied := g.findDenyRule(call); isDenied {
		reason := fmt.Sprintf("is denied by %s, or may match it", describeRule(rule))
		return c, g.newRefusal(call, formatPolicyRule(rule), reason, "If it does not match, use literal commands and file paths. Otherwise do not try to get the same effect another way.", noFlagRemedy)
	}
	c = Authorization{enforcer: g, call: call, effects: g.analyzeEffects(call)}
	c.confirmations = g.findRequiredConfirmations(call, c.effects)
	if len(c.confirmations) > 0 && !g.Interactive {
		return c, g.refuseUnconfirmed(call, c.confirmations[0])
	}
	// An approval does not override the gate, so none is requested for a call that no flag could allow.
	alwaysDenied := call.Decision.Verdict == permission.Deny && (call.Decision.Flag == "" || call.Mode == permission.Plan)
	if requirements := g.findApprovalRequirements(call); len(requirements) > 0 && !alwaysDenied {
		err = c.checkApprovals(requirements)
	}
	return c, err
}

// AuthorizeAccess checks an access that call discovered while running. It refuses one that requires a
// confirmation or an approval, since neither can be obtained at that point.
func (g *Enforcer) AuthorizeAccess(call Call, access tool.Access) error {
	accessCall := call
	accessCall.Accesses = []tool.Access{access}
	if rule, matches := g.findMatchingRule(accessCall); matches {
		reason := fmt.Sprintf("accesses %s, which matches %s", access.Target, describeRule(rule))
		return g.refuseCall(call, formatPolicyRule(rule), reason, "If the task requires it, specify its path.", noFlagRemedy)
	}
	if confirmations := g.findRequiredConfirmations(accessCall, g.analyzeEffects(accessCall)); len(confirmations) > 0 {
		return g.refuseUnconfirmed(call, confirmations[0])
	}
	return nil
}

// ExplainDecision returns call.Decision with the policy and the confirmation requirements applied. It
// stores no approval request.
func (g *Enforcer) ExplainDecision(call Call) permission.Decision {
	newDecision := func(verdict permission.Verdict, rule permission.Rule, reason string) permission.Decision {
		return permission.Decision{Verdict: verdict, Subject: call.Decision.Subject, Rule: rule.String(), Source: rule.Source.Name, Reason: reason}
	}
	if rule, isDenied := g.findDenyRule(call); isDenied {
		return newDecision(permission.Deny, rule, "is denied by policy")
	}
	if call.Decision.Verdict == permission.Deny && !call.Decision.Unanswered {
		return call.Decision
	}
	if confirmations := g.findRequiredConfirmations(call, g.analyzeEffects(call)); len(confirmations) > 0 {
		return permission.Decision{Verdict: permission.Ask, Subject: call.Decision.Subject, Rule: confirmations[0].formatRule(), Reason: confirmations[0].formatReason()}
	}
	if requirements := g.findApprovalRequirements(call); len(requirements) > 0 {
		return newDecision(permission.Ask, requirements[0].Rule, "needs a signed approval")
	}
	return call.Decision
}

// RunFunc is the type of [tool.Action.Run].
type RunFunc = func(context.Context, *tool.Call) (tool.Result, error)

// PrepareRun locks the call's files, consumes its approvals, and returns a wrapper to execute instead
// of run. Call it immediately before execution. addRemark appends a line to the tool result.
func (c Authorization) PrepareRun(run RunFunc, addRemark func(string)) (RunFunc, error) {
	releaseUnchanged, err := c.lockFiles()
	if err == nil && c.required != nil {
		err = c.consumeApprovals()
	}
	if err != nil {
		releaseUnchanged(false)
		return nil, err
	}
	return func(ctx context.Context, call *tool.Call) (result tool.Result, err error) {
		if c.couldChangeMemory(call.Unsandboxed) {
			for _, tree := range c.enforcer.workTrees() {
				defer c.enforcer.guardMemory(tree, addRemark)()
			}
		}
		defer func() { releaseUnchanged(err == nil && !result.Failed && c.call.hasAccess(tool.Write)) }()
		return run(ctx, call)
	}, nil
}

// findMatchingRule returns the first deny or approval rule of the policy that could match call.
func (g *Enforcer) findMatchingRule(call Call) (permission.Rule, bool) {
	if rule, isDenied := g.findDenyRule(call); isDenied {
		return rule, true
	}
	if requirements := g.findApprovalRequirements(call); len(requirements) > 0 {
		return requirements[0].Rule, true
	}
	return permission.Rule{}, false
}

// findDenyRule also returns a rule that only possibly matches, unlike the gate, which lets a host
// or an allow rule decide that case.
func (g *Enforcer) findDenyRule(call Call) (permission.Rule, bool) {
	if !g.Gate.MatchesAny(g.Policy.Deny, call.Tool, call.Accesses) {
		return permission.Rule{}, false
	}
	for _, rule := range g.Policy.Deny {
		if g.Gate.Matches(rule, call.Tool, call.Accesses) {
			return rule, true
		}
	}
	return permission.Rule{}, false
}

func (g *Enforcer) findApprovalRequirements(call Call) (requirements []policy.Approval) {
	for _, requirement := range g.Policy.Approvals {
		if g.Gate.Matches(requirement.Rule, call.Tool, call.Accesses) {
			requirements = append(requirements, requirement)
		}
	}
	return requirements
}

func describeRule(rule permission.Rule) string {
	return fmt.Sprintf("the rule %s of the policy %s", rule, rule.Source.Name)
}

func formatPolicyRule(rule permission.Rule) string { return "policy " + rule.String() }

// Refusal is the error for a call that must not run.
type Refusal struct {
	Rule, ForModel, ForUser string
	// FatalErr, if not nil, also terminates the run.
	FatalErr error
}

func (r *Refusal) Error() string { return r.ForModel }
func (r *Refusal) Unwrap() error { return r.FatalErr }

const (
	noFlagRemedy       = "no flag overrides that"
	noWorkaroundAdvice = "Do not try to get the same effect another way."
)

// refuseCall returns a [*Refusal]. advice is for the model, and remedy is for the user.
func (g *Enforcer) refuseCall(call Call, rule, reason, advice, remedy string) error {
	refusal := g.newRefusal(call, rule, reason, advice, remedy)
	refusal.ForUser = "denied: " + refusal.ForUser
	return refusal
}

// newRefusal is refuseCall for a reason that already states the denial.
func (g *Enforcer) newRefusal(call Call, rule, reason, advice, remedy string) *Refusal {
	description := g.formatCall(call) + " " + reason
	return &Refusal{Rule: rule, ForModel: "Permission denied: " + description + ". Nothing in this call ran. " + advice, ForUser: description + "; " + remedy}
}

// formatCall describes the whole call. The gate's subject is only the part that decided.
func (g *Enforcer) formatCall(call Call) string {
	if len(call.Accesses) > 0 && call.Accesses[0].Target != "" {
		return call.Tool + "(" + sanitize.Line(g.Masker.MaskText(call.Accesses[0].Target), 120) + ")"
	}
	return call.Tool
}
