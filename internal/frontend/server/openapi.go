package server

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/errand/errand/schema"
)

//go:embed openapi.yaml
var openAPI []byte

// serveOpenAPI serves the OpenAPI document as JSON, with the referenced schema files inlined.
func serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	jsonDocument, err := yaml.YAMLToJSON(openAPI)
	if err != nil {
		return err
	}
	var compactDocument bytes.Buffer
	if err := json.Compact(&compactDocument, jsonDocument); err != nil {
		return err
	}
	document := strings.NewReplacer(
		`{"$ref":"../../../schema/v1/events.schema.json"}`, schema.Events,
		`{"$ref":"../../../schema/v1/result.schema.json"}`, schema.Result,
	).Replace(compactDocument.String())
	return writeJSON(w, http.StatusOK, json.RawMessage(document))
}
