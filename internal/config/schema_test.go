package config

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/jsonc"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

var update = flag.Bool("update", false, "rewrite schema/settings.schema.json")

const schemaFile = "../../schema/settings.schema.json"

// buildSchema returns the JSON Schema of the values that the decoder accepts for t.
func buildSchema(t reflect.Type, inPrice bool) *jsonschema.Schema {
	text := &jsonschema.Schema{Type: "string"}
	zeroValue := new(0.0)
	switch t {
	case reflect.TypeFor[permission.Rule]():
		return text
	case reflect.TypeFor[permission.Mode]():
		for _, mode := range permission.Modes() {
			text.Examples = append(text.Examples, mode)
		}
		return text
	case reflect.TypeFor[json.RawMessage]():
		return &jsonschema.Schema{}
	case reflect.TypeFor[List]():
		return &jsonschema.Schema{Types: []string{"string", "array"}, Items: text}
	case reflect.TypeFor[Seconds](), reflect.TypeFor[Minutes]():
		return &jsonschema.Schema{Title: t.Name() + `, or a duration such as "90s"`, Types: []string{"number", "string"}, Minimum: zeroValue}
	}
	switch t.Kind() {
	case reflect.String:
		for _, choice := range listChoices(t) {
			text.Enum = append(text.Enum, choice)
		}
		return text
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.Int:
		return &jsonschema.Schema{Type: "integer", Minimum: zeroValue}
	case reflect.Float64:
		return &jsonschema.Schema{Type: "number", Minimum: zeroValue}
	case reflect.Pointer:
		return buildSchema(t.Elem(), inPrice)
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: buildSchema(t.Elem(), inPrice)}
	case reflect.Map:
		object := &jsonschema.Schema{Type: "object", AdditionalProperties: buildSchema(t.Elem(), inPrice)}
		if t.Key() == reflect.TypeFor[hook.Event]() {
			object.PropertyNames = buildSchema(t.Key(), inPrice)
		}
		return object
	}
	keys, fields := jsonc.ListKeys(t)
	object := &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for i, key := range keys {
		field := t.FieldByIndex(fields[i])
		if inPrice && field.Type == reflect.TypeFor[*llm.Price]() {
			continue // llm.Price is recursive; the schema describes two levels.
		}
		object.Properties[key] = buildSchema(field.Type, t == reflect.TypeFor[llm.Price]())
		object.Properties[key].Description = field.Tag.Get("jsonschema")
		object.PropertyOrder = append(object.PropertyOrder, key)
	}
	return object
}

func TestSchemaMatchesTypes(t *testing.T) {
	schema := buildSchema(reflect.TypeFor[Settings](), false)
	schema.Schema = "https://json-schema.org/draft/2020-12/schema"
	schema.Title = "errand settings, version 1"
	expected, err := json.MarshalIndent(schema, "", "  ")
	expected = append(expected, '\n')
	if err == nil && *update {
		err = os.WriteFile(schemaFile, expected, 0o644)
	}
	if actual, _ := os.ReadFile(schemaFile); err != nil || string(actual) != string(expected) {
		t.Errorf("%s is stale (%v); run: go test ./internal/config -run Schema -update", schemaFile, err)
	}
}

func TestManualDocumentsEveryKeyAndExamplesLoad(t *testing.T) {
	settings, err := os.ReadFile("../../docs/settings.md")
	extendingPage, _ := os.ReadFile("../../docs/extending.md")
	if err != nil {
		t.Fatal(err)
	}
	keys, _ := jsonc.ListKeys(reflect.TypeFor[Settings]())
	for _, key := range keys {
		if !strings.Contains(string(settings), "`"+key+"`") {
			t.Errorf("docs/settings.md does not document %s", key)
		}
	}
	schema, err := buildSchema(reflect.TypeFor[Settings](), false).Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```jsonc\n(.*?)```").FindAllStringSubmatch(string(settings)+string(extendingPage), -1)
	if len(examples) == 0 {
		t.Fatal("jsonc examples: expected at least 1, actual 0")
	}
	for _, example := range examples {
		if _, err := Load(Options{Cwd: t.TempDir(), Getenv: func(string) string { return "" }, Settings: example[1:]}); err != nil {
			t.Fatal(err)
		}
		root, _ := jsonc.Parse("example", []byte(example[1]))
		root.Minimize()
		var value any
		if err := json.Unmarshal(root.Pack(), &value); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(value); err != nil {
			t.Error(err)
		}
	}
}
