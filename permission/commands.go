package permission

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
)

func (e *evaluation) evaluateScript(source string) {
	source = strings.TrimSpace(source)
	script := shellanalysis.Analyze(source, shellanalysis.Env{Dir: e.config.Cwd, Home: e.config.Home, TempDir: e.config.TempDir})
	e.sandboxExempt = e.isSandboxExempt(script)

	// An allow rule that matches the script literally applies to every command and file in it.
	scriptRule := Rule{Tool: tools.Bash, Pattern: escapeCommand(source)}
	e.scriptRule = scriptRule
	origin := accessOrigin{inScript: true, scriptRule: scriptRule}
	origin.scriptAllowed = e.matchAllowRule(func(m *ruleMatcher) bool {
		return m.Tool == tools.Bash && m.Pattern != "" && m.Pattern == scriptRule.Pattern
	})
	for i := range script.Commands {
		e.evaluateCommand(&script.Commands[i], origin)
	}
	origin.editsApproved = e.toolAllowed
	origin.isRedirect = true
	for _, file := range script.Redirects {
		e.evaluateFile(file, origin)
	}
}

// isSandboxExempt reports whether script may run outside the sandbox: an Unsandboxed rule
// matches at least one command, and the others only read statically known paths.
func (e *evaluation) isSandboxExempt(script shellanalysis.Script) bool {
	if len(e.unsandboxedRules) == 0 {
		return false
	}
	if findMatcher(e.unsandboxedRules, func(m *ruleMatcher) bool { return m.Tool == tools.Bash && m.Pattern == "" }) != nil {
		return true
	}
	isUncheckable := func(f shellanalysis.File) bool {
		return !shellanalysis.IsKnown(f.Path) || f.Recursive && f.Use == shellanalysis.Read
	}
	isMatch := false
	for i := range script.Commands {
		cmd := &script.Commands[i]
		if findMatcher(e.unsandboxedRules, func(m *ruleMatcher) bool { return m.allowsCommand(cmd) }) != nil {
			isMatch = true
		} else if cmd.Effect != shellanalysis.ReadOnly || slices.ContainsFunc(cmd.Files, isUncheckable) {
			return false
		}
	}
	return isMatch && !slices.ContainsFunc(script.Redirects, isUncheckable)
}

// runsInSandbox reports whether the script being evaluated will run in the sandbox.
func (e *evaluation) runsInSandbox() bool {
	return e.config.Sandboxed && !e.sandboxExempt && e.mode != Unsupervised
}

// isSandboxAvailableOrDisabled reports whether a sandbox is available or the user explicitly disabled it.
func (e *evaluation) isSandboxAvailableOrDisabled() bool {
	return e.config.Sandboxed || e.config.SandboxOff
}

func (e *evaluation) evaluateCommand(cmd *shellanalysis.Command, origin accessOrigin) {
	e.hasSideEffects = e.hasSideEffects || cmd.Effect != shellanalysis.ReadOnly
	e.applyCommandRestrictions(cmd, origin)

	origin.commandAllowed = origin.scriptAllowed || e.matchAllowRule(func(m *ruleMatcher) bool { return m.allowsCommand(cmd) })
	origin.editsApproved = true
	requireApproval := func(reason, advice string) {
		e.requireApproval(finding{subject: formatCommandSubject(cmd), reason: reason, advice: advice, suggestedRule: suggestCommandRule(cmd, origin.scriptRule)})
	}
	switch {
	case origin.commandAllowed, e.mode == Unsupervised:
	case cmd.Danger == shellanalysis.DangerDiscardsWork:
		requireApproval(cmd.Danger, "To revert your own change, use Edit or git stash.")
	case cmd.Danger != "":
		requireApproval(cmd.Danger, "")
	case slices.ContainsFunc(cmd.Files, e.deletesPreexistingTree):
		requireApproval("deletes a directory tree that predates this run", "Delete only the files that the task requires, by name.")
	case cmd.Wrapper, cmd.CoveredByWrapper, e.toolAllowed:
	case e.config.Strict:
		requireApproval("matches no allow rule, required in strict mode", "")
	case cmd.Effect == shellanalysis.ReadOnly, e.mode == Sandboxed && e.isSandboxAvailableOrDisabled():
	case e.mode == Sandboxed:
		requireApproval("is not read-only, and this system has no sandbox", "")
	case cmd.Effect == shellanalysis.EditsFiles && e.isSandboxAvailableOrDisabled() && (e.mode.allowsEdits() || findMatcher(e.allowRules, isEditRule) != nil):
		origin.editsApproved = false // the verdict depends on cmd.Files
	case cmd.Effect == shellanalysis.Opaque:
		requireApproval("cannot be analyzed", "Use a literal command, so that it can be checked.")
	default:
		requireApproval("is not known to be read-only", "")
	}
	for _, file := range cmd.Files {
		e.evaluateFile(file, origin)
	}
}

