// Package errand runs a coding agent inside a Go program. The errand command is built on
// this package, so both have the same tools, permission rules, sandbox, sessions, limits
// and models.
//
// # Running one prompt
//
// [Run] starts an agent, runs one prompt and closes the agent. The zero [Options] are
// equivalent to `errand -p` without flags: the environment selects the model, and commands
// run in the sandbox.
//
//	result := errand.Run(ctx, "fix the failing test", errand.Options{MaxCost: 1})
//	if err := result.Err(); err != nil {
//		log.Fatal(err)
//	}
//	fmt.Println(result.Text)
//
// Run returns a [Result] even after a failure, with the usage, the cost and the session ID.
// [Result.Err] is nil only if the prompt succeeded. Otherwise it is an [*agent.Failure],
// whose Reason field is machine-readable.
//
// # Conversations and events
//
// [New] returns an [Agent] that runs prompts sequentially in one session. [Agent.Stream]
// yields a prompt's events in order. No event is dropped, and each message is saved to the
// session before its event is yielded.
//
//	for event := range a.Stream(ctx, errand.Prompt{Text: "now add a test"}) {
//		switch e := event.(type) {
//		case errand.TextDelta:
//			fmt.Print(e.Text)
//		case errand.Done:
//			return e.Result.Err()
//		}
//	}
//
// Cancel the context to interrupt a prompt. Call [Agent.Close] to terminate every process
// that the agent started.
//
// # Reusing a configuration
//
// [Prepare] validates the options and reads the settings once. Each call of [Setup.Start]
// then starts an independent agent. [Judge] evaluates a call against the permission rules
// without a model.
//
// # Custom tools and permissions
//
// Create a tool from a Go function with [tool.New], and add it to [Options.CustomTools].
// Set [Options.CanUseTool] to handle permission prompts; without it, a call that requires
// approval is denied. [Options.JSONSchema] requires the answer to be a JSON value that
// matches a schema.
//
// # Testing
//
// Package [github.com/errand/errand/llm/llmtest] provides a scripted model that
// validates requests as a provider's API does. Add it to [Options.Models], and set
// [Options.Bare] and [Options.NoSessionPersistence] so that the test neither uses the
// user's settings nor saves a session.
//
// # Child processes
//
// To supervise and sandbox commands, errand executes the running binary again as a helper
// process, which takes control before main is called. Provider keys are removed from the
// environment of every child process. The sandbox also prevents commands from reading the
// calling process through /proc; with the sandbox disabled, they can.
package errand
