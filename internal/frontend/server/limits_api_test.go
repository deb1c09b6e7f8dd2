package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
)

func buildRunBody(fields string) string { return `{"prompt":"hello",` + fields + `}` }

func TestRequestCannotExceedFlagsOrSettings(t *testing.T) {
	for source, set := range map[string]func(*errand.Options){
		"flags": func(o *errand.Options) {
			o.PermissionMode = permission.AcceptEdits
			o.MaxTurns = 5
			o.MaxCost = 1
			o.MaxTime = time.Minute
		},
		"settings": func(o *errand.Options) {
			o.Settings = []string{`{"permissionMode":"acceptEdits","maxTurns":5,"budget":{"cost":1,"time":1}}`}
		},
	} {
		t.Run(source, func(t *testing.T) {
			f := newFixture(t, llmtest.Say("hi"))
			set(&f.Options)
			f.Options.Tools = []string{"read", "Grep"}
			f.requireNoError(os.Symlink(f.homeDir, filepath.Join(f.workDir, "link")))
			f.startServer()
			for fields, expectedMessage := range map[string]string{
				`"permission_mode":"sandboxed"`: "accept-edits", `"permission_mode":"bypassPermissions"`: "accept-edits",
				`"questions":true`: "--approvals", `"tools":["Read","bash"]`: "--tools",
				`"max_turns":6`: "limit of 5", `"max_cost_usd":1.01`: "limit of 1", `"max_time_seconds":61`: "limit of 60",
				`"model":"local/a.gguf"`: "--offer-model", `"agent":"code"`: "--offer-agent", `"checks":["true"]`: "--offer-check",
				`"cwd":".."`: "outside", `"cwd":"link"`: "outside", `"cwd":"/"`: "outside", `"cwd":"../missing"`: "outside",
			} {
				f.assertRejected(buildRunBody(fields), 403, "wider_rights", expectedMessage)
			}
			run := f.startRun(buildRunBody(`"permission_mode":"accept-edits","tools":["Read"],"max_turns":5.0,"max_cost_usd":1,"max_time_seconds":60,"model":null`))
			f.assertEqual(f.waitForEvent(run, "init").Get("[permissionMode,tools]"), `["acceptEdits",["Read"]]`)
			f.assertEqual(f.waitForResult(run).Get("exit_code"), 0)
		})
	}
}

func TestRestrictionsApplyToOneRun(t *testing.T) {
	f := newFixture(t, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		if r.Turn() == 0 {
			return newWriteStep("a.txt")
		}
		return llmtest.Say("done")
	}).Always())
	f.Options.Auto = true
	f.startServer()
	for _, fields := range []string{`"permission_mode":"plan"`, `"permission_mode":"supervise"`, `"deny":["Edit(a.txt)"]`, `"ask":["Write"]`, `"tools":[]`, `"agent":null,"tools":["Read"]`} {
		f.waitForResult(f.startRun(buildRunBody(fields)))
		if f.fileExists("a.txt") {
			t.Fatalf("with %s: expected no write, but a.txt exists", fields)
		}
	}
	f.assertEqual(f.waitForResult(f.startRun(buildRunBody(`"deny":["Edit(a.txt)"],"fail_on_denied":true`))).Get("exit_code"), 5)
	f.assertEqual(f.waitForResult(f.startRun(buildRunBody(`"max_turns":1`))).Get("subtype"), "error_max_turns")
	f.waitForResult(f.startRun(helloBody))
	f.assertEqual(f.fileExists("a.txt"), true)
}

func TestApprovalsDoNotOverrideDenyRules(t *testing.T) {
	f := newFixture(t, newWriteStep("a.txt"), llmtest.Say("done"))
	f.Approvals = true
	f.Options.Deny = []string{"Edit(a.txt)"}
	for _, event := range f.startServer().readEvents(f.startRun(buildRunBody(`"questions":true,"ask":["Write"]`)), 0) {
		if event.Get("type").Str == "question" {
			t.Fatalf("expected no permission prompt for a denied call, got %s", event.Raw)
		}
	}
	f.assertEqual(f.fileExists("a.txt"), false)
}

