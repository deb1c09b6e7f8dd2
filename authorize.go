package errand

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/governance"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

const maxQuestionDiffBytes = 256 << 10

// authorizeCall returns nil if the call may run. A hook or an approval can replace the input,
// so the policy and the gate evaluate each replacement again.
func (v *toolInvocation) authorizeCall(ctx context.Context) error {
	if err := v.firePreToolUse(ctx); err != nil {
		return err
	}
	for isApproved := false; ; isApproved = true {
		authorization, err := v.applyPolicy()
		if err != nil {
			return err
		}
		if v.decision.Verdict == permission.Deny {
			return newRefusal(v.decision)
		}
		if !authorization.RequiresConfirmation() && (isApproved || v.decision.Verdict == permission.Allow) {
			return v.commitAuthorization(authorization)
		}
		newInput, err := v.confirmCall(ctx, authorization)
		if err != nil {
			return err
		}
		if newInput == nil {
			return v.commitAuthorization(authorization)
		}
		if err := v.prepareAction(newInput); err != nil {
			return err
		}
	}
}

func newRefusal(decision permission.Decision) error {
	return &governance.Refusal{Rule: decision.Rule, ForModel: decision.ForModel(), ForUser: decision.ForUser()}
}

func (v *toolInvocation) firePreToolUse(ctx context.Context) error {
	c := v.conversation
	if !c.hooks.HasHooks(hook.PreToolUse) {
		return nil
	}
	outcome, err := c.hooks.Fire(ctx, v.newHookInput(hook.PreToolUse))
	v.addResultNote(outcome.Context)
	if outcome.Blocked {
		return &governance.Refusal{
			Rule: "hook " + outcome.By, FatalErr: err,
			ForModel: "Blocked by a hook: " + outcome.Reason,
			ForUser:  fmt.Sprintf("denied %s: the PreToolUse hook %s blocked it, which no flag overrides: %s", v.Name, outcome.By, outcome.Reason),
		}
	}
	if err == nil && outcome.UpdatedInput != nil {
		err = v.prepareAction(outcome.UpdatedInput)
	}
	switch {
	case outcome.Ask:
		v.decision = c.gate.RequireApproval(v.decision, "hook "+outcome.By, outcome.Reason)
		v.hookRequiresApproval = true
	case outcome.Allow:
		v.decision = v.decision.Approved()
	}
	return err
}

func (v *toolInvocation) toGovernanceCall() governance.Call {
	_, canPropose := v.conversation.findTool(tools.ProposeNote)
	return governance.Call{Tool: v.Name, Input: v.input, Accesses: v.action.Needs, Decision: v.decision, Mode: v.conversation.gate.Mode(), CanPropose: canPropose}
}

// applyPolicy evaluates the current input against the policy. If a signed approval matches, its input is used.
func (v *toolInvocation) applyPolicy() (governance.Authorization, error) {
	authorization, err := v.enforcer.Authorize(v.toGovernanceCall())
	if err == nil && authorization.ApprovedInput != nil {
		v.action, err = v.tool.Prepare(authorization.ApprovedInput)
	}
	return authorization, err
}

// commitAuthorization acquires the call's file locks and consumes its signed approvals.
func (v *toolInvocation) commitAuthorization(authorization governance.Authorization) (err error) {
	v.action.Run, err = authorization.PrepareRun(v.action.Run, v.addResultNote)
	return err
}

// confirmCall shows one permission prompt for all of the call's requirements. newInput is
// non-nil if the response replaces the input.
func (v *toolInvocation) confirmCall(ctx context.Context, authorization governance.Authorization) (newInput json.RawMessage, err error) {
	v.run.approvalMutex.Lock()
	defer v.run.approvalMutex.Unlock()
	if !authorization.RequiresConfirmation() && !v.hookRequiresApproval && v.conversation.gate.Evaluate(v.Name, v.action.Needs).Verdict == permission.Allow {
		return nil, nil // the approval of a concurrent call has added a matching rule
	}
	diff := ""
	if v.action.Preview != nil {
		diff = v.action.Preview()
	}
	permit, err := v.requestApproval(ctx, authorization.BuildPromptDecision(), v.action.Needs, diff)
	if err != nil {
		return nil, err
	}
	authorization.RecordConfirmation()
	if authorization.RequiresConfirmation() && bytes.Equal(permit.Input, v.input) {
		return nil, nil // evaluating identical input again would prompt indefinitely
	}
	return permit.Input, nil
}

// requestApproval calls Options.CanUseTool, and returns a refusal unless that allows the call.
// The caller must hold approvalMutex.
func (v *toolInvocation) requestApproval(ctx context.Context, decision permission.Decision, accesses []tool.Access, diff string) (permit Permit, err error) {
	o := &v.config.options
	masker := v.environment.Masker
	if v.environment.IsApprovable(v.Name, accesses) {
		diff = masker.MaskText(diff)
		permit, err = o.CanUseTool(ctx, Question{
			CallRef: v.CallRef, Input: masker.MaskJSON(v.input), Subagent: v.conversation.scope.Parent,
			Reason: masker.MaskText(decision.Reason), Suggestions: decision.Suggestions,
			Diff: tool.Clip(diff, maxQuestionDiffBytes), DiffTruncated: len(diff) > maxQuestionDiffBytes,
		})
	} else {
		permit.Message = "a call can be approved only if every access matches " + strings.Join(o.Approvable, ", ")
	}
	if err == nil && permit.Allow {
		v.environment.RootGate.AddRules(permission.Allow, permit.Rules...)
		return permit, nil
	}
	if err != nil {
		permit.Message = "the permission prompt failed: " + err.Error()
	}
	reason := cmp.Or(permit.Message, "the user denied the call")
	refusal := &governance.Refusal{
		Rule:     decision.Rule,
		ForModel: "Denied: " + reason + ". Do not try to bypass this denial.",
		ForUser:  fmt.Sprintf("denied %s, for which %s requires approval: %s", decision.Subject, decision.Rule, reason),
	}
	if permit.Interrupt {
		refusal.FatalErr = agent.Fail(agent.Interrupted, "interrupted at a permission prompt")
	}
	return permit, refusal
}

// Permit implements [tool.Gate].
func (v *toolInvocation) Permit(ctx context.Context, access tool.Access) (isNamed bool, err error) {
	decision := v.conversation.gate.Evaluate(v.Name, []tool.Access{access})
	if slices.Contains(v.action.Needs, access) { // authorized before the call started
		return decision.Named, nil
	}
	err = v.enforcer.AuthorizeAccess(v.toGovernanceCall(), access)
	switch {
	case err != nil:
	case decision.Verdict == permission.Deny:
		err = newRefusal(decision)
	case decision.Verdict == permission.Ask:
		v.run.approvalMutex.Lock()
		defer v.run.approvalMutex.Unlock()
		_, err = v.requestApproval(ctx, decision, []tool.Access{access}, "")
	}
	return decision.Named, err
}

// Hidden implements [tool.Gate].
func (v *toolInvocation) Hidden(path string) bool {
	return v.conversation.gate.IsHidden(path) || v.enforcer.IsHidden(path)
}
