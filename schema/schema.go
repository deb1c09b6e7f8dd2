// Package schema embeds the published JSON Schemas that the HTTP server includes in its OpenAPI
// document.
package schema

import _ "embed"

// Events is the JSON Schema for one line of the events format, and Result is the JSON Schema for a
// result.
var (
	//go:embed v1/events.schema.json
	Events string
	//go:embed v1/result.schema.json
	Result string
)
