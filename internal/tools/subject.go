package tools

import "github.com/tidwall/gjson"

// ExtractSubject returns the value that summarizes a call of the named tool,
// given its JSON arguments. If the tool's [Spec.SubjectArgument] is absent, as
// for MCP and custom tools, it tries conventional argument names, and finally
// returns arguments unchanged.
func ExtractSubject(name, arguments string) string {
	keys := []string{Lookup(name).SubjectArgument, "command", "file_path", "pattern", "url", "query", "skill", "description", "reason"}
	for _, key := range keys {
		if key == "" {
			continue
		}
		if value := gjson.Get(arguments, key).Str; value != "" {
			return value
		}
	}
	return arguments
}
