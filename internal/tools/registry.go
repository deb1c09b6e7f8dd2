// Package tools is the registry of built-in tools: their names and the
// properties that other packages depend on. It imports nothing of errand. The
// implementations are in its subdirectories.
//
// To add a tool, declare its name and its [Spec] here, implement it, and
// construct it in the root package's openToolSet. A test there fails when the
// registered and the constructed tools differ.
package tools

import (
	"cmp"
	"slices"
	"strings"
)

// Names of the built-in tools. They appear in rules, hooks and stored sessions.
const (
	Advisor     = "Advisor"
	Agent       = "Agent"
	ApplyPatch  = "ApplyPatch"
	Bash        = "Bash"
	Edit        = "Edit"
	GiveUp      = "GiveUp"
	Glob        = "Glob"
	Grep        = "Grep"
	LSP         = "LSP"
	MCPCall     = "MCPCall"
	MCPSearch   = "MCPSearch"
	ProposeNote = "ProposeNote"
	Read        = "Read"
	Skill       = "Skill"
	WebFetch    = "WebFetch"
	WebSearch   = "WebSearch"
	Write       = "Write"
)

// MCPPrefix starts the name of every tool of an MCP server: mcp__SERVER__TOOL.
const MCPPrefix = "mcp__"

// Spec holds the properties of a built-in tool.
type Spec struct {
	Name string
	// Aliases are the other names that rules and --tools accept, in any letter case.
	Aliases []string
	// HookAlias is a second name that hook matchers are tested against.
	HookAlias string
	// RuleFamily is the tool whose rule patterns apply to this one. Empty means Name.
	RuleFamily string
	// SubjectArgument is the argument that summarizes a call in one line.
	SubjectArgument string
	// PathArgument is the argument that holds the path of the one file that a call accesses.
	PathArgument string

	// ReadOnly tools only retrieve information. Read-only agents have all of them.
	ReadOnly bool
	// ModifiesFiles is set if a call can itself write to the workspace.
	ModifiesFiles bool
	// UsesNetwork is set if every call contacts another host.
	UsesNetwork bool
	// MainAgentOnly tools are not offered to subagents.
	MainAgentOnly bool
	// Implicit tools are part of another feature. Rules and --tools cannot name them.
	Implicit bool
}

var registry = [...]Spec{
	{Name: Read, ReadOnly: true, SubjectArgument: "file_path", PathArgument: "file_path"},
	{Name: Grep, RuleFamily: Read, ReadOnly: true, SubjectArgument: "pattern"},
	{Name: Glob, RuleFamily: Read, ReadOnly: true, SubjectArgument: "pattern"},
	{Name: Edit, ModifiesFiles: true, SubjectArgument: "file_path", PathArgument: "file_path"},
	{Name: Write, RuleFamily: Edit, ModifiesFiles: true, SubjectArgument: "file_path", PathArgument: "file_path"},
	{Name: ApplyPatch, RuleFamily: Edit, ModifiesFiles: true},
	{Name: Bash, Aliases: []string{"run_shell"}, ModifiesFiles: true, SubjectArgument: "command"},
	{Name: LSP, RuleFamily: Read, ReadOnly: true, SubjectArgument: "query", PathArgument: "filePath"},
	{Name: WebFetch, ReadOnly: true, UsesNetwork: true, SubjectArgument: "url"},
	{Name: WebSearch, ReadOnly: true, UsesNetwork: true, SubjectArgument: "query"},
	{Name: Skill, ReadOnly: true, SubjectArgument: "skill"},
	{Name: Agent, Aliases: []string{"Task"}, HookAlias: "Task", MainAgentOnly: true, SubjectArgument: "description"},
	{Name: Advisor, MainAgentOnly: true},
	{Name: GiveUp, SubjectArgument: "reason"},
	{Name: ProposeNote, Implicit: true, ModifiesFiles: true, MainAgentOnly: true},
	{Name: MCPSearch, Implicit: true, SubjectArgument: "query"},
	{Name: MCPCall, Implicit: true},
}

// Lookup returns the spec of the built-in tool with exactly this name. For
// any other name it returns the zero Spec, in which no property is set.
func Lookup(name string) Spec {
	for i := range registry {
		if registry[i].Name == name {
			return registry[i]
		}
	}
	return Spec{}
}

// IsBuiltIn reports whether name is the exact name of a built-in tool.
func IsBuiltIn(name string) bool { return Lookup(name).Name != "" }

// IsMCP reports whether name has the prefix of an MCP server's tools.
func IsMCP(name string) bool { return strings.HasPrefix(name, MCPPrefix) }

// RuleFamily returns the tool whose rule patterns apply to the named tool:
// [Read] for [Grep], [Edit] for [Write], and name itself for most others.
func RuleFamily(name string) string { return cmp.Or(Lookup(name).RuleFamily, name) }

// HasPathRules reports whether the rule patterns of the named tool are path globs.
func HasPathRules(name string) bool {
	family := RuleFamily(name)
	return family == Read || family == Edit
}

// SelectNames returns the names of the tools that satisfy predicate, in registry order.
func SelectNames(predicate func(Spec) bool) []string {
	var names []string
	for _, spec := range &registry {
		if predicate(spec) {
			names = append(names, spec.Name)
		}
	}
	return names
}

// ResolveAlias returns the name of the tool that has alias, compared in any letter case.
func ResolveAlias(alias string) (name string, found bool) {
	for _, spec := range &registry {
		if slices.ContainsFunc(spec.Aliases, func(candidate string) bool { return strings.EqualFold(candidate, alias) }) {
			return spec.Name, true
		}
	}
	return "", false
}
