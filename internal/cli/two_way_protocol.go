package cli

import (
	"context"
	"slices"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/frontend/sdkprotocol"
)

// runTwoWayProtocol reads prompts and control requests from stdin until EOF.
func (a *app) runTwoWayProtocol(ctx context.Context, promptArgs []string) error {
	switch {
	case a.flags.outputFormat != "stream-json":
		return agent.Fail(agent.InvalidConfig, "--input-format stream-json requires --output-format stream-json")
	case slices.ContainsFunc(promptArgs, func(promptArg string) bool { return promptArg != "-" }):
		return newUsageError("with --input-format stream-json prompts are read from stdin; remove the prompt argument")
	}
	stream := a.newStreamJSONPrinter(output.NewLines(a.withWriteDeadline(a.stdout)))
	a.printer = output.NewInitFirstPrinter(stream)
	ctx, options, err := a.prepareRun(ctx)
	if err != nil {
		return err
	}

	// --verbose is ignored: the SDKs always pass it, and already receive responses and tool calls on stdout.
	session := sdkprotocol.New(sdkprotocol.Config{
		Options: options, Files: a.flags.files, Input: a.stdin,
		Stream: stream, Printer: a.printer, Console: a.console,
		HostHandlesPermissions: a.flags.promptTool == "stdio", ReportState: a.getenv("CLAUDE_CODE_SDK_READS_SESSION_STATE") == "1",
	})
	a.printer = session.Printer()
	a.closers = append(a.closers, session.Close)
	a.result = session.Serve(ctx)
	return nil
}
