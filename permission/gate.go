// Package permission decides whether a tool call may run. The input is the call's
// declared accesses, and the output is allow, ask or deny. Deny rules take
// precedence, followed by ask rules, allow rules and the mode.
package permission

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

// Config configures a [Gate]. All paths must be absolute.
type Config struct {
	// Mode defaults to Supervise when CanAsk is set, and else to Sandboxed.
	Mode Mode
	// ModeSource is the flag, environment variable or file that set Mode.
	ModeSource       string
	Allow, Ask, Deny []Rule
	// Unsandboxed rules exempt commands from the sandbox. They do not act as allow rules.
	Unsandboxed []Rule

	// Cwd is the initial working directory of commands and the base of relative path rules.
	Cwd  string
	Home string
	// Roots are the workspace directories. The default is Cwd.
	Roots []string
	// TempDir is the run's private temp directory, which commands see as $TMPDIR.
	TempDir string
	// Readable lists additional readable directories, such as those of skills and stored input.
	Readable []string
	// Toolchains, if set, returns directories that are readable in Sandboxed mode in
	// addition to the system's compilers and headers, such as package caches in Home.
	// It is called at most once, when a call first reads outside the workspace.
	Toolchains func() []string
	// Protected lists errand's configuration and state directories. Writes to them require
	// approval, and outside the workspace they are treated as credential stores.
	// .errand, .claude, .mcp.json, .git/hooks and .git/config are always protected.
	Protected []string

	// Sandboxed is set if commands run in a sandbox. If neither it nor SandboxOff is set,
	// commands that are not read-only require approval. Unsupervised mode ignores it.
	Sandboxed bool
	// SandboxEnforcesReadDeny is set if the sandbox enforces Read deny rules, so that a
	// recursive command such as grep -r does not require approval.
	SandboxEnforcesReadDeny bool
	// SandboxReads and SandboxWrites list paths outside the workspace that the user
	// has made readable or writable for sandboxed commands.
	SandboxReads, SandboxWrites []string
	// SandboxOff is set if the user explicitly disabled the sandbox.
	SandboxOff bool
	// Strict requires an allow rule for every command.
	Strict bool
	// Auto approves every permission prompt, except for credential files and possible deny rule matches.
	Auto bool
	// CanAsk is set if the run is interactive. Otherwise a call that requires approval is denied.
	CanAsk bool
	// HasApprovalHook is set if a hook can approve calls, so tools that require approval stay available.
	HasApprovalHook bool
}

// Gate evaluates tool calls against a mode and rules. It is safe for concurrent use.
type Gate struct {
	*sharedState
	parent      *Gate
	isMainAgent bool

	updateMu      sync.Mutex
	currentPolicy atomic.Pointer[policySnapshot]
}

// sharedState is the state that a gate shares with its child gates.
type sharedState struct {
	config           Config
	paths            resolvedPaths
	unsandboxedRules []ruleMatcher
	createdFiles     createdFileTracker
}

// policySnapshot is an immutable snapshot of a gate's mode and rules.
type policySnapshot struct {
	mode                            Mode // empty in a child gate that inherits its parent's mode
	modeSource                      string
	allowRules, askRules, denyRules []ruleMatcher
}

// New returns a root gate for config.
func New(config Config) *Gate {
	if len(config.Roots) == 0 {
		config.Roots = []string{config.Cwd}
	}
	if config.Mode == "" && config.CanAsk {
		config.Mode = Supervise
		config.ModeSource = "the default for interactive runs"
	} else if config.Mode == "" {
		config.Mode = Sandboxed
		config.ModeSource = "the default"
	}
	s := &sharedState{config: config, paths: newResolvedPaths(config)}
	s.unsandboxedRules = s.compileRules(config.Unsandboxed, Allow)
	return s.newGate(nil, Limits{Mode: config.Mode, ModeSource: config.ModeSource, Allow: config.Allow, Ask: config.Ask, Deny: config.Deny})
}

// Limits holds the permission settings of an agent definition.
type Limits struct {
	// Mode defaults to the parent's.
	Mode             Mode
	ModeSource       string
	Allow, Ask, Deny []Rule
	// IsMainAgent is set if the caller selected this agent as the run's main agent.
	// The parent's allow rules then apply to it even in Plan mode.
	IsMainAgent bool
}

// NewChild returns a subagent's gate. It allows a call only if both limits and
// the current policy of g allow it.
func (g *Gate) NewChild(limits Limits) *Gate { return g.newGate(g, limits) }

func (s *sharedState) newGate(parent *Gate, l Limits) *Gate {
	g := &Gate{sharedState: s, parent: parent, isMainAgent: l.IsMainAgent}
	g.currentPolicy.Store(&policySnapshot{
		mode: l.Mode, modeSource: cmp.Or(l.ModeSource, "--permission-mode"),
		allowRules: s.compileRules(l.Allow, Allow), askRules: s.compileRules(l.Ask, Ask), denyRules: s.compileRules(l.Deny, Deny),
	})
	return g
}

// effectivePolicy returns the gate's mode and rules. A child inherits its parent's allow
// rules; a subagent in plan mode inherits only the Read and network rules.
func (g *Gate) effectivePolicy() *policySnapshot {
	if g.parent == nil {
		return g.currentPolicy.Load()
	}
	policy := *g.currentPolicy.Load()
	parentPolicy := g.parent.effectivePolicy()
	policy.allowRules = slices.Clip(policy.allowRules)
	for _, m := range parentPolicy.allowRules {
		if policy.mode != Plan || g.isMainAgent || m.toolFamily == tools.Read || tools.Lookup(m.Tool).UsesNetwork {
			policy.allowRules = append(policy.allowRules, m)
		}
	}
	if policy.mode == "" {
		policy.mode = parentPolicy.mode
		policy.modeSource = parentPolicy.modeSource
	}
	return &policy
}

