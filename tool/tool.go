// Package tool defines the tools that a model can call. A tool declares the accesses
// of a call and executes it; permissions are checked outside the tool.
package tool

import (
	"context"
	"encoding/json"

	"github.com/errand/errand/llm"
)

// Tool is a function that a model can call. Use [New] to create one.
type Tool struct {
	llm.ToolSpec
	// Prepare validates args and must have no side effects. Its error is sent to the
	// model, so it should state how to correct the call.
	Prepare func(args json.RawMessage) (Action, error)
}

// Action is a call that is ready to run.
type Action struct {
	Needs []Access
	// Concurrent allows the action to run in parallel with other concurrent actions of the same reply.
	Concurrent bool
	// NamesOnly means that the action lists file names, and neither outputs nor copies file content.
	NamesOnly bool
	// Preview, if set, returns the diff that Run would apply.
	Preview func() string
	// Run executes the action. An error is sent to the model as a failed result.
	Run func(ctx context.Context, call *Call) (Result, error)
}

// Result is the output of a call.
type Result struct {
	Text   string
	Media  []llm.Media
	Failed bool
	// Diff is a unified diff of the call's edits. It is shown to the user and not sent to the model.
	Diff string
}

// Kind is the type of an Access.
type Kind string

// The kinds of access. Each comment describes Access.Target.
const (
	Read     Kind = "read"     // an absolute path
	Write    Kind = "write"    // an absolute path
	Exec     Kind = "exec"     // a shell script
	Fetch    Kind = "fetch"    // a URL
	External Kind = "external" // empty: the effects are unknown, as for an MCP tool
	Invoke   Kind = "invoke"   // the name of a skill or an agent
)

// Access is one resource that a call would use.
type Access struct {
	Kind   Kind
	Target string
}
