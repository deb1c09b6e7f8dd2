package mcp

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strconv"
	"strings"
)

// maxSchemaDepth limits recursion, which decodes each subtree once per level. It exceeds every
// provider's nesting limit.
const maxSchemaDepth = 32

// jsonObject is a JSON object with undecoded values, which preserves unknown schema keywords.
type jsonObject map[string]jsontext.Value

// decodeAs decodes value as T. It returns the zero value if value has another type.
func decodeAs[T any](value jsontext.Value) (decodedValue T) {
	if value == nil || json.Unmarshal(value, &decodedValue) != nil {
		return *new(T)
	}
	return decodedValue
}

// encodeJSON marshals value, which must come from a decoder so that marshaling cannot fail.
func encodeJSON(value any) jsontext.Value {
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return data
}

// makePortableSchema fixes what would make a provider reject the request: a root that is not a
// plain object with properties, and keywords that are invalid in JSON Schema 2020-12. It only
// relaxes constraints; the server validates the arguments.
func makePortableSchema(schema jsontext.Value) jsontext.Value {
	root := decodeAs[jsonObject](schema)
	properties := jsonObject{}
	if root == nil {
		root = jsonObject{}
	}
	var requiredNames []string
	mergeProperties := func(part jsonObject, isMandatory bool) {
		for name, property := range decodeAs[jsonObject](part["properties"]) {
			if existingSchema, ok := properties[name]; !ok {
				properties[name] = property
			} else if !isMandatory && !slices.Equal(existingSchema, property) {
				properties[name] = newAnyOfSchema(existingSchema, property)
			}
		}
		if isMandatory {
			requiredNames = append(requiredNames, decodeAs[[]string](part["required"])...)
		}
	}
	mergeProperties(root, true)
	if root["$ref"] != nil {
		mergeProperties(resolveReference(root, root), true)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, part := range decodeAs[[]jsontext.Value](root[keyword]) {
			mergeProperties(resolveReference(root, decodeAs[jsonObject](part)), keyword == "allOf")
		}
	}
	for _, keyword := range []string{"$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "required"} {
		delete(root, keyword)
	}
	root["type"] = encodeJSON("object")
	root["properties"] = encodeJSON(properties)
	requiredNames = slices.DeleteFunc(requiredNames, func(name string) bool { return properties[name] == nil })
	slices.Sort(requiredNames)
	if len(requiredNames) > 0 {
		root["required"] = encodeJSON(slices.Compact(requiredNames))
	}
	return normalizeSchema(encodeJSON(root), maxSchemaDepth)
}

func newAnyOfSchema(choices ...jsontext.Value) jsontext.Value {
	return encodeJSON(jsonObject{"anyOf": encodeJSON(choices)})
}

// resolveReference returns the target of node's $ref within root, or node itself if it has none.
// It returns nil if the target does not exist.
func resolveReference(root, node jsonObject) jsonObject {
	if node["$ref"] == nil {
		return node
	}
	fragment, isLocal := strings.CutPrefix(decodeAs[string](node["$ref"]), "#")
	pointer := jsontext.Pointer(fragment)
	if !isLocal || !pointer.IsValid() {
		return nil
	}
	target := encodeJSON(root)
	for token := range pointer.Tokens() {
		elements := decodeAs[[]jsontext.Value](target)
		if index, err := strconv.Atoi(token); err == nil && index >= 0 && index < len(elements) {
			target = elements[index]
		} else {
			target = decodeAs[jsonObject](target)[token]
		}
	}
	return decodeAs[jsonObject](target)
}

// isPortableSchema reports whether every API accepts a result of makePortableSchema.
// It detects what cannot be normalized without changing the arguments: invalid
// property names, unresolved references and excessive nesting.
func isPortableSchema(schema jsontext.Value) bool {
	root := decodeAs[jsonObject](schema)
	isPortable := true
	var visitNode func(value jsontext.Value, depth int) jsontext.Value
	visitNode = func(value jsontext.Value, depth int) jsontext.Value {
		node := decodeAs[jsonObject](value)
		if depth == 0 || node != nil && resolveReference(root, node) == nil {
			isPortable = false
			return value
		}
		for name := range decodeAs[jsonObject](node["properties"]) {
			isPortable = isPortable && isPortablePropertyName(name)
		}
		mapSubschemas(node, func(child jsontext.Value) jsontext.Value { return visitNode(child, depth-1) })
		return value
	}
	visitNode(schema, maxSchemaDepth)
	return isPortable
}

// isPortablePropertyName implements Anthropic's constraint ^[a-zA-Z0-9_.-]{1,64}$.
func isPortablePropertyName(name string) bool {
	return name != "" && len(name) <= maxToolNameLength && sanitizeName(name) == strings.ReplaceAll(name, ".", "_")
}
