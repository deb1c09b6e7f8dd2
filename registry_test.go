package errand_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
)

// listOfferedTools runs one prompt with every optional backend configured, and
// returns the tools in the model request.
func listOfferedTools(t *testing.T) []llm.ToolSpec {
	t.Helper()
	options, provider := newIsolatedOptions(t, llmtest.Say("done"))
	options.Models[0].Patches = true
	options.Advisor = options.Models[0].Name
	options.PermissionMode = permission.Unsupervised
	options.Sandbox = new(false)
	options.Settings = []string{`{
		"webSearch": {"backend": "searxng", "url": "http://127.0.0.1:1"},
		"lsp": {"fake": {"command": "sh", "extensions": [".fake"]}}
	}`}
	skillDir := filepath.Join(options.Dir, ".claude", "skills", "greet")
	for _, dir := range []string{skillDir, filepath.Join(options.Dir, ".errand", "memory")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(skillDir, "SKILL.md"), []byte("---\ndescription: Greets\n---\nSay hello.\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	result := startAgent(t, options).Run(t.Context(), errand.Prompt{Text: "task"})
	if result.Text != "done" {
		t.Fatalf("expected the answer %q, actual result %+v", "done", result)
	}
	return provider.Requests()[0].Tools
}

func TestRegistryMatchesConstructedTools(t *testing.T) {
	// These two replace a long list of MCP tools, and are tested in package mcp.
	constructedNames := []string{tools.MCPSearch, tools.MCPCall}
	for _, offeredTool := range listOfferedTools(t) {
		constructedNames = append(constructedNames, offeredTool.Name)
		if !tools.IsBuiltIn(offeredTool.Name) {
			t.Errorf("tool %s is constructed but not registered; add its Spec to internal/tools/registry.go", offeredTool.Name)
		}
		argument := tools.Lookup(offeredTool.Name).PathArgument
		if argument != "" && !gjson.GetBytes(offeredTool.Schema, "properties."+argument).Exists() {
			t.Errorf("tool %s: expected the PathArgument %q in its schema, actual schema %s", offeredTool.Name, argument, offeredTool.Schema)
		}
	}
	for _, name := range tools.SelectNames(func(tools.Spec) bool { return true }) {
		if !slices.Contains(constructedNames, name) {
			t.Errorf("tool %s is registered but not among the constructed tools %v; add it to openToolSet, and configure its backend in listOfferedTools", name, constructedNames)
		}
	}
}
