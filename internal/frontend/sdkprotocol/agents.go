package sdkprotocol

import (
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

// agentDefinition is a subagent definition in the host's JSON format.
type agentDefinition struct {
	Description string          `json:"description"`
	Prompt      string          `json:"prompt"`
	Model       string          `json:"model"`
	Tools       []string        `json:"tools"`
	Deny        []string        `json:"disallowedTools"`
	Mode        permission.Mode `json:"permissionMode"`
	MaxTurns    int             `json:"maxTurns"`
	Effort      llm.Effort      `json:"effort"`
	// Background is ignored: every subagent runs in the foreground and returns the same result.
	Background bool `json:"background"`
	// Unknown collects unrecognized fields. They are rejected, because one could be a restriction.
	Unknown map[string]jsontext.Value `json:",embed"`
}

func (d agentDefinition) toAgentDefinition(name string) (errand.AgentDefinition, error) {
	a := errand.AgentDefinition{
		Name: name, Description: d.Description, Prompt: d.Prompt, Model: d.Model, Tools: slices.Clone(d.Tools),
		Deny: d.Deny, PermissionMode: d.Mode, MaxTurns: d.MaxTurns, Reasoning: d.Effort,
	}
	for _, field := range slices.Sorted(maps.Keys(d.Unknown)) {
		if isPresent(d.Unknown[field]) {
			return a, fmt.Errorf("errand does not support the field %q in initialize; define the agent in .claude/agents/%s.md", field, name)
		}
	}
	if a.Model == "inherit" {
		a.Model = ""
	}
	if !slices.Contains([]llm.Effort{"", llm.EffortLow, llm.EffortMedium, llm.EffortHigh, llm.EffortXHigh, llm.EffortMax}, a.Reasoning) || a.MaxTurns < 0 {
		return a, fmt.Errorf(`"effort" must be low, medium, high, xhigh or max, and "maxTurns" must be >= 0, got %q and %d`, a.Reasoning, a.MaxTurns)
	}
	for i, toolName := range a.Tools {
		if canonicalName, err := permission.ToolName(strings.TrimSpace(toolName)); err == nil {
			a.Tools[i] = canonicalName
		}
	}
	return a, nil
}