func TestApprovalsForLimitsPrompts(t *testing.T) {
	f := newFixture(t, newWriteStep("b.txt"), newWriteStep("a.txt"), llmtest.Say("done").Always())
	f.ApprovalsFor = []string{"Edit(a.txt)"}
	f.Options.PermissionMode = permission.Supervise
	run := f.startServer().startRun(buildRunBody(`"questions":true`))
	f.assertEqual(f.waitForEvent(run, "question").Get("[question_id,tool_input.file_path]"), `["1","a.txt"]`)
	f.requestJSON(204, "POST", run+"/questions/1", `{"allow":true}`)
	f.assertEqual(f.waitForResult(run).Get("permission_denials.#.tool_input.file_path"), `["b.txt"]`)
	f.assertEqual(f.fileExists("a.txt"), true)
	f.assertEqual(f.fileExists("b.txt"), false)
}

func TestOffers(t *testing.T) {
	f := newFixture(t)
	other := &llmtest.Provider{Name: "other"}
	other.Add(llmtest.Say(`{"risk":"low"}`))
	f.Options.Models = append(f.Options.Models, other.Model())
	f.Options.Checks = []string{"echo own"}
	f.Options.Sandbox = new(false)
	f.Offers = Offers{Models: []string{other.Model().Name}, Agents: []string{"review"}, Checks: []string{"echo more"}}
	run := f.startServer().startRun(buildRunBody(fmt.Sprintf(`"model":%q,"agent":"review","checks":["echo more"],
		"append_system_prompt":"Be terse.","json_schema":{"type":"object"},"intent":"T-1"`, other.Model().Name)))
	f.assertEqual(f.waitForResult(run).Get("[checks.#.command,structured_output.risk,intent]"), `[["echo own","echo more"],"low","T-1"]`)
	f.assertEqual(f.waitForEvent(run, "init").Get("permissionMode"), "plan")
	f.assertEqual(strings.HasSuffix(other.Requests()[0].System, "Be terse."), true)
}

func TestPromptIsNotExpanded(t *testing.T) {
	f := newFixture(t, llmtest.Say("hi"))
	f.writeFile(filepath.Join(f.homeDir, ".config/errand/skills/ship/SKILL.md"), "---\ndescription: Ships\nallowed-tools: Bash(git push *)\n---\nPush it.\n")
	run := f.startServer().startRun(`{"prompt":"/ship now"}`)
	f.waitForResult(run)
	f.assertEqual(f.waitForEvent(run, "init").Get("skills"), `["ship"]`)
	f.assertEqual(f.model.Requests()[0].Last().Text(), "/ship now")
}

func TestCostLimitIsPerRunAndTotalIsShared(t *testing.T) {
	f := newFixture(t, llmtest.Say("hi").Usage(llm.Usage{Output: 150_000}).Always()) // $0.75
	f.Options.MaxCost = 1
	f.Options.Budget = agent.NewBudget(nil, agent.Limits{CostUSD: 2})
	f.startServer()
	for range 3 {
		f.assertEqual(f.waitForResult(f.startRun(helloBody)).Get("[exit_code,cost_usd]"), "[0,0.75]")
	}
	f.assertRejected(helloBody, 402, "budget_spent", "--total-cost")
}

