package mcp

import (
	"encoding/json/jsontext"
	"maps"
	"math"
	"regexp/syntax"
	"slices"
	"strings"
)

// normalizeSchema converts schema and its subschemas, to the given depth, to
// valid JSON Schema 2020-12. It deletes the keywords that it cannot convert.
func normalizeSchema(schema jsontext.Value, depth int) jsontext.Value {
	if depth == 0 || isBoolean(schema) {
		return schema
	}
	node := decodeAs[jsonObject](schema)
	if node == nil {
		return encodeJSON(jsonObject{})
	}
	// In draft 4, an exclusive bound is a boolean that modifies the inclusive one.
	for exclusiveKeyword, inclusiveKeyword := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if decodeAs[bool](node[exclusiveKeyword]) {
			node[exclusiveKeyword] = node[inclusiveKeyword]
			delete(node, inclusiveKeyword)
		}
	}
	maps.DeleteFunc(node, func(keyword string, value jsontext.Value) bool { return !isValidKeyword(keyword, value) })
	if tuple := decodeAs[[]jsontext.Value](node["items"]); len(tuple) > 0 {
		node["items"] = newAnyOfSchema(tuple...)
	} else if slices.Contains(decodeTypes(node["type"]), "array") && decodeAs[jsonObject](node["items"]) == nil {
		node["items"] = encodeJSON(jsonObject{}) // OpenAI and Gemini require it.
	}
	mapSubschemas(node, func(child jsontext.Value) jsontext.Value { return normalizeSchema(child, depth-1) })
	return encodeJSON(node)
}

// mapSubschemas replaces each direct subschema of node with the result of transform.
func mapSubschemas(node jsonObject, transform func(jsontext.Value) jsontext.Value) {
	for keyword, value := range node {
		switch keyword {
		case "items", "contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties",
			"not", "if", "then", "else", "contentSchema":
			node[keyword] = transform(value)
		case "allOf", "anyOf", "oneOf", "prefixItems":
			children := decodeAs[[]jsontext.Value](value)
			for index, child := range children {
				children[index] = transform(child)
			}
			node[keyword] = encodeJSON(children)
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			children := decodeAs[jsonObject](value)
			for name, child := range children {
				children[name] = transform(child)
			}
			node[keyword] = encodeJSON(children)
		}
	}
}

// isValidKeyword reports whether every API accepts value for keyword. Unknown
// keywords are annotations, and so are valid.
func isValidKeyword(keyword string, value jsontext.Value) bool {
	switch keyword {
	case "$schema", "$id", "id", "$anchor", "additionalItems", "dependencies", "dependentRequired":
		return false
	case "type":
		types := decodeTypes(value)
		return len(types) > 0 && !hasDuplicates(types) && !slices.ContainsFunc(types, func(name string) bool {
			return !slices.Contains([]string{"array", "boolean", "integer", "null", "number", "object", "string"}, name)
		})
	case "required":
		names := decodeAs[[]string](value)
		return names != nil && !hasDuplicates(names)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return value.Kind() == '0'
	case "multipleOf":
		return decodeAs[float64](value) > 0
	case "minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		count := decodeAs[float64](value)
		return value.Kind() == '0' && count >= 0 && count == math.Trunc(count)
	case "title", "description", "format", "contentEncoding", "contentMediaType", "$comment", "$ref":
		return value.Kind() == '"'
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		return isBoolean(value)
	case "enum", "examples", "allOf", "anyOf", "oneOf", "prefixItems":
		return len(decodeAs[[]jsontext.Value](value)) > 0
	case "pattern":
		return value.Kind() == '"' && isPortablePattern(decodeAs[string](value))
	case "patternProperties":
		return !slices.ContainsFunc(slices.Collect(maps.Keys(decodeAs[jsonObject](value))), func(pattern string) bool { return !isPortablePattern(pattern) })
	}
	return true
}

// isPortablePattern excludes lookaround, backreferences and Unicode classes,
// which some APIs' regular expression engines reject.
func isPortablePattern(pattern string) bool {
	_, err := syntax.Parse(pattern, syntax.Perl&^syntax.UnicodeGroups)
	return err == nil && !strings.Contains(pattern, "(?<")
}

// decodeTypes returns the names in a "type" keyword, which is a string or an array.
func decodeTypes(value jsontext.Value) []string {
	if value.Kind() == '"' {
		return []string{decodeAs[string](value)}
	}
	return decodeAs[[]string](value)
}

func isBoolean(value jsontext.Value) bool { return value.Kind() == 't' || value.Kind() == 'f' }

func hasDuplicates(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}
