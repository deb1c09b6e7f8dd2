package permission

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/base/shellquote"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

// restrictionLevel classifies what prevents one part of a call from being allowed.
type restrictionLevel int

// The restriction levels, from least to most restrictive.
const (
	levelModeApproval restrictionLevel = iota // the mode requires approval
	levelAskRule
	levelUserApproval // only the user can approve; Config.Auto and hooks cannot
	levelPlanMode     // plan mode denies the call
	levelDenyRule
)

type finding struct {
	restrictionLevel
	subject, reason, advice string
	// rule is the matching rule, or nil if the mode caused the finding.
	rule *ruleMatcher
	// suggestedRule is an allow rule that would remove the restriction.
	suggestedRule Rule
	// extraDir must be added to the workspace, or the sandbox would block what suggestedRule allows.
	extraDir string
}

// evaluation collects the findings for one tool call.
type evaluation struct {
	*sharedState
	*policySnapshot
	toolName string
	findings []finding

	subject string
	// scriptRule matches the call literally, if it is a shell script.
	scriptRule Rule
	allowedBy  *ruleMatcher
	// toolAllowed is set when an allow rule without a pattern matches the tool.
	toolAllowed bool
	// hasSideEffects is set unless the call is known to be read-only.
	hasSideEffects, targetAllowed, sandboxExempt bool
	writtenPaths                                 []string
	matchingFiles                                map[*ruleMatcher][]string // cache for listMatchingFiles
}

func (e *evaluation) evaluateCall(accesses []tool.Access) {
	e.subject = e.toolName
	e.hasSideEffects = len(accesses) == 0
	if len(accesses) > 0 && accesses[0].Target != "" {
		e.subject = formatSubject(e.toolName, accesses[0].Target)
	}
	matchesEveryCall := func(m *ruleMatcher) bool { return m.Pattern == "" && m.appliesToTool(e.toolName) }
	e.applyRestrictingRules(e.subject, matchesEveryCall)
	e.toolAllowed = e.matchAllowRule(matchesEveryCall)

	if isExternalTool(e.toolName) && (e.toolName != tools.WebFetch || len(accesses) == 0) {
		e.evaluateExternalAccess()
		return
	}
	for _, access := range accesses {
		switch access.Kind {
		case tool.Read:
			e.evaluateFile(shellanalysis.File{Path: access.Target, Use: shellanalysis.Read}, accessOrigin{})
		case tool.Write:
			e.evaluateFile(shellanalysis.File{Path: access.Target, Use: shellanalysis.Write}, accessOrigin{editsApproved: e.toolAllowed})
		case tool.Exec:
			e.evaluateScript(access.Target)
		case tool.Fetch:
			e.evaluateFetch(access.Target)
		case tool.Invoke:
			e.hasSideEffects = true
			e.applyRestrictingRules(e.subject, func(m *ruleMatcher) bool {
				return m.Tool == e.toolName && m.Pattern != "" && m.matchesText(access.Target)
			})
		default:
			e.evaluateExternalAccess()
		}
	}
}

// isExternalTool reports whether every call of the named tool accesses resources outside the workspace.
func isExternalTool(name string) bool {
	return tools.Lookup(name).UsesNetwork || tools.IsMCP(name)
}

func (e *evaluation) evaluateExternalAccess() {
	e.hasSideEffects = e.hasSideEffects || e.toolName != tools.WebSearch
	if !e.toolAllowed {
		e.requireApproval(finding{subject: e.subject, reason: "acts outside the workspace", suggestedRule: Rule{Tool: e.toolName}})
	}
}

func (e *evaluation) evaluateFetch(address string) {
	var host, port string
	if u, err := url.Parse(address); err == nil {
		host = normalizeHost(u.Hostname())
		port = u.Port()
	}
	subject := formatSubject(e.toolName, address)
	// IDNA maps a non-ASCII host name to a different name before the DNS lookup.
	if host == "" || strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		e.applyPossiblyMatchingRules(subject, "has no ASCII host name", Rule{}, func(m *ruleMatcher) bool { return m.toolFamily == tools.WebFetch })
	}
	matchesRule := func(m *ruleMatcher) bool {
		return m.toolFamily == tools.WebFetch && m.Pattern != "" && m.matchesHost(host, port)
	}
	e.applyRestrictingRules(subject, matchesRule)
	e.targetAllowed = e.matchAllowRule(func(m *ruleMatcher) bool { return matchesRule(m) && m.textPatterns[0] != wildcard })
	if !e.targetAllowed && !e.toolAllowed && !e.matchAllowRule(matchesRule) {
		e.requireApproval(finding{subject: subject, reason: "uses the network", suggestedRule: Rule{Tool: tools.WebFetch, Pattern: "domain:" + cmp.Or(host, "*")}})
	}
}

