package hook

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/errand/errand/internal/base/sanitize"
)

// hookDecision is one hook's decision on an event. The highest value takes precedence.
type hookDecision int

const (
	decisionNone hookDecision = iota
	decisionAllow
	decisionAsk
	decisionBlock
)

type outcomeMerger struct {
	Outcome
	decision          hookDecision
	reasons, contexts []string
}

func (m *outcomeMerger) addResult(inv *invocation) {
	decision, reason := inv.getDecision()
	if event := inv.in.Event; decision == decisionBlock && (event == SessionStart || event == SessionEnd) {
		m.Notes = append(m.Notes, inv.formatName()+": "+reason)
		decision = decisionNone
		reason = ""
	} else if inv.failure != "" && decision != decisionBlock {
		m.Notes = append(m.Notes, inv.formatName()+" "+inv.failure)
	}
	if decision > m.decision {
		m.decision = decision
		m.By = inv.formatCommand()
		m.reasons = nil
	}
	if decision == m.decision && reason != "" {
		m.reasons = append(m.reasons, clipMessage(reason))
	}

	out := inv.output
	if out.SystemMessage != "" {
		m.Notes = append(m.Notes, clipMessage(out.SystemMessage))
	}
	if out.Specific.AdditionalContext != "" {
		m.contexts = append(m.contexts, clipMessage(out.Specific.AdditionalContext))
	}
	if out.Continue != nil && !*out.Continue && !m.Halt {
		m.Halt = true
		m.HaltReason = clipMessage(cmp.Or(out.StopReason, inv.formatName()+" ended the run"))
	}
	if updatedInput := out.Specific.UpdatedInput; inv.in.Event == PreToolUse && !inv.isPatchFile && len(updatedInput) > 0 && string(updatedInput) != "null" {
		m.UpdatedInput = updatedInput
	}
}

func (m *outcomeMerger) buildOutcome() Outcome {
	m.Blocked = m.decision == decisionBlock
	m.Ask = m.decision == decisionAsk
	m.Allow = m.decision == decisionAllow
	m.Reason = strings.Join(m.reasons, "\n")
	m.Context = strings.Join(m.contexts, "\n\n")
	return m.Outcome
}

func (inv *invocation) getDecision() (hookDecision, string) {
	out := inv.output
	decision := strings.ToLower(out.Decision)
	reason := cmp.Or(out.Specific.PermissionDecisionReason, out.Reason)
	blockReason := cmp.Or(reason, inv.formatName()+" specified no reason")
	switch {
	case decision == "block":
		return decisionBlock, blockReason
	case inv.failure != "" && inv.hook.OnFailure == "block":
		return decisionBlock, inv.formatName() + " " + inv.failure
	case inv.in.Event != PreToolUse:
		return decisionNone, ""
	}
	decision = cmp.Or(strings.ToLower(out.Specific.PermissionDecision), decision)
	switch {
	// "defer" suspends the call until a host resumes it, so it must not run now.
	case decision == "deny" || decision == "defer":
		return decisionBlock, blockReason
	case inv.failure != "":
		return decisionBlock, inv.formatName() + " " + inv.failure
	case decision == "ask":
		return decisionAsk, reason
	case decision == "allow" || decision == "approve":
		if inv.isPatchFile { // The hook saw only one file, so it cannot approve the whole patch.
			return decisionNone, ""
		}
		return decisionAllow, reason
	case decision != "":
		return decisionBlock, fmt.Sprintf("%s returned %q; the decision must be allow, ask or deny", inv.formatName(), decision)
	}
	return decisionNone, ""
}

func (inv *invocation) formatName() string {
	return fmt.Sprintf("the %s hook %s", inv.in.Event, inv.formatCommand())
}

func (inv *invocation) formatCommand() string {
	if inv.hook.Command == "" {
		return "callback"
	}
	return "`" + sanitize.Line(strings.Join(append([]string{inv.hook.Command}, inv.hook.Args...), " "), 80) + "`"
}
