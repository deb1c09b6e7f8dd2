package project

import (
	"embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

// Agent is the definition of the main agent or a subagent.
type Agent struct {
	definition
	// Prompt is added to the system prompt.
	Prompt string
	// Model and Reasoning are empty, and MaxTurns is zero, to inherit.
	Model     string
	Reasoning llm.Effort
	// MaxTurns can lower the run's limit, and never raises it.
	MaxTurns int
	// Tools is nil to allow all tools. See [Agent.AllowsTool].
	Tools []string
	// Limits holds the agent's permission mode and rules.
	Limits permission.Limits

	skills []string
	// warnings are reported only when the agent is used.
	warnings []string
}

// NewAgent returns an agent that is not defined by a file.
func NewAgent(name, description, prompt string) *Agent {
	return &Agent{Name: name, Description: description, Prompt: prompt}
}

// AllowsTool reports whether a.Tools includes tool.
func (a *Agent) AllowsTool(tool string) bool {
	return a.Tools == nil || tool == tools.GiveUp || slices.ContainsFunc(a.Tools, func(toolPattern string) bool {
		isMatch, _ := path.Match(toolPattern, tool)
		return isMatch || strings.HasPrefix(tool, toolPattern+"__") && strings.Count(toolPattern, "__") == 1 || toolPattern == tools.Edit && tool == tools.ApplyPatch
	})
}

//go:embed agents/*.md
var prompts embed.FS

func newBuiltInAgents() []*Agent {
	newBuiltIn := func(name, description string, readOnly bool) *Agent {
		prompt, _ := prompts.ReadFile("agents/" + name + ".md")
		a := NewAgent(name, description, strings.TrimSpace(string(prompt)))
		if readOnly {
			// Plan mode restricts Bash to read-only commands.
			a.Tools = tools.SelectNames(func(spec tools.Spec) bool { return spec.ReadOnly || spec.Name == tools.Bash })
			a.Limits = permission.Limits{Mode: permission.Plan, ModeSource: "the " + name + " agent"}
		}
		return a
	}
	return []*Agent{
		newBuiltIn("code", "Does any task", false),
		newBuiltIn("explore", "Finds and explains code; read-only", true),
		newBuiltIn("plan", "Plans a change; read-only", true),
		newBuiltIn("review", "Reviews a change; read-only", true),
	}
}

// ClaudeName returns Claude Code's name for a built-in agent, or "" if it has no equivalent.
func ClaudeName(name string) string {
	return map[string]string{"code": "general-purpose", "explore": "Explore", "plan": "Plan"}[name]
}

// AddAgent adds agent, or replaces the one with the same name. It must not be called
// concurrently with other methods.
func (p *Project) AddAgent(agent *Agent) {
	p.Agents = registerDefinition(p, p.Agents, agent)
	slices.SortFunc(p.Agents, func(a, b *Agent) int { return strings.Compare(a.Name, b.Name) })
}

// Agent returns a copy of the named agent, with its skills appended to its prompt.
func (p *Project) Agent(name string) (*Agent, error) {
	i := findByName(p.Agents, name)
	if i < 0 && name == ClaudeName("code") {
		i = findByName(p.Agents, "code")
	}
	if i < 0 {
		return nil, fmt.Errorf("unknown agent %q; %s", name, formatHint(p.Agents, name))
	}
	agent := *p.Agents[i]
	for _, warning := range agent.warnings {
		p.warn("%s: %s", agent.File, warning)
	}
	for _, name := range agent.skills {
		if i := findByName(p.Skills, name); i >= 0 {
			agent.Prompt += "\n\n" + p.Skills[i].Render("")
		} else {
			p.warn("%s: unknown skill %q", agent.File, name)
		}
	}
	return &agent, nil
}

func (p *Project) loadAgents(source sourceDir) {
	for _, file := range p.findMarkdownFiles(source, "agents") {
		d, ok := p.readDocument(file.path, source)
		if !ok {
			continue
		}
		agent := parseAgent(d)
		agent.definition = p.newDefinition(d, source, path.Base(file.name), d.getString("description"))
		if d.err != nil {
			p.warn("skipped the agent %v", d.err)
			continue
		}
		// Unknown keys are allowed, but a typo in one of these would remove a restriction.
		for _, warning := range d.findMisspelledKeys("tools", "disallowedTools", "permissionMode", "permissions.deny", "permissions.ask", "maxTurns") {
			p.warn("%s", warning)
		}
		if agent.isUntrusted {
			p.recordIgnored(agent.removeUntrustedFields(), d.file)
		}
		p.Agents = registerDefinition(p, p.Agents, agent)
	}
}

func parseAgent(d *document) *Agent {
	agent := &Agent{
		Prompt:    d.body,
		Reasoning: llm.Effort(strings.ToLower(d.getString("effort"))),
		MaxTurns:  d.getPositiveInt("maxTurns"),
		Limits: permission.Limits{
			Allow: d.getRules("allowed-tools", "permissions.allow"),
			Ask:   d.getRules("permissions.ask"),
			Deny:  d.getRules("disallowedTools", "permissions.deny"),
		},
		skills: strings.Fields(strings.ReplaceAll(d.getString("skills"), ",", " ")),
	}
	for _, key := range [...]string{"hooks", "mcpServers"} {
		if d.hasField(key) {
			agent.warnings = append(agent.warnings, "errand does not read "+key+" from an agent; move them to the settings")
		}
	}
	if model := d.getString("model"); !strings.EqualFold(model, "inherit") {
		agent.Model = model
	}
	if efforts := strings.Fields("off low medium high xhigh max"); d.hasField("effort") && !slices.Contains(efforts, string(agent.Reasoning)) {
		d.recordFieldError("effort", fmt.Errorf("unknown value %q; %s", agent.Reasoning, suggest.FormatHint(string(agent.Reasoning), efforts)))
	}
	if d.hasField("permissionMode") {
		d.recordFieldError("permissionMode", agent.Limits.Mode.UnmarshalText([]byte(d.getString("permissionMode"))))
		agent.Limits.ModeSource = d.file
	}
	if d.hasField("tools") && d.getString("tools") != "*" {
		agent.Tools = []string{}
		for _, rule := range d.getRules("tools") {
			agent.Tools = append(agent.Tools, rule.Tool)
			if rule.Pattern != "" {
				agent.warnings = append(agent.warnings, fmt.Sprintf("the pattern of %s under tools has no effect; use disallowedTools or permissions", rule))
			}
		}
		if len(agent.Tools) == 0 && d.getString("tools") != "" {
			agent.warnings = append(agent.warnings, "none of its tools exists in errand; omit the key to allow all tools")
		}
	}
	return agent
}

// removeUntrustedFields clears the fields that could grant a permission, raise the
// cost or select another provider, and returns their names.
func (a *Agent) removeUntrustedFields() (removedKeys []string) {
	if len(a.Limits.Allow) > 0 {
		a.Limits.Allow = nil
		removedKeys = append(removedKeys, "allow rules")
	}
	if a.Limits.Mode != "" && a.Limits.Mode != permission.Plan {
		a.Limits.Mode = ""
		a.Limits.ModeSource = ""
		removedKeys = append(removedKeys, "permissionMode")
	}
	if a.Model != "" {
		a.Model = ""
		removedKeys = append(removedKeys, "model")
	}
	if a.Reasoning != "" {
		a.Reasoning = ""
		removedKeys = append(removedKeys, "effort")
	}
	return removedKeys
}
