// Package structured extracts a value that conforms to a JSON Schema from a model's reply.
package structured

import (
	"bytes"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema is a compiled JSON Schema.
type Schema struct {
	source         string
	resolvedSchema *jsonschema.Resolved
}

// Compile parses and validates source. References to other documents are rejected, never fetched.
func Compile(source []byte) (*Schema, error) {
	var compactJSON bytes.Buffer
	if err := json.Compact(&compactJSON, source); err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(source, &schema); err != nil {
		return nil, err
	}
	if err := checkTypes(&schema); err != nil {
		return nil, err
	}
	schema.Schema = normalizeDialect(schema.Schema)
	resolvedSchema, err := schema.Resolve(nil)
	if err != nil {
		return nil, err
	}
	// The library detects an unknown $schema or a $ref cycle only during validation, and
	// has no typed errors for them.
	if err := resolvedSchema.Validate(nil); err != nil && (strings.Contains(err.Error(), "cannot validate version") || strings.Contains(err.Error(), "reference cycle")) {
		return nil, err
	}
	return &Schema{compactJSON.String(), resolvedSchema}, nil
}

// normalizeDialect returns the form of a $schema URI that the library accepts. Draft 6
// maps to draft 7, which is a superset.
func normalizeDialect(uri string) string {
	_, name, _ := strings.Cut(strings.TrimSuffix(uri, "#"), "://json-schema.org/")
	switch name {
	case "draft-06/schema", "draft-07/schema":
		return "http://json-schema.org/draft-07/schema#"
	case "draft/2020-12/schema", "schema":
		return "https://json-schema.org/draft/2020-12/schema"
	}
	return uri
}

// checkTypes rejects an unknown type name, which no value could satisfy.
func checkTypes(schema *jsonschema.Schema) error {
	if schema == nil {
		return nil
	}
	knownTypes := []string{"array", "boolean", "integer", "null", "number", "object", "string"}
	for _, name := range append([]string{schema.Type}, schema.Types...) {
		if name != "" && !slices.Contains(knownTypes, name) {
			return fmt.Errorf("%q is not a JSON Schema type; use %s", name, strings.Join(knownTypes, ", "))
		}
	}
	children := slices.Concat(schema.AllOf, schema.AnyOf, schema.OneOf, schema.PrefixItems, schema.ItemsArray,
		[]*jsonschema.Schema{schema.Items, schema.AdditionalProperties, schema.Not, schema.If, schema.Then, schema.Else})
	for _, schemasByName := range []map[string]*jsonschema.Schema{schema.Properties, schema.PatternProperties, schema.Defs, schema.Definitions} {
		children = slices.AppendSeq(children, maps.Values(schemasByName))
	}
	for _, child := range children {
		if err := checkTypes(child); err != nil {
			return err
		}
	}
	return nil
}

// Instruction returns the text that follows the prompt to request a conforming reply.
func (s *Schema) Instruction() string {
	return "For this prompt, and not for later ones, your final reply must be only a JSON value that conforms to this JSON Schema:\n" + s.source
}

// Extract returns the JSON value in reply, which may be the whole reply, in a code
// fence or inside prose. If several values conform, it returns the last.
func (s *Schema) Extract(reply string) (json.RawMessage, error) {
	var found, largestCandidate []byte
	validationErr := errors.New("the reply contains no JSON value")
	for candidate := range findCandidates(reply) {
		var value any
		// Duplicate keys are rejected, since a consumer might use the value that was not validated.
		err := jsonv2.Unmarshal(candidate, &value)
		if err == nil {
			err = s.resolvedSchema.Validate(value)
		}
		if err == nil {
			found = candidate
		} else if len(candidate) >= len(largestCandidate) {
			// An invalid value overrides an earlier valid one, unless it is shorter.
			if len(candidate) >= len(found) {
				found = nil
			}
			largestCandidate = candidate
			validationErr = err
		}
	}
	if found == nil {
		return nil, validationErr
	}
	var compactJSON bytes.Buffer
	err := json.Compact(&compactJSON, found)
	return compactJSON.Bytes(), err
}

// findCandidates yields reply if it is valid JSON, otherwise its code blocks that are
// valid JSON, and otherwise each outermost object or array in it.
func findCandidates(reply string) iter.Seq[[]byte] {
	if replyBytes := []byte(reply); json.Valid(replyBytes) {
		return slices.Values([][]byte{replyBytes})
	}
	if blocks := findFencedJSON(reply); len(blocks) > 0 {
		return slices.Values(blocks)
	}
	return func(yield func([]byte) bool) {
		for remainder := reply; ; {
			start := strings.IndexAny(remainder, "{[")
			if start < 0 {
				return
			}
			var value json.RawMessage
			err := json.NewDecoder(strings.NewReader(remainder[start:])).Decode(&value)
			// Skipping the consumed bytes keeps the scan linear, and prevents a fragment of a
			// malformed value from becoming a candidate.
			consumedByteCount := len(value)
			if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
				consumedByteCount = max(int(syntaxErr.Offset)-1, 1)
			} else if err != nil || !yield(value) {
				return
			}
			remainder = remainder[start+consumedByteCount:]
		}
	}
}

func findFencedJSON(reply string) (blocks [][]byte) {
	var body []byte
	isInFence := false
	for line := range strings.Lines(reply) {
		if !strings.HasPrefix(strings.TrimSpace(line), "```") {
			body = append(body, line...)
			continue
		}
		if isInFence && json.Valid(body) {
			blocks = append(blocks, body)
		}
		body = nil
		isInFence = !isInFence
	}
	return blocks
}
