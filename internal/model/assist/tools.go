package assist

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// editorToolName exists only in requests. Under the name Write, a model tries to
// put the content into the path argument.
const editorToolName = "OpenEditor"

// smallContextWindow is the largest context window, in tokens, for which the
// optional tools are omitted.
const smallContextWindow = 16 << 10

// ListOmittedTools returns the built-in tools that model is not offered unless
// the user names them: those that its context window has no room for, or that a
// small model misuses. hasShell says whether Bash can replace the search tools.
func ListOmittedTools(model llm.Model, hasShell bool) []string {
	isSmall := model.Profile == llm.ProfileSmall
	if !isSmall && (model.Window == 0 || model.Window > smallContextWindow) {
		return nil
	}
	omittedTools := []string{tools.Agent, tools.LSP}
	if hasShell {
		omittedTools = append(omittedTools, tools.Glob)
	}
	if hasShell && isSmall {
		omittedTools = append(omittedTools, tools.Grep)
	}
	return omittedTools
}

// simplifyTools removes the optional parameters of the basic tools, all of
// which a small model would fill in.
func simplifyTools(specs []llm.ToolSpec) []llm.ToolSpec {
	specs = slices.Clone(specs)
	for i, spec := range specs {
		switch spec.Name {
		case tools.Read:
			specs[i] = newSpec(spec.Name, "Show a file.", "file_path")
		case tools.Write:
			specs[i] = newSpec(spec.Name, "Write a whole file.", "file_path", "content")
		case tools.Edit:
			specs[i] = newSpec(spec.Name, "Replace old_string in a file with new_string.", "file_path", "old_string", "new_string")
		case tools.Bash:
			specs[i] = newSpec(spec.Name, "Run a shell command, such as a test, grep, rm, or mv to rename a file.", "command")
		}
	}
	return specs
}

// withoutContentArguments replaces Edit and Write with one tool that takes only
// the path. The content is requested separately, as a draft.
func withoutContentArguments(specs []llm.ToolSpec) (selectableSpecs []llm.ToolSpec) {
	for _, spec := range specs {
		switch spec.Name {
		case tools.Edit:
		case tools.Write:
			selectableSpecs = append(selectableSpecs, newSpec(editorToolName, "Open a file in the editor, to create it or to change its text.", "file_path"))
		default:
			selectableSpecs = append(selectableSpecs, spec)
		}
	}
	return selectableSpecs
}

// newSpec describes a tool whose parameters are all required strings.
func newSpec(name, description string, parameters ...string) llm.ToolSpec {
	const stringType = `":{"type":"string"}`
	schema := `{"type":"object","properties":{"` + strings.Join(parameters, stringType+`,"`) + stringType +
		`},"required":["` + strings.Join(parameters, `","`) + `"],"additionalProperties":false}`
	return llm.ToolSpec{Name: name, Description: description, Schema: json.RawMessage(schema)}
}
