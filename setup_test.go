package errand_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
)

func prepareSetup(t *testing.T, options errand.Options) *errand.Setup {
	t.Helper()
	setup, err := errand.Prepare(options)
	if err != nil {
		t.Fatal(err)
	}
	return setup
}

func TestPrepareMergesSettingsIdempotentlyWithoutWriting(t *testing.T) {
	options, _ := newIsolatedOptions(t)
	options.Settings = []string{`{"permissionMode":"acceptEdits","maxTurns":5,"budget":{"cost":1,"time":2},"checks":["true"]}`}
	options.MaxTurns = 3
	options.Tools = []string{"read"}
	actual := prepareSetup(t, options).Options()
	assertEqual(t, "PermissionMode", permission.AcceptEdits, actual.PermissionMode)
	assertEqual(t, "MaxTurns", 3, actual.MaxTurns)
	assertEqual(t, "MaxCost", 1, actual.MaxCost)
	assertEqual(t, "MaxTime", 2*time.Minute, actual.MaxTime)
	assertEqual(t, "Checks", []string{"true"}, actual.Checks)
	assertEqual(t, "Tools", []string{"Read"}, actual.Tools)
	assertEqual(t, "options after a second Prepare", actual, prepareSetup(t, actual).Options())
	for _, dir := range []string{actual.Dir, strings.TrimPrefix(actual.Env[0], "HOME=")} {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			t.Errorf("%s: expected no entries, actual %v", dir, entries)
		}
	}
}

func TestPrepareRejectsInvalidOptions(t *testing.T) {
	for expectedMessage, options := range map[string]errand.Options{
		"MaxCost must be >= 0, got -0.01":       {MaxCost: -0.01},
		"MaxCost must be >= 0, got NaN":         {MaxCost: math.NaN()},
		"MaxTime must be >= 0, got -1ns":        {MaxTime: -1},
		"MaxTurns must be >= 0, got -1":         {MaxTurns: -1},
		"MaxTokens must be >= 0, got -2":        {MaxTokens: -2},
		"ContextWindow must be >= 0, got -3":    {ContextWindow: -3},
		"--attempts must be at most 32, got 33": {Attempts: 33},
		"cannot be recorded or replayed":        {Attempts: 2, Record: "a"},
		`--patch takes a file, got "-"`:         {Patch: "-"},
		`--record takes a file, got "-"`:        {Record: "-"},
		"--record would overwrite":              {Record: "a", Replay: "./a"},
		`"abc" is not a UUID`:                   {SessionID: "abc"},
		"--unsandboxed: ":                       {Unsandboxed: []string{"Bash("}},
		"the reviewer agent: ":                  {Agents: []errand.AgentDefinition{{Name: "reviewer", Deny: []string{"Bash("}}}},
	} {
		t.Run(expectedMessage, func(t *testing.T) {
			isolatedOptions, _ := newIsolatedOptions(t)
			options.Dir = isolatedOptions.Dir
			options.Env = isolatedOptions.Env
			_, err := errand.Prepare(options)
			if err == nil {
				t.Fatal("expected an error, actual nil")
			}
			assertContains(t, "error", expectedMessage, err.Error())
			assertEqual(t, "exit code", 2, errand.Failed(t.Context(), err).ExitCode)
		})
	}
}

func TestEachStartUsesPreparedSettingsAndSeparateBudget(t *testing.T) {
	writeCall := llmtest.Call("Write", `{"file_path":"a.txt","content":"a"}`)
	options, _ := newIsolatedOptions(t, writeCall, llmtest.Say("done"), llmtest.Say("done"), writeCall, llmtest.Say("done"), llmtest.Say("done"))
	settingsPath := filepath.Join(t.TempDir(), "settings.json")
	writeFile(t, settingsPath, `{"permissions":{"deny":["Edit(a.txt)"]},"budget":{"toolCalls":1}}`)
	options.Settings = []string{settingsPath}
	setup := prepareSetup(t, options)
	writeFile(t, settingsPath, `{}`)
	for range 2 {
		a, err := setup.Start(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		result := a.Run(t.Context(), errand.Prompt{Text: "write"})
		assertEqual(t, "error of Close", nil, a.Close())
		assertSuccess(t, result)
		assertEqual(t, "denial count", 1, len(result.Denials))
	}
}

func TestAgentsOfOneSetupRunConcurrently(t *testing.T) {
	options, _ := newIsolatedOptions(t, llmtest.Say("done").Always())
	options.Settings = []string{`{"permissions":{"allow":["Edit(a)"],"deny":["Edit(b)"]},"checks":["true"],
		"hooks":{"Stop":[{"hooks":[{"type":"command","command":"true"}]}]}}`}
	setup := prepareSetup(t, options)
	var waitGroup sync.WaitGroup
	for range 4 {
		waitGroup.Go(func() {
			a, err := setup.Start(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			a.SetPermissionMode(permission.AcceptEdits)
			if err := errors.Join(a.Run(t.Context(), errand.Prompt{Text: "task"}).Err(), a.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	waitGroup.Wait()
	assertEqual(t, "options after the runs", prepareSetup(t, options).Options(), setup.Options())
}
