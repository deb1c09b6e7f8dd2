package structured_test

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/prompt/structured"
)

const riskSchema = `{"type":"object","required":["risk"],"properties":{"risk":{"enum":["low","high"]}}}`

func TestExtract(t *testing.T) {
	for _, test := range []struct{ name, schema, reply, expected, expectedError string }{
		{"bare", riskSchema, ` {"risk": "low"} `, `{"risk":"low"}`, ""},
		{"fenced", riskSchema, "Here:\r\n```json\r\n{\"risk\":\"low\"}\r\n```\r\nDone.", `{"risk":"low"}`, ""},
		{"inside prose", riskSchema, `In f() { x } it is {"risk":"high"}, see [1].`, `{"risk":"high"}`, ""},
		{"the last value is used", riskSchema, `Not {"risk":"low"} but {"risk":"high"}.`, `{"risk":"high"}`, ""},
		{"a fence inside a string", riskSchema, "{\"risk\":\"low\",\"why\":\"```\"}", "{\"risk\":\"low\",\"why\":\"```\"}", ""},
		{"large numbers keep their digits", `{"type":"integer"}`, "```\n9007199254740993\n```", "9007199254740993", ""},
		{"an earlier valid value is not used", riskSchema, `Like {"risk":"low"}; mine is {"risk":"severe"}`, "", "severe"},
		{"a nested fragment is not used", riskSchema, `So: {"all":[{"risk":"low"}`, "", "no JSON"},
		{"a duplicate key", riskSchema, `{"risk":"none","risk":"low"}`, "", "duplicate"},
		{"after broken JSON", riskSchema, `[1,{x} then {"risk":"low"}`, `{"risk":"low"}`, ""},
		{"wrong value", riskSchema, `{"risk":"none"}`, "", "none"},
		{"prose", riskSchema, "It is low.", "", "no JSON"},
	} {
		t.Run(test.name, func(t *testing.T) {
			schema, err := structured.Compile([]byte(test.schema))
			if err != nil {
				t.Fatal(err)
			}
			actual, err := schema.Extract(test.reply)
			if string(actual) != test.expected {
				t.Errorf("value: expected %q, actual %q", test.expected, actual)
			}
			if (err == nil) != (test.expectedError == "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
				t.Errorf("error: expected %q, actual %v", test.expectedError, err)
			}
		})
	}
}

func TestCompileRejectsInvalidSchemas(t *testing.T) {
	for _, source := range []string{
		`{`, `[]`, `{"required":"a"}`, `{"pattern":"("}`, `{"$ref":"#/nowhere"}`,
		`{"properties":{"a":{"type":"str"}}}`, `{"$ref":"http://127.0.0.1:1/other.json"}`, `{"$schema":"urn:unknown"}`,
	} {
		if _, err := structured.Compile([]byte(source)); err == nil {
			t.Errorf("%s: expected an error, actual nil", source)
		}
	}
}

func TestDialectURIVariants(t *testing.T) {
	for _, uri := range []string{"http://json-schema.org/draft-07/schema", "https://json-schema.org/draft-06/schema#", "http://json-schema.org/draft/2020-12/schema#"} {
		schema, err := structured.Compile([]byte(`{"$schema":"` + uri + `","type":"integer"}`))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := schema.Extract("1.5"); err == nil {
			t.Errorf("%s: expected an error for 1.5, actual nil", uri)
		}
	}
	if _, err := structured.Compile([]byte(`{"$ref":"#"}`)); err == nil {
		t.Error("$ref cycle: expected an error, actual nil")
	}
}
