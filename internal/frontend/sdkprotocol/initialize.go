package sdkprotocol

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
)

// initializeRequest is the host's first request. It contains the options that have no command-line
// flag.
type initializeRequest struct {
	Hooks  map[hook.Event][]hookMatcher `json:"hooks"`
	Agents map[string]agentDefinition   `json:"agents"`
	Skills []string                     `json:"skills"`

	SystemPrompt       []string       `json:"systemPrompt"`
	AppendSystemPrompt string         `json:"appendSystemPrompt"`
	JSONSchema         jsontext.Value `json:"jsonSchema"`

	MCPServers       map[string]mcpServerDefinition `json:"mcpServers"`
	InProcess        []string                       `json:"sdkMcpServers"`
	InProcessConfigs map[string]mcpServerDefinition `json:"sdkMcpServerConfigs"`

	Settings        jsontext.Value `json:"settings"`
	ManagedSettings jsontext.Value `json:"managedSettings"`
	DisallowedTools []string       `json:"disallowedTools"`
	Directories     []string       `json:"additionalDirectories"`

	// These options are unsupported. They are rejected, because ignoring them would change the requested
	// behavior.
	Plugins              []jsontext.Value  `json:"plugins"`
	ToolAliases          map[string]string `json:"toolAliases"`
	PlanModeInstructions string            `json:"planModeInstructions"`
}

// initializeResponse is the response to initializeRequest. An "applied" field is true only if the
// option was sent and applied.
type initializeResponse struct {
	Commands     []commandInfo `json:"commands"`
	Agents       []commandInfo `json:"agents"`
	Models       []modelInfo   `json:"models"`
	OutputStyle  string        `json:"output_style"`
	OutputStyles []string      `json:"available_output_styles"`
	Account      struct{}      `json:"account"`
	Protocol     string        `json:"claude_code_version"`

	OnFailure       bool  `json:"hook_on_failure_supported"`
	Hooks           *bool `json:"hooks_applied,omitempty"`
	MCPServers      bool  `json:"mcp_servers_applied,omitempty"`
	Settings        bool  `json:"settings_applied,omitempty"`
	ManagedSettings bool  `json:"managed_settings_applied,omitempty"`
	DisallowedTools bool  `json:"disallowed_tools_applied,omitempty"`
	Directories     bool  `json:"additional_directories_applied,omitempty"`
}

type commandInfo struct {
	Name         string `json:"name"`
	Description  string `json:"description"`
	ArgumentHint string `json:"argumentHint"`
}

type modelInfo struct {
	Value       string `json:"value"`
	DisplayName string `json:"displayName"`
	Description string `json:"description"`
}

// handleInitialize starts the agent with the options in rawRequest. After the agent has started, only an
// identical or empty request is accepted.
func (s *Session) handleInitialize(ctx context.Context, rawRequest jsontext.Value) (any, error) {
	var initRequest initializeRequest
	if err := decodeJSON(rawRequest, &initRequest); err != nil {
		return nil, agent.Fail(agent.BadUsage, "initialize: %v", err)
	}
	if s.agent != nil {
		if !reflect.DeepEqual(initRequest, s.initRequest) && !reflect.DeepEqual(initRequest, initializeRequest{}) {
			return nil, errors.New("initialize cannot change options after the session has started; send it as the first line")
		}
		return s.buildInitializeResponse(initRequest), nil
	}
	options, err := s.buildOptions(initRequest)
	if err != nil {
		return nil, agent.Fail(agent.BadUsage, "initialize: %v", err)
	}
	if err := s.startAgent(ctx, options); err != nil {
		return nil, err
	}
	s.initRequest = initRequest
	return s.buildInitializeResponse(initRequest), nil
}

func (s *Session) buildOptions(initRequest initializeRequest) (o errand.Options, err error) {
	switch {
	case len(initRequest.Plugins) > 0:
		return o, errors.New("errand does not support plugins; put skills and agents under .errand/")
	case len(initRequest.ToolAliases) > 0:
		return o, errors.New("errand does not support toolAliases; hide the built-in tool with disallowedTools")
	case initRequest.PlanModeInstructions != "":
		return o, errors.New("errand does not support planModeInstructions; append them to the system prompt")
	}
	o = s.config.Options
	o.MCPRelay = s.host.relayMCPMessage
	o.Tools = s.filterKnownTools(o.Tools)
	o.Deny = slices.Concat(o.Deny, initRequest.DisallowedTools)
	o.AddDirs = slices.Concat(o.AddDirs, initRequest.Directories)
	if text := strings.Join(slices.DeleteFunc(slices.Clone(initRequest.SystemPrompt), isPromptMarker), "\n\n"); text != "" {
		o.SystemPrompt = text
	}
	o.AppendSystemPrompt = strings.TrimSpace(o.AppendSystemPrompt + "\n\n" + initRequest.AppendSystemPrompt)
	if isPresent(initRequest.JSONSchema) {
		o.JSONSchema = initRequest.JSONSchema
	}
	for _, settings := range []jsontext.Value{initRequest.Settings, initRequest.ManagedSettings} {
		if isPresent(settings) {
			o.Settings = append(o.Settings, string(settings))
		}
	}
	if len(initRequest.Skills) > 0 {
		s.writer.printWarning("errand ignores the skills list and enables every discovered skill; disable one with the deny rule Skill(NAME)")
	} else if initRequest.Skills != nil {
		o.Deny = append(o.Deny, tools.Skill)
	}
	for _, name := range slices.Sorted(maps.Keys(initRequest.Agents)) {
		definition, err := initRequest.Agents[name].toAgentDefinition(name)
		if err != nil {
			return o, fmt.Errorf("invalid definition of the agent %s: %w", name, err)
		}
		o.Agents = append(o.Agents, definition)
	}
	o.Hooks, s.allHooksApplied, err = s.buildHooks(initRequest.Hooks)
	if err != nil {
		return o, err
	}
	return o, initRequest.addServers(&o)
}

// isPromptMarker reports whether part of a system prompt is empty or is the TypeScript SDK's cache
// boundary marker.
func isPromptMarker(part string) bool {
	return part == "" || part == "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"
}

func isPresent(value jsontext.Value) bool { return value != nil && string(value) != "null" }

// filterKnownTools returns names without the tools that errand does not implement. Hosts write their
// tool lists for Claude Code, so an unknown name is only a warning.
func (s *Session) filterKnownTools(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := permission.ToolName(name)
		if err != nil {
			s.writer.printWarning("ignored an entry in the tool list: %v", err)
		}
		return err != nil
	})
}

func (s *Session) buildInitializeResponse(initRequest initializeRequest) initializeResponse {
	currentModel := s.agent.Info().Model
	reply := initializeResponse{
		Commands: buildCommandList(s.info.Skills), Agents: buildCommandList(s.info.Agents), Models: []modelInfo{{Value: currentModel, DisplayName: currentModel}},
		OutputStyle: "default", OutputStyles: []string{"default"}, Protocol: output.ProtocolVersion, OnFailure: true,
		MCPServers: initRequest.MCPServers != nil && !s.config.Options.NoMCP, Settings: isPresent(initRequest.Settings), ManagedSettings: isPresent(initRequest.ManagedSettings),
		DisallowedTools: initRequest.DisallowedTools != nil, Directories: initRequest.Directories != nil,
	}
	if initRequest.Hooks != nil {
		reply.Hooks = &s.allHooksApplied
	}
	return reply
}

func buildCommandList(names []string) []commandInfo {
	commands := make([]commandInfo, len(names))
	for i, name := range names {
		commands[i].Name = name
	}
	return commands
}
