package wire

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/errand/errand/llm"
)

// Function is the tool definition that most APIs use.
type Function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

// FunctionTool is the tool definition of Chat Completions and compatible APIs.
type FunctionTool struct {
	Type     string   `json:"type"`
	Function Function `json:"function"`
}

// ToFunctionTools converts specs to Chat Completions tool definitions.
func ToFunctionTools(specs []llm.ToolSpec) []FunctionTool {
	var tools []FunctionTool
	for _, spec := range specs {
		tools = append(tools, FunctionTool{"function", Function{spec.Name, spec.Description, NormalizeSchema(spec.Schema)}})
	}
	return tools
}

type schemaRoot struct {
	Type                LenientString
	Properties          map[string]json.RawMessage
	AnyOf, OneOf, AllOf []schemaRoot
}

// NormalizeSchema returns schema with the root that the APIs require: an object with
// properties and no anyOf, oneOf or allOf. Otherwise one MCP tool could fail every
// request. The tool still validates its own arguments.
func NormalizeSchema(schema json.RawMessage) json.RawMessage {
	// Fast path: most schemas are already valid and need no parsing.
	if bytes.HasPrefix(schema, []byte(`{"type":"object","properties":{`)) && !bytes.Contains(schema, []byte(`Of"`)) {
		return schema
	}
	if !IsPresent(schema) {
		schema = json.RawMessage("{}")
	}
	var root schemaRoot
	if json.Unmarshal(schema, &root) != nil {
		return schema // The encoder or the server will report the error.
	}
	branches := slices.Concat(root.AnyOf, root.OneOf, root.AllOf)
	if root.Type == "object" && root.Properties != nil && len(branches) == 0 {
		return schema
	}
	properties := map[string]json.RawMessage{}
	for _, branch := range append([]schemaRoot{root}, branches...) {
		for name, property := range branch.Properties {
			if existingProperty := properties[name]; existingProperty != nil && !slices.Equal(existingProperty, property) {
				property = EncodeJSON(map[string][]json.RawMessage{"anyOf": {existingProperty, property}})
			}
			properties[name] = property
		}
	}
	fields := map[string]json.RawMessage{}
	_ = json.Unmarshal(schema, &fields) // The schema was parsed successfully above.
	delete(fields, "anyOf")
	delete(fields, "oneOf")
	delete(fields, "allOf")
	fields["type"] = EncodeJSON("object")
	fields["properties"] = EncodeJSON(properties)
	return EncodeJSON(fields)
}
