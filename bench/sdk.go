//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"

	"github.com/errand/errand"
	"github.com/errand/errand/tool"
)

// sdkProgram is the executable name under which this program runs one task through the Go SDK.
const sdkProgram = "go-sdk"

// runSDK converts the CLI flags to the equivalent SDK options and runs the prompt.
func runSDK() error {
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	var o errand.Options
	prompt := errand.Prompt{Piped: os.Stdin}
	for name, target := range map[string]*string{
		"model": &o.Model, "agent": &o.Agent, "append-system-prompt": &o.AppendSystemPrompt, "resume": &o.Resume, "policy": &o.Policy,
		"intent": &o.Intent, "patch": &o.Patch, "record": &o.Record, "replay": &o.Replay,
	} {
		flag.StringVar(target, name, "", "")
	}
	for name, target := range map[string]*[]string{"file": &prompt.Files, "add-dir": &o.AddDirs, "check": &o.Checks, "allow-net": &o.AllowNet, "ask": &o.Ask} {
		flag.Func(name, "", func(value string) error { *target = append(*target, value); return nil })
	}
	for name, target := range map[string]*bool{"auto": &o.Auto, "bare": &o.Bare, "fork": &o.Fork, "worktree": &o.Worktree, "no-session-persistence": &o.NoSessionPersistence} {
		flag.BoolVar(target, name, false, "")
	}
	flag.IntVar(&o.Attempts, "attempts", 0, "")
	flag.Func("json-schema", "", func(schema string) error { o.JSONSchema = json.RawMessage(schema); return nil })
	flag.Func("host", "", func(role string) error { hostRole(role).applyTo(&o); return nil })
	flag.Func("output-format", "", func(string) error {
		o.Observe = func(event errand.Event) { fmt.Fprintln(out, event.Type()) }
		return nil
	})
	flag.Func("debug-file", "", func(path string) error {
		file, err := os.Create(path)
		o.Log = slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))
		return err
	})
	followUps := flag.Int("follow-ups", 0, "")
	evaluateOnly := flag.Bool("judge", false, "")
	flag.Parse()
	prompt.Text = flag.Arg(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if *evaluateOnly {
		decision, err := errand.Judge(ctx, prompt.Text, o)
		fmt.Fprintln(out, decision.Rule)
		return err
	}
	a, err := errand.New(ctx, o)
	if err != nil {
		return err
	}
	for remaining := *followUps; remaining >= 0 && err == nil; remaining-- {
		result := a.Run(ctx, prompt)
		fmt.Fprintln(out, result.Subtype, result.Text)
		err = result.Err()
	}
	return errors.Join(err, a.Close())
}

func (h hostRole) applyTo(o *errand.Options) {
	switch h {
	case rolePermissionPrompts:
		o.CanUseTool = func(context.Context, errand.Question) (errand.Permit, error) { return errand.Permit{Allow: true}, nil }
	case roleHook:
		note := func(context.Context, errand.HookInput) (output errand.HookOutput, _ error) {
			output.Specific.AdditionalContext = hookNote
			return output, nil
		}
		o.Hooks = errand.Hooks{"PreToolUse": {{Hooks: []errand.Hook{{Command: "note", Callback: note}}}}}
	case roleTool:
		add := func(_ context.Context, _ *tool.Call, in sumOperands) (tool.Result, error) {
			return tool.Result{Text: in.formatSum()}, nil
		}
		o.CustomTools = []tool.Tool{tool.New(tool.Def[sumOperands]{Name: hostTool, Description: "Adds.", Run: add})}
	}
}