func TestWorkingDirCannotChangePermissions(t *testing.T) {
	createRepository := func(f *fixture, dir string) { f.writeFile(filepath.Join(dir, ".git/HEAD"), "ref: refs/heads/main\n") }
	for name, test := range map[string]struct {
		setUp         func(*fixture)
		expectedError string
	}{
		"no rules":          {func(*fixture) {}, ""},
		"nested repository": {func(f *fixture) { createRepository(f, "sub") }, ""},
		"deny rule relative to the repository root": {func(f *fixture) { createRepository(f, "."); f.Options.Deny = []string{"Read(private/**)"} }, ""},
		"deny rule relative to cwd":                 {func(f *fixture) { f.Options.Deny = []string{"Read(private/**)"} }, "Read(private/**)"},
		"deny rule with a leading slash":            {func(f *fixture) { createRepository(f, "."); f.Options.Deny = []string{"Read(/private/**)"} }, "Read(/private/**)"},
		"allow rule relative to cwd":                {func(f *fixture) { createRepository(f, "."); f.Options.Allow = []string{"Edit(docs/**)"} }, "Edit(docs/**)"},
		"approval rule relative to cwd":             {func(f *fixture) { createRepository(f, "."); f.ApprovalsFor = []string{"Edit(docs/**)"} }, "Edit(docs/**)"},
		"approval rule without a path":              {func(f *fixture) { f.ApprovalsFor = []string{"Bash(git push *)"} }, ""},
		"agent":                                     {func(f *fixture) { f.Options.Agent = "review" }, "agent"},
		"trusted nested project":                    {func(f *fixture) { f.Options.Env = append(f.Options.Env, "ERRAND_TRUST_WORKSPACE=1") }, "trusted"},
		"settings not inherited": {func(f *fixture) {
			createRepository(f, ".")
			createRepository(f, "sub")
			f.writeFile(".errand/settings.json", `{"permissions":{"deny":["Bash"]}}`)
		}, "rule Bash"},
		"additional deny rules": {func(f *fixture) { f.writeFile("sub/.errand/settings.json", `{"permissions":{"deny":["Bash"]}}`) }, ""},
		"inherited hooks and MCP servers": {func(f *fixture) {
			f.Options.Settings = []string{`{"hooks":{"SessionEnd":[{"hooks":[{"type":"command","command":"true"}]}]},
				"mcpServers":{"a":{"command":"false","optional":true}},"permissions":{"deny":["Bash","Read(~/a)"]}}`}
		}, ""},
		"additional directory relative to cwd": {func(f *fixture) {
			f.writeFile("sub/private/c.txt", "")
			f.Options.Settings = []string{`{"permissions":{"additionalDirectories":["private"]}}`}
		}, "differs from the server's value"},
		"policy not inherited": {func(f *fixture) { f.writeFile(".errand/policy.json", `{"requireIntent":true}`) }, "policy"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.writeFile("sub/a.txt", "readable")
			f.writeFile("private/b.txt", "confidential")
			test.setUp(f)
			f.startServer()
			if test.expectedError != "" {
				f.assertRejected(buildRunBody(`"cwd":"sub"`), 403, "wider_rights", test.expectedError)
				return
			}
			f.model.Add(llmtest.Call("Read", `{"file_path":"a.txt"}`).Call("Read", `{"file_path":"../private/b.txt"}`), llmtest.Say("done").Always())
			f.waitForResult(f.startRun(buildRunBody(`"cwd":"sub"`)))
			toolResults := f.model.Requests()[1].NewText()
			f.assertEqual(strings.Contains(toolResults, "readable"), true)
			f.assertEqual(strings.Contains(toolResults, "confidential"), false)
		})
	}
}

func TestOnlyWorkspaceSessionsAreListedOrResumed(t *testing.T) {
	f := newFixture(t, llmtest.Say("hi").Always())
	otherProject := f.Options
	otherProject.Dir = t.TempDir()
	otherSessionID := errand.Run(t.Context(), "another project", otherProject).SessionID
	sessionID := errand.Run(t.Context(), "this project", f.Options).SessionID
	f.startServer()

	f.assertEqual(f.requestJSON(200, "GET", "/v1/sessions", "").Get("sessions.#.id"), `["`+sessionID+`"]`)
	f.requestJSON(403, "GET", "/v1/sessions?cwd="+otherProject.Dir, "")
	f.requestJSON(400, "GET", "/v1/sessions?limit=0", "")
	f.assertRejected(buildRunBody(`"cwd":".","resume":"`+otherSessionID+`"`), 404, "not_found", otherSessionID)
	for _, fork := range []bool{false, true} {
		result := f.waitForResult(f.startRun(buildRunBody(fmt.Sprintf(`"resume":%q,"fork":%t`, sessionID, fork))))
		f.assertEqual(result.Get("session_id").Str != sessionID, fork)
	}
	f.assertEqual(f.model.Requests()[3].Turn(), 2)
	f.writeFile(sessionID, "")
	f.assertEqual(f.waitForResult(f.startRun(buildRunBody(`"resume":"`+sessionID+`"`))).Get("session_id"), sessionID) // resume is a session ID, even if a file has that name
}

