package governance

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/governance/approval"
	"github.com/errand/errand/internal/governance/memory"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
)

// confirmationRequirement is an effect of a call that only a user at the terminal can allow.
type confirmationRequirement struct {
	// kind identifies the requirement in a denial's rule, effect describes the call, and advice is for the model.
	kind, effect, advice string
	// conflict is set if kind is "overlap".
	conflict lockConflict
}

const memoryConfirmationKind = "memory"

func (c confirmationRequirement) formatRule() string { return "person-only " + c.kind }

func (c confirmationRequirement) formatReason() string {
	return c.effect + ", which requires interactive confirmation by the user"
}

func (g *Enforcer) findRequiredConfirmations(call Call, effects callEffects) (confirmations []confirmationRequirement) {
	if policy.IsFlashTool(call.Tool) || slices.ContainsFunc(effects.commands, policy.IsFlashCommand) {
		confirmations = append(confirmations, confirmationRequirement{kind: "flashing", effect: "flashes hardware", advice: "Complete the other steps, and report the command for the user to run."})
	}
	if slices.ContainsFunc(effects.commands, policy.IsApprovalCommand) {
		confirmations = append(confirmations, confirmationRequirement{kind: "approving", effect: "signs an approval or accepts a note"})
	}
	if len(effects.writes) == 0 {
		return confirmations
	}
	modifiesProjectDir := func(dir string) bool {
		return slices.ContainsFunc(g.workTrees(), func(tree string) bool { return effects.modifiesPath(filepath.Join(tree, dir)) })
	}
	if modifiesProjectDir(memory.Dir) {
		c := confirmationRequirement{kind: memoryConfirmationKind, effect: "changes team memory"}
		if call.CanPropose {
			c.advice = "Use " + tools.ProposeNote + " to propose a note."
		}
		confirmations = append(confirmations, c)
	}
	if len(g.Policy.Approvals) > 0 && modifiesProjectDir(approval.Dir) || slices.ContainsFunc(g.Policy.Files, func(file string) bool {
		resolvedPath, _ := pathutil.ResolveChecked(file)
		return effects.modifiesPath(file) || effects.modifiesPath(resolvedPath)
	}) {
		confirmations = append(confirmations, confirmationRequirement{kind: "policy", effect: "changes a policy or its records"})
	}
	return append(confirmations, g.findLockConflicts(call, effects.writes)...)
}

func (g *Enforcer) refuseUnconfirmed(call Call, c confirmationRequirement) error {
	return g.refuseCall(call, c.formatRule(), c.formatReason(), cmp.Or(c.advice, noWorkaroundAdvice), noFlagRemedy)
}

// RequiresConfirmation reports whether the call requires confirmation by a user at the terminal.
func (c Authorization) RequiresConfirmation() bool { return len(c.confirmations) > 0 }

// BuildPromptDecision returns the decision to show in the permission prompt: the gate's, with the required
// confirmations added.
func (c Authorization) BuildPromptDecision() permission.Decision {
	decision := c.call.Decision
	if !c.RequiresConfirmation() {
		return decision
	}
	var reasons []string
	for _, confirmation := range c.confirmations {
		reasons = append(reasons, confirmation.effect)
	}
	if decision.Verdict == permission.Ask {
		reasons = append(reasons, decision.Reason)
	}
	decision.Rule = c.confirmations[0].formatRule()
	decision.Reason = strings.Join(reasons, ", and ")
	decision.Suggestions = nil
	return decision
}

// RecordConfirmation records that the user confirmed the call, so that each lock conflict is confirmed only once.
func (c Authorization) RecordConfirmation() {
	for _, confirmation := range c.confirmations {
		c.enforcer.acknowledged.Store(confirmation.conflict, true)
	}
}
