package mcp

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/tools"
)

func TestInvalidKeywordsAreNormalizedAtAnyDepth(t *testing.T) {
	for input, expected := range map[string]string{
		`{"minimum":0,"exclusiveMinimum":true,"maximum":9,"exclusiveMaximum":false}`: `{"exclusiveMinimum":0,"maximum":9}`,
		`{"exclusiveMaximum":true}`:                                                 `{}`,
		`{"type":"string","required":true,"id":"x","$schema":"draft-04"}`:           `{"type":"string"}`,
		`{"type":"any","enum":[],"description":null,"maxLength":"5","minItems":-1}`: `{}`,
		`{"type":"object","properties":[],"required":["a","a"]}`:                    `{"properties":{},"type":"object"}`,
		`{"pattern":"^(?!\\.).+$","not":{"pattern":"\\p{L}"}}`:                      `{"not":{}}`,
		`{"pattern":"^\\d+$","x-order":1,"default":{"required":true}}`:              `{"default":{"required":true},"pattern":"^\\d+$","x-order":1}`,
		`"string"`: `{}`,
	} {
		wrapSchema := func(schema string) string {
			return `{"properties":{"id":{"anyOf":[{"items":` + schema + `}]}},"type":"object"}`
		}
		if actual := string(makePortableSchema(json.RawMessage(wrapSchema(input)))); actual != wrapSchema(expected) {
			t.Errorf("%s:\nexpected %s\n     got %s", input, wrapSchema(expected), actual)
		}
	}
}

func TestNonPortableSchemaIsOfferedThroughProxy(t *testing.T) {
	for schema, expectProxy := range map[string]bool{
		`{"properties":{"$filter":{}}}`:                                                                          true,
		`{"properties":{"größe":{}}}`:                                                                            true,
		`{"properties":{"a":{"items":{"properties":{"DateSent<":{}}}}}}`:                                         true,
		`{"$defs":{"d":{"properties":{"` + strings.Repeat("x", 65) + `":{}}}}}`:                                  true,
		`{"properties":{"a":{"$ref":"#/components/schemas/A"}}}`:                                                 true,
		`{"properties":{"a":` + strings.Repeat(`{"items":`, 40) + `{}` + strings.Repeat(`}`, 42):                 true,
		`{"properties":{"a.b-c_1":{"anyOf":[{}]},"b":{"$ref":"#/properties/a.b-c_1/anyOf/0"},"c":{"$ref":"#"}}}`: false,
	} {
		serverTools := newNamedTools("s", "a", "b")
		serverTools[1].Schema = makePortableSchema(json.RawMessage(schema))
		offeredTools := SelectOfferedTools(serverTools)
		var actual []string
		for _, offeredTool := range offeredTools {
			actual = append(actual, offeredTool.Name)
		}
		expected := []string{"mcp__s__a", "mcp__s__b"}
		if expectProxy {
			expected = []string{"mcp__s__a", tools.MCPSearch, tools.MCPCall}
		}
		if !slices.Equal(actual, expected) {
			t.Fatalf("%s: expected %v, got %v", schema, expected, actual)
		}
		if !expectProxy {
			continue
		}
		if found := must(runTool(offeredTools, tools.MCPSearch, `{"query":"b"}`)).Text; !strings.Contains(found, string(serverTools[1].Schema)) {
			t.Errorf("expected a search result containing %s, got %s", serverTools[1].Schema, found)
		}
	}
}