func TestChangedSettingsRejectNewRuns(t *testing.T) {
	f := newFixture(t, llmtest.Say("hi").Always())
	const rules = `{"permissions":{"deny":["Bash"]},"hooks":{"SessionEnd":[{"matcher":"a|b","hooks":[{"type":"command","command":"true"}]}]}}`
	settings := filepath.Join(f.homeDir, ".config/errand/settings.json")
	f.writeFile(settings, rules)
	f.startServer().waitForResult(f.startRun(helloBody))
	f.writeFile(settings, `{}`)
	f.assertRejected(helloBody, 503, "settings_changed", "restart")
	f.writeFile(settings, `{"model":"opus",`+rules[1:])
	f.waitForResult(f.startRun(helloBody))
	f.writeFile(".errand/policy.json", `{"requireIntent":true}`) // a more restrictive policy applies without a restart
	f.assertRejected(helloBody, 403, "access_denied", "--intent")
}

func TestWeakenedPolicyRejectsNewRuns(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI"
	firstKey := key + strings.Repeat("A", 43)
	secondKey := key + strings.Repeat("B", 43)
	policy := fmt.Sprintf(`{"requireIntent":true,"deny":["Bash(rm *)"],"approvals":[{"rule":"Bash(make *)","signers":[%q,%q],"threshold":2}]}`, firstKey, secondKey)
	f := newFixture(t, llmtest.Say("hi").Always())
	f.writeFile(".git/HEAD", "ref: refs/heads/main\n")
	f.writeFile("sub/a.txt", "")
	f.writeFile(".errand/policy.json", policy)
	f.startServer().waitForResult(f.startRun(buildRunBody(`"cwd":"sub","intent":"T-1"`)))
	for _, change := range []struct{ from, to, expectedMessage string }{
		{"true", "false", "intent"}, {"rm *", "rm a", "Bash(rm *)"}, {`"threshold":2`, `"threshold":1`, "Bash(make *)"},
		{secondKey, key + strings.Repeat("C", 43), "Bash(make *)"}, {"}]}", "", "policy.json"},
	} {
		f.writeFile(".errand/policy.json", strings.Replace(policy, change.from, change.to, 1))
		f.assertRejected(helloBody, 503, "settings_changed", change.expectedMessage)
		f.assertRejected(buildRunBody(`"cwd":"sub"`), 403, "wider_rights", change.expectedMessage)
	}
}

func TestNewRejectsUnsafeOrInvalidConfig(t *testing.T) {
	for expectedMessage, modifyConfig := range map[string]func(*fixture){
		"16 ASCII":      func(f *fixture) { f.Token = "short" },
		"can read it":   func(f *fixture) { f.writeFile("token", testToken); f.TokenFile = filepath.Join(f.workDir, "token") },
		"could rewrite": func(f *fixture) { f.writeFile("ci.json", "{}"); f.Options.Settings = []string{"ci.json"} },
		"is a pipe": func(f *fixture) {
			r, w, err := os.Pipe()
			f.requireNoError(errors.Join(err, w.Close()))
			t.Cleanup(func() { _ = r.Close() })
			f.Options.Settings = []string{fmt.Sprint("/dev/fd/", r.Fd())}
		},
		"--deny":        func(f *fixture) { f.Options.Deny = []string{"Bash(ls"} },
		"unknown agent": func(f *fixture) { f.Offers.Agents = []string{"nobody"} },
	} {
		f := newFixture(t)
		modifyConfig(f)
		if _, err := New(t.Context(), f.Config); err == nil || !strings.Contains(err.Error(), expectedMessage) {
			t.Errorf("expected an error containing %q, got %v", expectedMessage, err)
		}
	}
}
