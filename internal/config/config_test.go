package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/jsonc"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/permission"
)

const (
	userFile    = "home/.config/errand/settings.json"
	projectFile = "repo/.errand/settings.json"
	claudeFile  = "repo/.claude/settings.json"
)

func newGetenv(pairs ...string) func(string) string {
	return func(name string) string {
		if i := slices.Index(pairs, name); i >= 0 {
			return pairs[i+1]
		}
		return ""
	}
}

// createFiles creates a home directory and a repository with files, and returns
// options for a run in the repository.
func createFiles(t testing.TB, files map[string]string) config.Options {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, files)
	testenv.WriteFiles(t, dir, map[string]string{"repo/.git/HEAD": ""})
	return config.Options{Cwd: filepath.Join(dir, "repo"), Getenv: newGetenv("HOME", filepath.Join(dir, "home"))}
}

func withTrust(opts config.Options) config.Options {
	opts.Getenv = newGetenv("HOME", opts.Getenv("HOME"), config.TrustVariable, "1")
	return opts
}

func mustLoad(t *testing.T, opts config.Options) *config.Config {
	t.Helper()
	c, err := config.Load(opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func assertFormatted(t *testing.T, actual any, expected string) {
	t.Helper()
	if fmt.Sprint(actual) != expected {
		t.Errorf("expected %s, actual %v", expected, actual)
	}
}

func TestLayersMerge(t *testing.T) {
	opts := createFiles(t, map[string]string{
		userFile: `{"model":"user","advisor":"user","fallbackModel":["a","b"],"budget":{"cost":5,"time":2},"permissionMode":"plan",
			"permissions":{"deny":["WebFetch"]},"hooks":{"Stop":[{"hooks":[{"command":"user"}]}]},
			"providers":{"gw":{"baseUrl":"https://one.test","apiKeyEnv":"ONE"}}}`,
		claudeFile: `{"model":"unread","statusLine":{},"permissions":{"defaultMode":"acceptEdits","deny":["NotebookEdit","Read(/a)"]},
			"hooks":{"Notification":[],"Stop":[{"hooks":[{"type":"command","command":"claude","statusMessage":"x"}]}]}}`,
		"repo/.claude/settings.local.json": `{"permissions":{"additionalDirectories":["../docs","~/notes"]}}`,
		"repo/.mcp.json":                   `{"mcpServers":{"a":{"command":"one","args":["x"],"description":"unknown"},"b":{"command":"b"}}}`,
		"repo/.errand/mcp.json":            `{"mcpServers":{"a":{"command":"two"}}}`,
		projectFile:                        `{"model":"project","fallbackModel":"c","budget":{"perPrompt":{"time":"90s"}},"providers":{"gw":{"baseUrl":"https://two.test"}}}`,
		"repo/pkg/.errand/settings.json":   `{"permissions":{"deny":["Edit(/gen/**)"]}}`,
		"repo/pkg/ci.json":                 `{"model":"file","maxTurns":9}`,
	})
	root := opts.Cwd
	opts = withTrust(opts)
	opts.Cwd = filepath.Join(root, "pkg")
	opts.Settings = []string{"ci.json", ` {"model":"inline","maxTurns":null,"permissions":{"deny":["Bash(rm *), Bash(mv *)"]}}`}
	c := mustLoad(t, opts)

	assertFormatted(t, []any{c.Model, c.Advisor, c.FallbackModel, c.MaxTurns, c.MaxCheckRounds}, "[inline user [c] 9 5]")
	assertFormatted(t, []any{c.Budget.Cost, c.Budget.Time.Duration(), c.Budget.PerPrompt.Time.Duration()}, "[5 2m0s 1m30s]")
	assertFormatted(t, []any{c.PermissionMode, c.Origin("permissionMode")}, "[accept-edits "+filepath.Join(root, ".claude/settings.json")+"]")
	assertFormatted(t, c.Permissions.Deny, "[WebFetch Read(/a) Edit(/gen/**) Bash(rm *) Bash(mv *)]")
	assertFormatted(t, []any{c.Permissions.Deny[1].Source.Root == root, c.Permissions.Deny[2].Source.Root == opts.Cwd, c.Permissions.Deny[3].Source.Name}, "[true true --settings]")
	assertFormatted(t, c.Permissions.AdditionalDirectories, fmt.Sprint([]string{filepath.Join(root, "../docs"), filepath.Join(c.Dirs.Home, "notes")}))
	assertFormatted(t, []any{len(c.Hooks[hook.Stop]), c.Hooks[hook.Stop][1].ProjectDir == root}, "[2 true]")
	assertFormatted(t, []any{c.MCPServers["a"].Command, c.MCPServers["a"].Args, len(c.MCPServers)}, "[two [] 2]")
	assertFormatted(t, c.Providers["gw"].BaseURL+" "+c.Providers["gw"].APIKeyEnv, "https://two.test ")
	assertFormatted(t, []any{len(c.Files), c.Ignored, c.Warnings}, "[9 [] []]")
}

func TestEncodingAndFormattingDoNotAffectSettings(t *testing.T) {
	const baselineConfig = "{\n\"model\": \"m\",\n\"reasoning\": \"high\",\n\"checks\": [\"a // b\"]\n}"
	for name, text := range map[string]string{
		"bom": "\ufeff" + baselineConfig, "crlf": strings.ReplaceAll(baselineConfig, "\n", "\r\n"),
		"utf-16":   "\xff\xfe" + strings.Join(strings.Split(baselineConfig, ""), "\x00") + "\x00",
		"comments": "// one\n" + strings.Replace(baselineConfig, ":", "/* two */:", 1) + " // three",
		"commas":   strings.Replace(baselineConfig, `"]`, `",],`, 1),
		"case":     strings.NewReplacer("model", "Model", "high", "HIGH").Replace(baselineConfig),
	} {
		c := mustLoad(t, createFiles(t, map[string]string{userFile: text}))
		assertFormatted(t, []any{name, c.Model, c.Reasoning, c.Checks}, "["+name+" m high [a // b]]")
	}
	for _, emptyContent := range []string{"", "\r\n", "// nothing yet"} {
		assertFormatted(t, mustLoad(t, createFiles(t, map[string]string{userFile: emptyContent})).MaxTurns, "200")
	}
}

func TestErrorsIncludeFileLineAndKey(t *testing.T) {
	for text, expected := range map[string]string{
		`"modle": "x"`:                                   ":2: modle: unknown key; did you mean model?",
		`"permissions": {"denny": []}`:                   ":2: permissions.denny: unknown key; did you mean deny?",
		`"budget": {"dollars": 1}`:                       "budget.dollars: unknown key; the choices are tokens, toolCalls, cost, time, perPrompt",
		`"maxTurns": "5"`:                                ":2: maxTurns: must be an integer",
		`"budget": {"cost": -1}`:                         "budget.cost: must be >= 0, got -1",
		`"budget": {"time": "soon"}`:                     "budget.time: must be a number of minutes",
		`"idleTimeout": 1e99`:                            "idleTimeout: must be a number of seconds",
		`"reasoning": "hihg"`:                            "did you mean high?",
		`"permissionMode": "yolo"`:                       ":2: permissionMode: ",
		`"checks": [""]`:                                 "checks: must not contain an empty string",
		`"sandbox": {"allowNet": ["localhost"]}`:         ":2: sandbox.allowNet[0]: localhost: a port is required",
		`"sandbox": {"unsandboxed": ["Bash(gh"]}`:        ":2: sandbox.unsandboxed[0]: rule",
		`"sandbox": {"tier": "jail"}`:                    ":2: sandbox.tier: unknown sandbox tier",
		`"webSearch": {"backend": "bravo"}`:              ":2: webSearch.backend: unknown value \"bravo\"; did you mean brave?",
		`"version": 2`:                                   "upgrade errand",
		"\"model\": \"a\",\n\"model\": \"b\"":            ":3: model: duplicate key",
		"\"permissions\": {\"deny\": [\n\"Bsah\"]}":      ":3: permissions.deny[0]: rule \"Bsah\": unknown tool",
		`"permissions": {"deny": "Bash"}`:                "permissions.deny: must be a JSON array",
		`"hooks": {"PreTooluze": []}`:                    "hooks.PreTooluze: unknown key; did you mean PreToolUse?",
		`"hooks": {"Stop": [{"matcher": "("}]}`:          "hooks.Stop[0].matcher: the matcher",
		`"hooks": {"Stop": [{"hooks": [{}]}]}`:           `hooks.Stop[0].hooks[0]: missing required key "command"`,
		`"mcpServers": {"a": {}}`:                        ":2: mcpServers.a: ",
		"\"providers\": {\"a\": {\n\"baseUrl\": \"x\"}}": ":3: providers.a.baseUrl: must be an http",
		"\"model\": \"a\"\n\"advisor\": \"b\"":           ":3: not valid JSON at column 1",
		`"model": sk1secret`:                             ":2: not valid JSON at column 10: invalid value;",
		`"x": ` + strings.Repeat("[", 2<<20):             "exceeds the size limit of 1 MiB",
	} {
		for _, file := range []string{userFile, projectFile} {
			_, err := config.Load(createFiles(t, map[string]string{file: "{\n" + text + "\n}"}))
			settingsErr, ok := errors.AsType[*jsonc.Error](err)
			if !ok || !strings.HasSuffix(filepath.ToSlash(settingsErr.File), file) || !strings.Contains(err.Error(), expected) {
				t.Errorf("%s: expected %q, actual %v", file, expected, err)
			}
		}
	}
}

func TestInvalidOptionsReturnErrors(t *testing.T) {
	for expected, opts := range map[string]config.Options{
		"absent.json: ":                {Settings: []string{"absent.json"}},
		"--settings:1: x: unknown key": {Settings: []string{`{"x":1}`}},
		`under a key "mcpServers"`:     {MCPConfigs: []string{`{"db":{"command":"x"}}`}},
		"the file is empty":            {Settings: []string{filepath.Join(createFiles(t, map[string]string{"repo/cut.json": "\n"}).Cwd, "cut.json")}},
		`unknown source "usr"`:         {Sources: []string{"usr"}},
	} {
		opts.Cwd = t.TempDir()
		opts.Getenv = newGetenv()
		if _, err := config.Load(opts); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected %q, actual %v", expected, err)
		}
	}
}

func TestForeignFileIsLenientExceptForDenyRules(t *testing.T) {
	opts := createFiles(t, map[string]string{claudeFile: `{"permissions":{"allow":["Bash(echo","Read"],"denny":[]},
		"hooks":{"Stop":[{"hooks":[{"type":"prompt","prompt":"x"},{"command":"y"}]}]}}`})
	opts = withTrust(opts)
	c := mustLoad(t, opts)
	assertFormatted(t, []any{c.Permissions.Allow, len(c.Hooks[hook.Stop][0].Hooks), len(c.Warnings)}, "[[Read] 1 3]")
	if _, err := config.Load(createFiles(t, map[string]string{claudeFile: `{"permissions":{"deny":["Bash(rm"]}}`})); err == nil {
		t.Error("malformed deny rule: expected an error, actual nil")
	}
}

const allSettings = `{
	"model":"m","fallbackModel":"m","advisor":"m","baseUrl":"http://x.test","providers":{"x":{"baseUrl":"http://x.test"}},"prices":{"m":{"input":0}},
	"modelProfile":"small","reasoning":"max","temperature":2,"maxTokens":1,"contextWindow":1,"maxTurns":900,"budget":{"cost":0,"tokens":900},"maxRetries":9,
	"firstByteTimeout":1,"idleTimeout":1,"startupTimeout":1,"permissionMode":"unsupervised","checks":"x","maxCheckRounds":9,
	"permissions":{"allow":["Bash"],"strictness":"standard","additionalDirectories":["/"],"defaultMode":"bypassPermissions"},
	"sandbox":{"enabled":false,"allowNet":["all"]},"webSearch":{"backend":"searxng","url":"http://x.test"},
	"hooks":{"Stop":[{"hooks":[{"command":"x"}]}]},"mcpServers":{"x":{"command":"x"}},"lsp":{"x":{"command":"x","extensions":[".x"]}}
}`

func TestUntrustedProjectCannotGrantPermissions(t *testing.T) {
	const userSettings = `{"budget":{"cost":1,"tokens":10},"permissions":{"strictness":"strict"}}`
	opts := createFiles(t, map[string]string{userFile: userSettings, projectFile: allSettings, claudeFile: allSettings, "repo/.mcp.json": allSettings, "repo/.errand/mcp.json": "broken"})
	c := mustLoad(t, opts)
	expected := mustLoad(t, createFiles(t, map[string]string{userFile: userSettings}))
	if !reflect.DeepEqual(c.Settings, expected.Settings) {
		t.Errorf("expected %+v, actual %+v", expected.Settings, c.Settings)
	}
	notice := config.FormatIgnoredNotice(c.Ignored)
	for _, part := range []string{"hooks in .claude/settings.json", "mcpServers in .mcp.json", "baseUrl", "permissions.allow", "budget.cost", "errand trust"} {
		if !strings.Contains(notice, part) || strings.Contains(notice, "\n") {
			t.Errorf("expected one line containing %q, actual %q", part, notice)
		}
	}

	// The comparison above is valid only if allSettings sets every field.
	opts.Settings = []string{allSettings}
	settings := reflect.ValueOf(mustLoad(t, opts).Settings)
	for field, value := range settings.Fields() {
		if value.IsZero() && field.Name != "Schema" && field.Name != "Version" {
			t.Errorf("%s: expected a value in allSettings, actual zero", field.Name)
		}
	}
}

func TestAnUntrustedProjectCanRestrict(t *testing.T) {
	c := mustLoad(t, createFiles(t, map[string]string{
		userFile:    `{"budget":{"cost":5}}`,
		projectFile: `{"maxTurns":3,"budget":{"cost":1,"perPrompt":{"time":1}},"permissions":{"deny":["WebFetch"],"ask":["Bash"],"allow":[]}}`,
		claudeFile:  `{"permissions":{"deny":["Read(.env)"]}}`,
	}))
	assertFormatted(t, []any{c.MaxTurns, c.Budget.Cost, c.Budget.PerPrompt.Time.Duration(), c.Permissions.Deny, c.Permissions.Ask}, "[3 1 1m0s [Read(.env) WebFetch] [Bash]]")
	assertFormatted(t, config.FormatIgnoredNotice(c.Ignored), "")
}

func TestExcludingSources(t *testing.T) {
	base := createFiles(t, map[string]string{
		userFile:                           `{"model":"user","mcpServers":{"user":{"command":"x"}}}`,
		projectFile:                        `{"advisor":"project","permissions":{"deny":["Edit"],"allow":["Bash"]}}`,
		"repo/.claude/settings.local.json": `{"permissions":{"allow":["Read"]}}`,
		"repo/.mcp.json":                   `{"mcpServers":{"project":{"command":"x"}}}`,
	})
	base = withTrust(base)
	base.MCPConfigs = []string{`{"mcpServers":{"flag":{"command":"x"}}}`}
	for _, c := range []struct {
		change   func(*config.Options)
		expected string
	}{
		{func(*config.Options) {}, "[user project [Read Bash] [Edit] 3]"},
		{func(o *config.Options) { o.Bare = true }, "[  [] [Edit] 1]"},
		{func(o *config.Options) { o.Sources = []string{} }, "[  [] [Edit] 1]"},
		{func(o *config.Options) { o.Sources = []string{"project"} }, "[ project [Bash] [Edit] 2]"},
		{func(o *config.Options) { o.NoMCP = true }, "[user project [Read Bash] [Edit] 0]"},
		{func(o *config.Options) { o.StrictMCP = true }, "[user project [Read Bash] [Edit] 1]"},
	} {
		opts := base
		c.change(&opts)
		actual := mustLoad(t, opts)
		assertFormatted(t, []any{actual.Model, actual.Advisor, actual.Permissions.Allow, actual.Permissions.Deny, len(actual.MCPServers)}, c.expected)
	}
}

func TestTrustIsForOneWorkspace(t *testing.T) {
	opts := createFiles(t, map[string]string{projectFile: `{"permissionMode":"plan"}`, "repo/clone/.git/HEAD": "", "repo/sub/.git/stray": "", "link": "-> repo"})
	dirs := config.UserDirs(opts.Getenv)
	root := opts.Cwd
	isTrusted := func(cwd string) bool {
		return mustLoad(t, config.Options{Cwd: filepath.Join(root, cwd), Getenv: opts.Getenv}).Trusted
	}
	byEnv := mustLoad(t, config.Options{Cwd: root, Getenv: newGetenv("HOME", dirs.Home, config.TrustVariable, "1")})
	assertFormatted(t, []any{byEnv.PermissionMode == permission.Plan, isTrusted(".")}, "[true false]")
	if err := dirs.Trust(root); err != nil {
		t.Fatal(err)
	}
	assertFormatted(t, []any{isTrusted("."), isTrusted("sub"), isTrusted("../link"), isTrusted("clone"), isTrusted("..")}, "[true true true false false]")
	wasTrusted, err := dirs.RevokeTrust(root)
	assertFormatted(t, []any{wasTrusted, err, isTrusted(".")}, "[true <nil> false]")
}

func TestWithoutAHome(t *testing.T) {
	for _, getenv := range []func(string) string{newGetenv(), newGetenv("HOME", ".", "XDG_CONFIG_HOME", "relative")} {
		c := mustLoad(t, config.Options{Cwd: t.TempDir(), Getenv: getenv})
		keys, err := c.Dirs.Keys()
		assertFormatted(t, c.Dirs, fmt.Sprint(config.Dirs{}))
		assertFormatted(t, []any{keys, err}, "[map[] <nil>]")
		_, saveErr := c.Dirs.SaveKey("a", "key")
		for name, err := range map[string]error{"SaveKey": saveErr, "Trust": c.Dirs.Trust(c.Root), "SetUserSetting": c.Dirs.SetUserSetting("model", "m")} {
			if err == nil {
				t.Errorf("%s: expected an error, actual nil", name)
			}
		}
	}
}

func TestStoredKeys(t *testing.T) {
	dirs := config.Dirs{State: t.TempDir()}
	path, err := dirs.SaveKey("../a", " sk-one\r\n")
	if info, _ := os.Stat(path); err != nil || filepath.Dir(filepath.Dir(path)) != dirs.State || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Fatalf("expected a file with mode 0600 in %s, actual %s, %v", dirs.State, path, err)
	}
	if _, err := dirs.SaveKey("b", "export KEY=two"); err == nil {
		t.Error("shell command as a key: expected an error, actual nil")
	}
	keys, err := dirs.Keys()
	assertFormatted(t, []any{keys, err}, "[map[../a:sk-one] <nil>]")
	testenv.WriteFiles(t, dirs.State, map[string]string{"keys/b.json": "sk-two"})
	if keys, err := dirs.Keys(); len(keys) != 1 || err == nil || strings.Contains(err.Error(), "sk-two") {
		t.Errorf("with an invalid file: expected 1 key and an error without the file's content, actual %v, %v", keys, err)
	}
	firstRemoval, _ := dirs.RemoveKey("../a")
	secondRemoval, err := dirs.RemoveKey("../a")
	assertFormatted(t, []any{firstRemoval, secondRemoval, err}, "[true false <nil>]")
}