func findMatcher(matchers []ruleMatcher, matchesRule func(*ruleMatcher) bool) *ruleMatcher {
	for i := range matchers {
		if matchesRule(&matchers[i]) {
			return &matchers[i]
		}
	}
	return nil
}

// applyRestrictingRules records a finding for the first deny rule, or else ask rule, that satisfies matchesRule.
func (e *evaluation) applyRestrictingRules(subject string, matchesRule func(*ruleMatcher) bool) {
	if m := findMatcher(e.denyRules, matchesRule); m != nil {
		e.findings = append(e.findings, finding{restrictionLevel: levelDenyRule, subject: subject, reason: "is denied", rule: m})
	} else if m := findMatcher(e.askRules, matchesRule); m != nil {
		e.findings = append(e.findings, finding{restrictionLevel: levelAskRule, subject: subject, reason: "needs approval", rule: m})
	}
}

// applyPossiblyMatchingRules records a finding for the first deny rule, or else ask rule, that satisfies
// couldMatch. It is used when subject is not statically known.
func (e *evaluation) applyPossiblyMatchingRules(subject, reason string, suggestedRule Rule, couldMatch func(*ruleMatcher) bool) {
	f := finding{
		restrictionLevel: levelUserApproval, subject: subject, reason: reason + ", so a rule could apply", suggestedRule: suggestedRule,
		advice: "Use literal commands and file paths, or the Read and Grep tools, so that they can be checked.",
	}
	f.rule = findMatcher(e.denyRules, couldMatch)
	if f.rule == nil {
		f.restrictionLevel = levelAskRule
		f.rule = findMatcher(e.askRules, couldMatch)
	}
	if f.rule != nil {
		e.findings = append(e.findings, f)
	}
}

func (e *evaluation) matchAllowRule(matchesRule func(*ruleMatcher) bool) bool {
	m := findMatcher(e.allowRules, matchesRule)
	e.allowedBy = cmp.Or(m, e.allowedBy)
	return m != nil
}

// requireApproval records f as requiring approval. Plan mode denies it instead.
func (e *evaluation) requireApproval(f finding) {
	if e.mode == Plan {
		f.restrictionLevel = levelPlanMode
	}
	e.requireReadApproval(f)
}

// requireReadApproval records f as requiring approval, even in plan mode. Unsupervised mode ignores it.
func (e *evaluation) requireReadApproval(f finding) {
	if e.mode != Unsupervised {
		e.findings = append(e.findings, f)
	}
}

// resolveVerdict returns the verdict for level, given the mode, Config.Auto and Config.CanAsk.
func (e *evaluation) resolveVerdict(level restrictionLevel) Verdict {
	switch {
	case level >= levelPlanMode, e.mode == DontAsk:
		return Deny
	case e.config.Auto && level < levelUserApproval:
		return Allow
	case e.config.CanAsk:
		return Ask
	}
	return Deny
}

func (e *evaluation) suggestAutoFlag() string {
	if e.mode == DontAsk {
		return "--permission-mode supervise --auto"
	}
	return "--auto"
}

