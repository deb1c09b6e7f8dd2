package errand_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/errand/errand"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/tool"
)

// newScriptedOptions returns options with a scripted model, so that the examples need no API key.
// A real program sets Options.Model, or lets the environment select the model.
func newScriptedOptions(steps ...llmtest.Step) errand.Options {
	return errand.Options{Models: []llm.Model{llmtest.NewProvider(steps...).Model()}, Bare: true, NoSessionPersistence: true}
}

func ExampleRun() {
	options := newScriptedOptions(llmtest.Call("Read", `{"file_path":"LICENSE","limit":1}`), llmtest.Say("It is under the MIT license."))
	options.MaxCost = 0.50

	result := errand.Run(context.Background(), "what is this project's license?", options)
	if err := result.Err(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text, result.Turns)
	// Output: It is under the MIT license. 2
}

func ExampleAgent_Stream() {
	ctx := context.Background()
	a, err := errand.New(ctx, newScriptedOptions(llmtest.Call("Glob", `{"pattern":"go.mod"}`), llmtest.Say("It is a Go module.")))
	if err != nil {
		log.Fatal(err)
	}
	defer a.Close()

	for event := range a.Stream(ctx, errand.Prompt{Text: "what kind of project is this?"}) {
		switch e := event.(type) {
		case errand.ToolCall:
			fmt.Println("calls", e.Name)
		case errand.TextDelta:
			fmt.Print(e.Text)
		case errand.Done:
			fmt.Println("\nexit code", e.Result.ExitCode)
		}
	}
	// Output:
	// calls Glob
	// It is a Go module.
	// exit code 0
}

func Example_customTool() {
	type onCallInput struct {
		Service string `json:"service" jsonschema:"the service's name"`
	}
	options := newScriptedOptions(
		llmtest.Call("OnCall", onCallInput{Service: "billing"}),
		llmtest.Func(func(r *llmtest.Request) llmtest.Step { return llmtest.Say("Ask " + r.Last().Text() + ".") }),
	)
	options.CustomTools = []tool.Tool{tool.New(tool.Def[onCallInput]{
		Name:        "OnCall",
		Description: "Find the team that is on call for a service.",
		Run: func(_ context.Context, _ *tool.Call, in onCallInput) (tool.Result, error) {
			return tool.Result{Text: "team-" + in.Service}, nil
		},
	})}

	fmt.Println(errand.Run(context.Background(), "who do I page about billing?", options).Text)
	// Output: Ask team-billing.
}

func Example_permissionCallback() {
	options := newScriptedOptions(llmtest.Call("Bash", `{"command":"git push"}`), llmtest.Say("I did not push."))
	options.CanUseTool = func(_ context.Context, question errand.Question) (errand.Permit, error) {
		fmt.Printf("approval requested for %s %s\n", question.Name, question.Input)
		return errand.Permit{Message: "releases are frozen"}, nil
	}

	result := errand.Run(context.Background(), "ship it", options)
	fmt.Println(len(result.Denials), "denied")
	// Output:
	// approval requested for Bash {"command":"git push"}
	// 1 denied
}

func Example_structuredOutput() {
	options := newScriptedOptions(llmtest.Say(`{"risk":"some"}`), llmtest.Say("Sorry:\n```json\n{\"risk\":\"low\"}\n```"))
	options.JSONSchema = []byte(`{"type":"object","required":["risk"],"properties":{"risk":{"enum":["low","high"]}}}`)

	result := errand.Run(context.Background(), "rate the risk of the last commit", options)
	var rating struct{ Risk string }
	if err := json.Unmarshal(result.StructuredOutput, &rating); err != nil {
		log.Fatal(result.Err())
	}
	fmt.Println(rating.Risk)
	// Output: low
}

// A scripted model also records its requests, and can simulate API errors.
func Example_testing() {
	model := llmtest.NewProvider(llmtest.Status(401))
	result := errand.Run(context.Background(), "hello", errand.Options{
		Models: []llm.Model{model.Model()}, Tools: []string{"Read"}, Bare: true, NoSessionPersistence: true,
	})

	request := model.Requests()[0]
	fmt.Println(request.Last().Text(), request.Offers("Read"), request.Offers("Bash"))
	fmt.Println(result.Failure().Reason, result.ExitCode)
	// Output:
	// hello true false
	// not_authenticated 1
}
