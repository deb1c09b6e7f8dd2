package tool_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/errand/errand/tool"
)

func TestArguments(t *testing.T) {
	type input struct {
		Command string `json:"command"`
		Times   int    `json:"times,omitempty"`
	}
	echoTool := tool.New(tool.Def[input]{Name: "Echo", Run: func(_ context.Context, _ *tool.Call, in input) (tool.Result, error) {
		return tool.Result{Text: "ran " + in.Command}, nil
	}})
	for args, expected := range map[string]string{
		`{"command":"ls","note":1}`:          "ran ls",
		`{"command":"ls","Command":"rm"}`:    "ran ls",
		`{"command":"ls","command":"rm"}`:    "must be a valid JSON object",
		`{"Command":"rm"}`:                   `"command" is missing`,
		`{"command":null}`:                   `"command" is missing`,
		`{"command":"ls","times":"several"}`: `"times" must be of type int, got string`,
		`["ls"]`:                             "must be a valid JSON object",
	} {
		var result tool.Result
		action, err := echoTool.Prepare(json.RawMessage(args))
		if err == nil {
			result, err = action.Run(t.Context(), &tool.Call{})
		}
		if err != nil {
			result.Text = err.Error()
		}
		if !strings.Contains(result.Text, expected) {
			t.Errorf("%s: expected text containing %q, actual %q", args, expected, result.Text)
		}
	}
}