func TestSetUserSettingPreservesOtherText(t *testing.T) {
	for originalText, expectedText := range map[string]string{
		"": "\n{\n  \"model\": \"new\"\n}\n",
		"{\n  \"model\": \"old\", // mine\n  \"maxTurns\": 3,\n}\n": "{\n  \"model\": \"new\", // mine\n  \"maxTurns\": 3,\n}\n",
		"{\r\n  // few\r\n  \"maxTurns\": 3 // yes\r\n}\r\n":        "{\r\n  \"model\": \"new\",\r\n  // few\r\n  \"maxTurns\": 3 // yes\r\n}\r\n",
		"{broken": "{broken",
	} {
		dirs := config.Dirs{Config: t.TempDir()}
		testenv.WriteFiles(t, dirs.Config, map[string]string{"settings.json": "-> dotfile", "dotfile": originalText})
		err := dirs.SetUserSetting("model", "new")
		if actual, _ := os.ReadFile(filepath.Join(dirs.Config, "dotfile")); strings.TrimSpace(string(actual)) != strings.TrimSpace(expectedText) || (err != nil) != (originalText == expectedText) {
			t.Errorf("%q: expected %q, actual %q, %v", originalText, expectedText, actual, err)
		}
	}
}

func TestLiteralSecretsInSettings(t *testing.T) {
	c := mustLoad(t, createFiles(t, map[string]string{
		userFile: `{"mcpServers":{"a":{"url":"https://a.test","headers":{"Authorization":"Bearer tok-1a2b3c4d","X-Team":"team-1a2b3c4d","X-Key":"${KEY_1a2b3c4d}"}}}}`,
	}))
	assertFormatted(t, slices.Compact(c.Secrets()), "[tok-1a2b3c4d]")
}

func TestParseMinutes(t *testing.T) {
	for text, expected := range map[string]time.Duration{"2": 2 * time.Minute, "0.5": 30 * time.Second, "90s": 90 * time.Second, "1H": time.Hour, "-1": 0, "NaN": 0, "": 0} {
		if actual, err := config.ParseMinutes(text); actual != expected || (err == nil) != (expected > 0) {
			t.Errorf("%q: expected %v, actual %v, %v", text, expected, actual, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(allSettings)
	opts := createFiles(f, nil)
	f.Fuzz(func(t *testing.T, text string) {
		opts.Settings = []string{"{" + strings.TrimPrefix(text, "{")}
		if _, err := config.Load(opts); err != nil && !strings.HasPrefix(err.Error(), "--settings") {
			t.Errorf("expected an error that starts with --settings, actual %v", err)
		}
	})
}

func BenchmarkLoadWithNoFiles(b *testing.B) {
	opts := createFiles(b, nil)
	for b.Loop() {
		if _, err := config.Load(opts); err != nil {
			b.Fatal(err)
		}
	}
}
