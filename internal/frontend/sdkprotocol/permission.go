package sdkprotocol

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/permission"
)

type permissionRequest struct {
	Subtype string `json:"subtype"`
	agent.CallRef
	Input       jsontext.Value     `json:"input"`
	Suggestions []permissionUpdate `json:"permission_suggestions,omitempty"`
	Reason      string             `json:"decision_reason,omitempty"`
	Subagent    string             `json:"agent_id,omitempty"`
}

type permissionResponse struct {
	Behavior  string             `json:"behavior"`
	Input     jsontext.Value     `json:"updatedInput"`
	Updates   []permissionUpdate `json:"updatedPermissions"`
	Message   string             `json:"message"`
	Interrupt bool               `json:"interrupt"`
}

// permissionUpdate is a change to the permissions. It applies only to the current session regardless
// of Destination, because errand never modifies a settings file for a host.
type permissionUpdate struct {
	Type        string           `json:"type"`
	Rules       []permissionRule `json:"rules,omitempty"`
	Behavior    string           `json:"behavior,omitempty"`
	Mode        string           `json:"mode,omitempty"`
	Destination string           `json:"destination"`
}

type permissionRule struct {
	Tool    string `json:"toolName"`
	Pattern string `json:"ruleContent,omitempty"`
}

func (s *Session) canUseTool(ctx context.Context, q errand.Question) (errand.Permit, error) {
	permissionReq := permissionRequest{Subtype: "can_use_tool", CallRef: q.CallRef, Input: q.Input, Reason: q.Reason, Subagent: q.Subagent}
	if len(q.Suggestions) > 0 {
		allowUpdate := permissionUpdate{Type: "addRules", Behavior: "allow", Destination: "session"}
		for _, suggestion := range q.Suggestions {
			allowUpdate.Rules = append(allowUpdate.Rules, permissionRule{suggestion.Tool, suggestion.Pattern})
		}
		permissionReq.Suggestions = []permissionUpdate{allowUpdate}
	}
	var response permissionResponse
	switch err := s.host.sendRequest(ctx, permissionReq, &response); {
	case err != nil:
		return errand.Permit{}, err
	case response.Behavior == "deny":
		return errand.Permit{Message: response.Message, Interrupt: response.Interrupt}, nil
	case response.Behavior != "allow":
		return errand.Permit{}, fmt.Errorf("behavior must be allow or deny, got %.40q", response.Behavior)
	}
	permit := errand.Permit{Allow: true}
	if isInputChanged(response.Input, q.Input) {
		permit.Input = response.Input
	}
	if err := s.applyUpdates(response.Updates, &permit); err != nil {
		// Interrupt the turn. Otherwise the model would keep permissions that the host tried to revoke.
		return errand.Permit{Message: "updatedPermissions: " + err.Error(), Interrupt: true}, nil
	}
	return permit, nil
}

// isInputChanged reports whether updated should replace the tool input. It is false if updated is
// empty or equals displayedInput, which must not be executed because its secrets are masked.
func isInputChanged(updatedInput, displayedInput jsontext.Value) bool {
	canonicalizeJSON := func(value jsontext.Value) string {
		value = value.Clone()
		_ = value.Canonicalize(jsontext.AllowInvalidUTF8(true)) // invalid JSON is compared verbatim
		return string(value)
	}
	return !slices.Contains([]string{"", "null", "{}", canonicalizeJSON(displayedInput)}, canonicalizeJSON(updatedInput))
}

// applyUpdates adds the allow rules in updates to permit and sets the permission mode. On error the
// mode is unchanged, and the caller must discard permit.
func (s *Session) applyUpdates(updates []permissionUpdate, permit *errand.Permit) (err error) {
	var mode permission.Mode
	for _, u := range updates {
		switch {
		case u.Type == "addRules" && u.Behavior == "allow":
			for _, r := range u.Rules {
				text := permission.Rule{Tool: r.Tool, Pattern: r.Pattern}.String()
				rules, err := permission.ParseRules(text, permission.Source{Name: "the host", Lenient: true})
				if err != nil {
					return err
				}
				if len(rules) > 1 {
					return fmt.Errorf("expected exactly one rule, got %q", text)
				}
				permit.Rules = append(permit.Rules, rules...)
			}
		case u.Type == "setMode":
			mode, err = permission.ParseMode(u.Mode)
			if err != nil {
				return err
			}
		case u.Type == "addDirectories":
			s.writer.printWarning("ignored addDirectories: directories cannot be added during a session; use additionalDirectories")
		default:
			return fmt.Errorf("unsupported update %s; use addRules allow or setMode", strings.TrimSpace(u.Type+" "+u.Behavior))
		}
	}
	if mode != "" {
		s.agent.SetPermissionMode(mode)
	}
	return nil
}
