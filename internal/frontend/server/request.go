package server

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/permission"
)

const maxBodyBytes = 4 << 20

// runRequest is the body of POST /v1/runs. An omitted field defaults to the server's value.
type runRequest struct {
	Prompt             string         `json:"prompt"`
	AppendSystemPrompt string         `json:"append_system_prompt"`
	JSONSchema         jsontext.Value `json:"json_schema"`
	Intent             string         `json:"intent"`

	Dir    string `json:"cwd"`
	Resume string `json:"resume"`
	Fork   bool   `json:"fork"`

	Model  string   `json:"model"`
	Agent  string   `json:"agent"`
	Checks []string `json:"checks"`

	Mode         permission.Mode `json:"permission_mode"`
	Tools        []string        `json:"tools"`
	Deny         []string        `json:"deny"`
	Ask          []string        `json:"ask"`
	Questions    bool            `json:"questions"`
	FailOnDenied bool            `json:"fail_on_denied"`

	MaxTurns   *float64 `json:"max_turns"`
	MaxCost    *float64 `json:"max_cost_usd"`
	MaxSeconds *float64 `json:"max_time_seconds"`
}

type answerRequest struct {
	Allow   *bool  `json:"allow"`
	Message string `json:"message"`
}

func (req *runRequest) validate() error {
	const secondsPerYear = 365 * 24 * 60 * 60
	switch {
	case isBlank(req.Prompt):
		return newInvalidRequestError(`prompt is required, for example {"prompt":"fix the failing test"}`)
	case req.Fork && req.Resume == "":
		return newInvalidRequestError("fork requires resume, the ID of the session to copy")
	case req.JSONSchema != nil && req.JSONSchema[0] != '{':
		return newInvalidRequestError("json_schema must be a JSON object, got %.40s", req.JSONSchema)
	case req.MaxTurns != nil && *req.MaxTurns != math.Trunc(*req.MaxTurns):
		return newInvalidRequestError("max_turns must be an integer, got %v", *req.MaxTurns)
	case req.MaxSeconds != nil && !(*req.MaxSeconds >= 0.001 && *req.MaxSeconds <= secondsPerYear):
		return newInvalidRequestError("max_time_seconds must be from 0.001 to %d, got %v", secondsPerYear, *req.MaxSeconds)
	case slices.ContainsFunc(slices.Concat(req.Deny, req.Ask, req.Checks), isBlank):
		return newInvalidRequestError("deny, ask and checks must not contain an empty entry")
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// decodeBody decodes the request body into target, a pointer to a struct. It rejects unknown fields
// and empty strings, so that a misspelled "deny" or an empty "resume" is not silently ignored.
func (s *Server) decodeBody(w http.ResponseWriter, r *http.Request, target any) error {
	tooLarge := newAPIError(http.StatusRequestEntityTooLarge, "too_large", "the request body exceeds the limit of %d MiB; write the data to a file in the workspace and reference it in the prompt", maxBodyBytes>>20)
	if r.ContentLength > maxBodyBytes {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return tooLarge
	} else if err != nil {
		return newInvalidRequestError("cannot read the request body: %v", err)
	}

	body = textfile.TrimBOM(body)
	switch {
	case !utf8.Valid(body):
		return newInvalidRequestError("the request body must be valid UTF-8")
	case bytes.Contains(body, []byte(s.config.Token)):
		return newInvalidRequestError("the request body contains the server's token, which must not be sent to a model; remove the token")
	}
	return decodeFields(body, reflect.ValueOf(target).Elem())
}

func decodeFields(body []byte, target reflect.Value) error {
	allowInvalidUTF8 := jsontext.AllowInvalidUTF8(true) // JavaScript emits unpaired surrogates for a truncated string
	var fields map[string]jsontext.Value
	err := json.Unmarshal(body, &fields, allowInvalidUTF8)
	switch syntaxErr, isSyntax := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return newInvalidRequestError("duplicate field %.60q", syntaxErr.JSONPointer.LastToken())
	case isSyntax:
		return newInvalidRequestError("the request body is not JSON: %v, at byte %d", syntaxErr.Err, syntaxErr.ByteOffset)
	case err != nil || fields == nil:
		return newInvalidRequestError("the request body must be a JSON object, got %.40q", body)
	}
	var names []string
	for field := range target.Type().Fields() {
		names = append(names, field.Tag.Get("json"))
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		i := slices.Index(names, name)
		value := fields[name]
		switch {
		case i < 0:
			name = truncateName(name)
			return newInvalidRequestError("unknown field %q; %s", name, suggest.FormatHint(name, names))
		case string(value) == "null":
		case string(value) == `""`:
			return newInvalidRequestError("%s must not be empty; set a value or omit the field", name)
		default:
			err := json.Unmarshal(value, target.Field(i).Addr().Interface(), allowInvalidUTF8)
			if semanticErr, ok := errors.AsType[*json.SemanticError](err); ok && semanticErr.Err != nil {
				return newInvalidRequestError("%s: %.300v", name, semanticErr.Err)
			} else if err != nil {
				return newInvalidRequestError("%s has the wrong type: got %.40s; see /v1/openapi.json", name, value)
			}
		}
	}
	return nil
}

// truncateName limits the length of name, which bounds the cost of the spelling suggestion and the
// size of the error.
func truncateName(name string) string { return name[:min(len(name), 60)] }