func (e *evaluation) buildDecision() Decision {
	d := Decision{
		Verdict: Allow, Subject: e.subject, Rule: "mode " + string(e.mode), Source: e.modeSource,
		ReadOnly: !e.hasSideEffects, Unsandboxed: e.sandboxExempt, Named: e.targetAllowed, writtenPaths: e.writtenPaths,
	}
	rule := e.allowedBy
	if len(e.findings) > 0 {
		strictestFinding := slices.MaxFunc(e.findings, func(a, b finding) int { return cmp.Compare(a.restrictionLevel, b.restrictionLevel) })
		d.Verdict = e.resolveVerdict(strictestFinding.restrictionLevel)
		d.isApprovable = strictestFinding.restrictionLevel == levelModeApproval
		d.byDenyRule = strictestFinding.restrictionLevel == levelDenyRule
		d.Subject = strictestFinding.subject
		d.Reason = strictestFinding.reason
		d.advice = strictestFinding.advice
		rule = strictestFinding.rule
		switch {
		case d.Verdict == Allow:
			d.Reason += ", and --auto approves it"
		case strictestFinding.restrictionLevel != levelDenyRule:
			d.Flag, d.Suggestions = e.suggestAllowFlags()
		}
		d.Unanswered = d.Verdict == Deny && strictestFinding.restrictionLevel < levelPlanMode && e.mode != DontAsk
		if d.Unanswered {
			d.Reason += ", and the run is non-interactive"
		}
	}
	d.byMode = rule == nil
	if rule != nil {
		d.Rule = rule.String()
		d.Source = rule.Source.Name
	}
	return d
}

// Above maxSuggestedRules or maxSuggestedRuleLength, a broader flag is suggested
// if one exists. Above maxFlagLength, no flag is suggested.
const (
	maxSuggestedRules      = 4
	maxSuggestedRuleLength = 160
	maxFlagLength          = 2000
)

// suggestAllowFlags returns the flags that would remove every finding, and the equivalent allow rules.
func (e *evaluation) suggestAllowFlags() (flag string, rules []Rule) {
	var allowFlags, otherFlags []string
	maxLevel := levelModeApproval
	tooLong := false
	seenFlags := map[string]bool{}
	appendUnique := func(flagList *[]string, flag string) {
		if !seenFlags[flag] {
			seenFlags[flag] = true
			*flagList = append(*flagList, flag)
		}
	}
	for _, f := range e.findings {
		maxLevel = max(maxLevel, f.restrictionLevel)
		if f.extraDir != "" && len(otherFlags) < maxSuggestedRules {
			appendUnique(&otherFlags, "--add-dir "+shellquote.Quote(f.extraDir))
		}
		switch text := f.suggestedRule.String(); {
		case f.restrictionLevel == levelAskRule:
			appendUnique(&otherFlags, e.suggestAutoFlag())
		case f.suggestedRule.Tool == "":
			return "", nil
		case !seenFlags[text]:
			seenFlags[text] = true
			rules = append(rules, f.suggestedRule)
			// After --add-dir the file is in the workspace, so reading it needs no rule.
			if !seenFlags["--add-dir "+shellquote.Quote(f.extraDir)] || f.suggestedRule.Tool != tools.Read {
				tooLong = tooLong || len(text) > maxSuggestedRuleLength || strings.Contains(text, "\n")
				appendUnique(&allowFlags, "--allow "+shellquote.Quote(text))
			}
		}
	}
	switch {
	case !tooLong && len(allowFlags) <= maxSuggestedRules:
	case maxLevel < levelUserApproval:
		allowFlags = nil
		appendUnique(&otherFlags, e.suggestAutoFlag())
	case !slices.ContainsFunc(e.findings, func(f finding) bool { return f.restrictionLevel == levelUserApproval }):
		allowFlags = nil
		otherFlags = slices.DeleteFunc(otherFlags, func(flag string) bool { return flag == e.suggestAutoFlag() })
		otherFlags = append(otherFlags, "--permission-mode sandboxed --auto")
	case e.scriptRule.Tool != "":
		allowFlags = []string{"--allow " + shellquote.Quote(e.scriptRule.String())}
	}
	flag = strings.Join(append(allowFlags, otherFlags...), " ")
	if len(flag) > maxFlagLength {
		return "", nil
	}
	return flag, rules
}

// formatSubject formats name(target) on one line, truncating a long target.
func formatSubject(name, target string) string {
	const limit = 120
	var truncatedRunes []rune
	for _, r := range shellanalysis.FormatWord(target[:min(len(target), 8*limit)]) {
		if len(truncatedRunes) == limit {
			truncatedRunes = append(truncatedRunes, '…')
			break
		}
		if !unicode.IsPrint(r) {
			r = ' '
		}
		truncatedRunes = append(truncatedRunes, r)
	}
	return name + "(" + string(truncatedRunes) + ")"
}
