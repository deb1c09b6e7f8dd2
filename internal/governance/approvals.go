package governance

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/governance/approval"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/permission"
)

// requiredApproval is an action and the policy's approval requirements that match it.
type requiredApproval struct {
	action       approval.Action
	requirements []policy.Approval
}

// checkApprovals refuses a call that lacks valid signatures, and stores an approval request for it.
func (c *Authorization) checkApprovals(requirements []policy.Approval) (err error) {
	c.ApprovedInput, err = approval.Canonicalize(c.call.Input)
	if err != nil {
		return err
	}
	action := c.enforcer.baseAction
	action.Tool = c.call.Tool
	action.Arguments = c.ApprovedInput
	// Records can be committed and shared, so secrets in them are masked.
	if maskedArguments := c.enforcer.Masker.MaskJSON(c.ApprovedInput); !bytes.Equal(maskedArguments, c.ApprovedInput) {
		action.Unmasked = approval.Digest(c.ApprovedInput)
		action.Arguments, err = approval.Canonicalize(maskedArguments)
		if err != nil {
			return err
		}
	}
	c.required = &requiredApproval{action, requirements}
	_, err = c.verifySignatures()
	return err
}

// verifySignatures returns the action's signatures, or a [*Refusal] unless they currently meet every quorum.
func (c Authorization) verifySignatures() ([]approval.Signature, error) {
	signatures, invalidCount := c.enforcer.records.LoadSignatures(c.required.action, time.Now())
	for _, requirement := range c.required.requirements {
		if signerCount := requirement.CountSigners(signatures); signerCount < requirement.Threshold {
			reason := fmt.Sprintf("needs signed approval under %s, and has %d of %d%s", describeRule(requirement.Rule), signerCount, requirement.Threshold, requirement.ExplainRejected(signatures, invalidCount))
			return nil, c.requestApproval(requirement.Rule, reason)
		}
	}
	return signatures, nil
}

func (c Authorization) requestApproval(rule permission.Rule, reason string) error {
	g := c.enforcer
	id := c.required.action.ID()
	request := approval.Request{Action: c.required.action, Session: g.Session()}
	for _, requirement := range c.required.requirements {
		request.Signers = append(request.Signers, requirement.Signers...)
	}
	remedy := fmt.Sprintf("run `errand approve %s --key FILE`, then run again with --resume %s and the same flags", id, request.Session)
	if c.call.Decision.Verdict == permission.Deny {
		remedy += ", plus " + c.call.Decision.Flag
	}
	defer g.PermitEdits()()
	if err := g.records.SaveRequest(request); err != nil {
		remedy = "cannot store the approval request: " + err.Error()
	}
	advice := "A signer must approve action " + id + " first. " + noWorkaroundAdvice + " Complete the other steps, then report it as pending."
	return g.refuseCall(c.call, formatPolicyRule(rule), reason, advice, remedy)
}

// consumeApprovals verifies the signatures again, since they may have expired during a permission
// prompt, and marks them as used.
func (c Authorization) consumeApprovals() error {
	g := c.enforcer
	action := c.required.action
	signatures, err := c.verifySignatures()
	if err != nil {
		return err
	}
	defer g.PermitEdits()()
	if err := g.records.Consume(action, signatures); err != nil {
		return g.refuseCall(c.call, formatPolicyRule(c.required.requirements[0].Rule), "was approved, but "+err.Error(), noWorkaroundAdvice, "an approval is valid for one call")
	}
	g.Warn(fmt.Sprintf("%s runs on the approval of action %s, which is now used", g.formatCall(c.call), action.ID()))
	return nil
}

// DescribeApprovedCalls returns a message for each refused call of this session that has since been approved,
// because the model must repeat its exact arguments. If forked is set, the session ID is new, so
// the calls of all sessions are included.
func (g *Enforcer) DescribeApprovedCalls(isForked bool) (notes []string) {
	if len(g.Policy.Approvals) == 0 {
		return nil
	}
	for _, request := range g.records.ListRequests() {
		if request.Session != g.Session() && !isForked {
			continue
		}
		action := g.baseAction
		action.Tool = request.Action.Tool
		action.Arguments = request.Action.Arguments
		action.Unmasked = request.Action.Unmasked
		signatures, _ := g.records.LoadSignatures(action, time.Now())
		if slices.ContainsFunc(g.Policy.Approvals, func(requirement policy.Approval) bool {
			return requirement.CountSigners(signatures) >= requirement.Threshold
		}) {
			notes = append(notes, fmt.Sprintf("Action %s has been signed. If the task still needs it, call %s once with exactly these arguments:\n%s", action.ID(), action.Tool, action.Arguments))
		}
	}
	return notes
}