func isEditRule(m *ruleMatcher) bool { return m.Tool == tools.Edit }

func (e *evaluation) applyCommandRestrictions(cmd *shellanalysis.Command, origin accessOrigin) {
	if len(e.denyRules)+len(e.askRules) == 0 {
		return
	}
	subject := formatCommandSubject(cmd)
	commandForms := []string{strings.Join(cmd.Args, " "), strings.Join(cmd.NormalizedArgs, " "), cmd.Source}
	e.applyRestrictingRules(subject, func(m *ruleMatcher) bool {
		return m.Tool == tools.Bash && (m.Pattern == "" || slices.ContainsFunc(commandForms, m.matchesText))
	})
	if !origin.scriptAllowed {
		e.applyPossiblyMatchingRules(subject, "is not statically known", origin.scriptRule, func(m *ruleMatcher) bool {
			return m.Tool == tools.Bash && (cmd.Effect == shellanalysis.Opaque || slices.ContainsFunc(commandForms[:2], m.couldMatchText))
		})
	}
}

// allowsCommand reports whether the allow rule matches cmd for every value of its unknown parts.
func (m *ruleMatcher) allowsCommand(cmd *shellanalysis.Command) bool {
	if m.Tool != tools.Bash || m.Pattern == "" || cmd.Effect == shellanalysis.Opaque {
		return false
	}
	program, _, _ := strings.Cut(m.Pattern, " ")
	if cmd.UntrustedPath && strings.Contains(cmd.Args[0], "/") && !strings.Contains(program, "/") && !strings.Contains(m.Pattern, cmd.Args[0]) {
		return false // "ls*" must not match ls-dir/../rm
	}
	if !cmd.ExecutionAltered && (m.matchesText(strings.Join(cmd.Args, " ")) || !cmd.UntrustedPath && m.matchesText(strings.Join(cmd.NormalizedArgs, " "))) {
		return true
	}
	// "xargs *" does not allow what xargs runs, but "xargs rm *" does.
	return m.matchesText(cmd.Source) && (!cmd.Wrapped || slices.Contains(strings.Fields(m.Pattern), cmd.Args[0]))
}

func formatCommandSubject(cmd *shellanalysis.Command) string {
	if cmd.Effect != shellanalysis.Opaque && (cmd.Wrapped || !strings.Contains(cmd.Source, cmd.Args[0])) {
		return formatSubject(tools.Bash, strings.Join(cmd.Args, " "))
	}
	return formatSubject(tools.Bash, cmd.Source)
}

// suggestCommandRule returns an allow rule that matches cmd. It prefers a pattern for the
// subcommand, then the literal command, and falls back to scriptRule.
func suggestCommandRule(cmd *shellanalysis.Command, scriptRule Rule) Rule {
	candidates := []string{escapeCommand(cmd.Source), escapeCommand(strings.Join(cmd.Args, " "))}
	if cmd.Wrapped {
		slices.Reverse(candidates)
	}
	if words := cmd.NormalizedArgs; len(words) > 1 && isSubcommand(words[1]) && cmd.Effect == shellanalysis.ArbitraryEffects && (cmd.Danger == "" || words[1] == "push") {
		candidates = slices.Insert(candidates, 0, escapeCommand(words[0]+" "+words[1])+" *")
	}
	for _, pattern := range candidates {
		rule := Rule{Tool: tools.Bash, Pattern: pattern}
		m := ruleMatcher{Rule: rule, textPatterns: compileCommandPattern(pattern)}
		if shellanalysis.IsKnown(pattern) && pattern == strings.TrimSpace(pattern) && m.allowsCommand(cmd) {
			return rule
		}
	}
	return scriptRule
}

func isSubcommand(word string) bool {
	return word != "" && word[0] != '-' && word != "run" && word != "exec" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz-") == ""
}
