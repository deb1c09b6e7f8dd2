package toolrepair

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

func listToolNames(specs []llm.ToolSpec) (names []string) {
	for _, spec := range specs {
		names = append(names, spec.Name)
	}
	return names
}

// matchTool returns the only spec that name can refer to.
func matchTool(name string, specs []llm.ToolSpec) (llm.ToolSpec, bool) {
	names := listToolNames(specs)
	unqualifiedName := name[strings.LastIndexAny(name, ".:")+1:] // as in "functions.Read"
	for _, candidate := range []string{name, unqualifiedName} {
		if match, ok := matchName(candidate, names, listToolSynonyms); ok {
			return specs[slices.Index(names, match)], true
		}
	}
	return llm.ToolSpec{}, false
}

// matchName tries increasingly lenient comparisons. The first with any match
// decides, and its match must be unique.
func matchName(requestedName string, names []string, listSynonyms func(string) []string) (string, bool) {
	if slices.Contains(names, requestedName) {
		return requestedName, true
	}
	normalizedName := normalizeName(requestedName)
	for _, isMatch := range []func(name string) bool{
		func(name string) bool { return normalizeName(name) == normalizedName },
		func(name string) bool { return slices.Contains(listSynonyms(name), normalizedName) },
		func(name string) bool {
			// An inserted or deleted letter is a typo. A substitution may be
			// another word, as with get and set.
			const minNameLength = 4
			name = normalizeName(name)
			return len(name) >= minNameLength && (len(name) == len(normalizedName)+1 || len(normalizedName) == len(name)+1) &&
				levenshtein.ComputeDistance(name, normalizedName) == 1
		},
	} {
		if matches := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isMatch(name) }); len(matches) > 0 {
			return matches[0], len(matches) == 1
		}
	}
	return "", false
}

func normalizeName(name string) string {
	return strings.ToLower(strings.Map(func(c rune) rune {
		if isAlphanumeric(c) {
			return c
		}
		return -1
	}, name))
}

// listToolSynonyms returns the normalized names that other agents use for a tool.
func listToolSynonyms(name string) []string {
	switch name {
	case tools.Read:
		return []string{"readfile", "viewfile", "view", "openfile", "cat"}
	case tools.Write:
		return []string{"writefile", "writetofile", "createfile"}
	case tools.Edit:
		return []string{"editfile", "strreplace", "replaceinfile", "replace"}
	case tools.Bash:
		return []string{"shell", "sh", "runshell", "runcommand", "runshellcommand", "executecommand", "executebash", "terminal"}
	case tools.Grep:
		return []string{"grepsearch", "searchfilecontent"}
	case tools.Glob:
		return []string{"findfiles"}
	}
	return nil
}

// listArgSynonyms returns the normalized names that other agents use for an argument.
func listArgSynonyms(name string) []string {
	switch name {
	case "file_path":
		return []string{"path", "file", "filename", "absolutepath", "targetfile"}
	case "path":
		return []string{"filepath", "directory", "dir", "folder"}
	case "content":
		return []string{"text", "filetext", "filecontent"}
	case "old_string":
		return []string{"old", "oldstr", "oldtext", "search", "find"}
	case "new_string":
		return []string{"new", "newstr", "newtext", "replace", "replacement"}
	case "command":
		return []string{"cmd", "script"}
	case "pattern":
		return []string{"query", "regex"}
	}
	return nil
}

// schemaProperty is the part of a JSON Schema that repairArgs needs.
type schemaProperty struct {
	// Type is a name or a list of them.
	Type json.RawMessage
}

// repairArgs adapts the keys and value types of args to schema. Arguments that
// already conform, or that cannot be parsed, are returned unchanged.
func repairArgs(args string, schema json.RawMessage) string {
	arguments, ok := parseObject(args)
	if !ok {
		return args
	}
	var root struct {
		Properties           map[string]schemaProperty
		AdditionalProperties json.RawMessage
	}
	_ = json.Unmarshal(schema, &root) // an unparsable schema disables repair
	names := slices.Sorted(maps.Keys(root.Properties))
	acceptsAnyKey := len(names) == 0 || len(root.AdditionalProperties) > 0 && string(root.AdditionalProperties) != "false"

	originalArguments := arguments
	if innerValue, isWrapped := arguments.lookupValue("arguments", "parameters"); isWrapped && len(arguments) == 1 && !acceptsAnyKey && !slices.Contains(names, arguments[0].key) {
		if unwrappedArguments, ok := parseObject(innerValue); ok {
			arguments = unwrappedArguments
		}
	}
	repairedArguments := slices.Clone(arguments)
	keyCounts := map[string]int{}
	for i, m := range arguments {
		if name, ok := matchName(m.key, names, listArgSynonyms); ok && !acceptsAnyKey {
			repairedArguments[i].key = name
		}
		keyCounts[repairedArguments[i].key]++
	}
	for i, m := range arguments {
		if keyCounts[repairedArguments[i].key] > 1 {
			repairedArguments[i].key = m.key
		}
		repairedArguments[i].value = coerceValue(m.value, root.Properties[repairedArguments[i].key])
	}
	if slices.Equal(repairedArguments, originalArguments) && strings.HasPrefix(strings.TrimSpace(args), "{") && json.Valid([]byte(args)) {
		return args
	}
	return repairedArguments.String()
}

// coerceValue converts value to a type that p accepts, if the conversion is lossless.
func coerceValue(value string, p schemaProperty) string {
	acceptsType := func(kind string) bool {
		return strings.Contains(string(p.Type), `"`+kind+`"`) || kind == "number" && strings.Contains(string(p.Type), `"integer"`)
	}
	kind := getJSONType(value)
	if len(p.Type) == 0 || acceptsType(kind) {
		return value
	}
	text, isString := unquoteJSON(value)
	if !isString {
		// As when a model writes a JSON file's content as JSON.
		if acceptsType("string") && (kind == "number" || kind == "object") {
			return quoteJSON(value)
		}
		return value
	}
	s := lenientScanner{remainingInput: text}
	innerValue, ok := s.scanValue()
	switch {
	case ok && strings.TrimSpace(s.remainingInput) == "" && acceptsType(getJSONType(innerValue)):
		return innerValue
	case acceptsType("array") && !strings.HasPrefix(strings.TrimSpace(text), "["):
		return "[" + value + "]"
	}
	return value
}

// getJSONType returns the type of a valid JSON value.
func getJSONType(value string) string {
	switch value[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}