// Evaluate returns the decision for a call of the named tool with the given accesses.
// It applies Config.Auto and Config.CanAsk, so Ask means that the caller must prompt the user.
func (g *Gate) Evaluate(name string, accesses []tool.Access) Decision {
	e := evaluation{sharedState: g.sharedState, policySnapshot: g.effectivePolicy(), toolName: name}
	e.evaluateCall(accesses)
	decision := e.buildDecision()
	if g.parent == nil {
		return decision
	}
	parentDecision := g.parent.Evaluate(name, accesses)
	if decision.getRestrictiveness() <= parentDecision.getRestrictiveness() {
		return parentDecision
	}
	if !g.isMainAgent {
		// Flags and suggested rules do not affect a subagent's own limits.
		decision.Flag = ""
		decision.Suggestions = nil
	}
	return decision
}

// RequireApproval makes the allowed decision d require approval, as requested by the hook
// named in source. In a non-interactive run the result is a denial.
func (g *Gate) RequireApproval(d Decision, source, reason string) Decision {
	if d.Verdict != Allow {
		d.isApprovable = false
		return d
	}
	e := evaluation{sharedState: g.sharedState, policySnapshot: g.effectivePolicy()}
	d.Verdict = e.resolveVerdict(levelAskRule)
	d.Flag = e.suggestAutoFlag()
	d.isApprovable = false
	d.Rule = "ask"
	d.Source = source
	d.Reason = "needs approval"
	d.byMode = false
	if reason != "" {
		d.Reason += ": " + reason
	}
	return d
}

// Matches reports whether rule could apply to the call or to any command in it.
// It returns true if that cannot be determined statically.
func (g *Gate) Matches(rule Rule, name string, accesses []tool.Access) bool {
	return g.MatchesAny([]Rule{rule}, name, accesses)
}

// MatchesAny is [Gate.Matches] for several rules. It analyzes the call only once.
func (g *Gate) MatchesAny(rules []Rule, name string, accesses []tool.Access) bool {
	if len(rules) == 0 {
		return false
	}
	e := evaluation{sharedState: g.sharedState, policySnapshot: &policySnapshot{mode: Unsupervised, denyRules: g.compileRules(rules, Deny)}, toolName: name}
	e.evaluateCall(accesses)
	return len(e.findings) > 0
}

// IsToolAvailable reports whether any call of the named tool could be approved.
func (g *Gate) IsToolAvailable(name string) bool {
	p := g.effectivePolicy()
	deniesTool := func(m ruleMatcher) bool { return m.Pattern == "" && m.appliesToTool(name) }
	if slices.ContainsFunc(p.denyRules, deniesTool) || g.parent != nil && !g.parent.IsToolAvailable(name) {
		return false
	}
	byRule := slices.ContainsFunc(p.allowRules, func(m ruleMatcher) bool { return m.appliesToTool(name) })
	byApproval := p.mode != Plan && (g.config.HasApprovalHook || p.mode != DontAsk && (g.config.CanAsk || g.config.Auto))
	switch {
	case byRule, byApproval, p.mode == Unsupervised:
		return true
	case tools.RuleFamily(name) == tools.Edit:
		return p.mode.allowsEdits()
	case name == tools.Bash:
		return !g.config.Strict
	}
	return !isExternalTool(name)
}

// Mode returns the current mode.
func (g *Gate) Mode() Mode {
	mode := g.effectivePolicy().mode
	if g.parent == nil {
		return mode
	}
	return Modes()[max(0, min(slices.Index(Modes(), mode), slices.Index(Modes(), g.parent.Mode())))]
}

// SetMode changes the mode. source identifies the origin of the change in decisions.
func (g *Gate) SetMode(mode Mode, source string) {
	g.updatePolicy(func(p *policySnapshot) {
		p.mode = mode
		p.modeSource = source
	})
}

// AddRules appends rules to the list for verdict. A child's allow rule cannot override
// its parent, so callers must add "allow always" rules to the root gate.
func (g *Gate) AddRules(verdict Verdict, rules ...Rule) {
	addedMatchers := g.compileRules(rules, verdict)
	g.updatePolicy(func(p *policySnapshot) {
		switch verdict {
		case Allow:
			p.allowRules = slices.Concat(p.allowRules, addedMatchers)
		case Ask:
			p.askRules = slices.Concat(p.askRules, addedMatchers)
		default:
			p.denyRules = slices.Concat(p.denyRules, addedMatchers)
		}
	})
}

// AddTemporaryRules adds allow rules that apply until the caller invokes revokeRules.
func (g *Gate) AddTemporaryRules(rules ...Rule) (revokeRules func()) {
	matchers := g.compileRules(rules, Allow)
	grantID := new(int)
	for i := range matchers {
		matchers[i].grantID = grantID
	}
	g.updatePolicy(func(p *policySnapshot) { p.allowRules = slices.Concat(p.allowRules, matchers) })
	return func() {
		g.updatePolicy(func(p *policySnapshot) {
			p.allowRules = slices.DeleteFunc(slices.Clone(p.allowRules), func(m ruleMatcher) bool { return m.grantID == grantID })
		})
	}
}

func (g *Gate) updatePolicy(editPolicy func(*policySnapshot)) {
	g.updateMu.Lock()
	defer g.updateMu.Unlock()
	nextPolicy := *g.currentPolicy.Load()
	editPolicy(&nextPolicy)
	g.currentPolicy.Store(&nextPolicy)
}
