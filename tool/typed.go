package tool

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Def describes a tool whose arguments decode into In, a struct.
type Def[In any] struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments. When empty it is inferred
	// from In: fields without omitempty are required, and a `jsonschema` tag
	// describes its field.
	Schema string
	// Concurrent declares that calls have no side effects and may run in parallel.
	Concurrent bool
	// Needs returns the accesses of a call. If it is nil, only rules that name the tool
	// apply, and plan mode runs the tool only if it is Concurrent.
	Needs func(in In) ([]Access, error)
	// NamesOnly reports whether a call is [Action.NamesOnly]. It is optional.
	NamesOnly func(in In) bool
	// Preview returns the diff that a call would make. It is optional.
	Preview func(in In) string
	Run     func(ctx context.Context, call *Call, in In) (Result, error)
}

// New returns the tool that definition describes. It panics if definition.Schema is not valid JSON
// or cannot be inferred, which is a programming error.
func New[In any](definition Def[In]) Tool {
	schema, requiredNames, err := buildSchema(definition)
	if err != nil {
		panic(fmt.Sprintf("tool %s: %v", definition.Name, err))
	}
	return Tool{
		Name: definition.Name, Description: strings.TrimSpace(definition.Description), Schema: schema,
		Prepare: func(args json.RawMessage) (Action, error) {
			var in In
			if err := decodeArguments(args, requiredNames, &in); err != nil {
				return Action{}, err
			}
			return definition.newAction(in)
		},
	}
}

func (definition Def[In]) newAction(in In) (action Action, err error) {
	action.Concurrent = definition.Concurrent
	action.NamesOnly = definition.NamesOnly != nil && definition.NamesOnly(in)
	action.Run = func(ctx context.Context, call *Call) (Result, error) { return definition.Run(ctx, call, in) }
	if definition.Preview != nil {
		action.Preview = func() string { return definition.Preview(in) }
	}
	if definition.Needs != nil {
		action.Needs, err = definition.Needs(in)
	}
	return action, err
}

func buildSchema[In any](definition Def[In]) (schema json.RawMessage, requiredNames []string, err error) {
	if definition.Schema != "" {
		var root struct{ Required []string }
		err = json.Unmarshal([]byte(definition.Schema), &root)
		return json.RawMessage(definition.Schema), root.Required, err
	}
	inferredSchema, err := jsonschema.For[In](nil)
	if err != nil {
		return nil, nil, err
	}
	schema, err = json.Marshal(inferredSchema)
	return schema, inferredSchema.Required, err
}

// strictDecodeOptions matches names case-sensitively and rejects duplicates, so that a
// tool decodes the same arguments that hooks and permission prompts show.
var strictDecodeOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsonv2.MatchCaseInsensitiveNames(false), jsontext.AllowDuplicateNames(false))

// decodeArguments decodes args into in. It rejects a missing required argument, which
// would otherwise decode as its zero value: a Write without content would empty the
// file.
func decodeArguments[In any](args json.RawMessage, requiredNames []string, in *In) error {
	var providedArguments map[string]json.RawMessage
	if err := jsonv2.Unmarshal(args, &providedArguments, strictDecodeOptions); err != nil {
		return fmt.Errorf("arguments must be a valid JSON object (%w); retry the tool call", err)
	}
	for _, name := range requiredNames {
		if value, ok := providedArguments[name]; !ok || string(value) == "null" {
			return fmt.Errorf("the argument %q is missing; this tool requires %s", name, strings.Join(requiredNames, ", "))
		}
	}
	err := jsonv2.Unmarshal(args, in, strictDecodeOptions)
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the argument %q must be of type %s, got %s", typeErr.Field, typeErr.Type, typeErr.Value)
	}
	return err
}
