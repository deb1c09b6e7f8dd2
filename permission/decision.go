package permission

import (
	"cmp"
	"slices"
)

// Verdict is the result of a permission check.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// Decision is the verdict on one tool call, with its cause.
type Decision struct {
	Verdict Verdict
	// Subject is the part of the call that determined the verdict, such as "Bash(git push)".
	Subject string
	// Rule is the rule that determined the verdict, or the mode, as in "mode plan".
	Rule string
	// Source is the flag or file that set the rule or mode. It is empty for a built-in rule.
	Source string
	// Reason explains why the call is denied or requires approval.
	Reason string
	// Flag holds the shell-quoted flags that would allow the call. It is empty
	// if no flag can, for example when a deny rule matched.
	Flag string

	// Unanswered is set when the call requires approval and is denied because the run is non-interactive.
	Unanswered bool
	// ReadOnly is set when the call is known to have no side effects.
	ReadOnly bool
	// Unsandboxed is set when the user exempted the call from the sandbox.
	Unsandboxed bool
	// Named is set when an allow rule's pattern explicitly matches the call's target.
	Named bool
	// Suggestions are the allow rules that "allow always" would add.
	Suggestions []Rule

	isApprovable bool
	byMode       bool     // no rule matched, so Rule holds the mode
	byDenyRule   bool     // a deny rule matched, so Reason states the denial
	advice       string   // a permitted alternative, reported to the model
	writtenPaths []string // paths that the call is known to write
}

// getRestrictiveness ranks decisions from least to most restrictive.
func (d Decision) getRestrictiveness() int {
	rank := 2 * slices.Index([]Verdict{Allow, Ask, Deny}, d.Verdict)
	if d.Verdict != Allow && !d.isApprovable {
		rank++
	}
	return rank
}

// Approved returns the decision after a hook or an SDK host has approved the call.
// That satisfies the mode's approval requirement, even in a non-interactive run.
// It does not override a rule, plan mode or the protection of credential files.
func (d Decision) Approved() Decision {
	if d.isApprovable {
		d.Verdict = Allow
		d.Reason = ""
		d.Flag = ""
		d.Unanswered = false
	}
	return d
}

// ForModel formats the denial as a tool result: its cause and how to continue.
func (d Decision) ForModel() string {
	return "Permission denied: " + d.formatCause() + ". Nothing in this call ran. " +
		cmp.Or(d.advice, "Do not try to get the same effect another way.") +
		" Continue with permitted actions; if the task requires this call, report that."
}

// ForUser returns [Decision.Grounds], prefixed with "denied: " if the verdict is Deny
// and Reason does not already state that.
func (d Decision) ForUser() string {
	if d.Verdict == Deny && !d.byDenyRule {
		return "denied: " + d.Grounds()
	}
	return d.Grounds()
}

// Grounds formats the rule or mode, its source and the flags that would allow the call.
func (d Decision) Grounds() string {
	switch {
	case d.Verdict == Allow:
		return d.formatCause()
	case d.Flag == "" && d.Source == "":
		return d.formatCause() + "; no flag overrides that"
	case d.Flag == "":
		return d.formatCause() + "; no flag overrides that, so change it in " + d.Source
	}
	return d.formatCause() + "; to allow it, pass " + d.Flag
}

func (d Decision) formatCause() string {
	cause := d.Rule
	if !d.byMode {
		cause = "rule " + cause
	}
	if d.Source != "" {
		cause += ", from " + d.Source
	}
	return d.Subject + " " + cmp.Or(d.Reason, "is allowed") + " (" + cause + ")"
}
