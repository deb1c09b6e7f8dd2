package permission_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// fixture is a temporary directory tree: a workspace, a HOME, a temp directory and
// a directory outside all three.
type fixture struct {
	t                                     testing.TB
	workDir, homeDir, tempDir, outsideDir string
}

func newFixture(t testing.TB) fixture {
	baseDir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{t, baseDir + "/work", baseDir + "/home", baseDir + "/temp", baseDir + "/outside"}
	f.writeFiles("main.go", "README.md", "src/a.go", "src/b.go", "sub/c.txt", "docs/guide.md", "build/out.o", "node_modules/x/index.js",
		"secret.txt", "vault/key.pem", ".env", ".env.example", ".git/config", ".git/hooks/pre-commit.sample", ".git/refs/heads/docs",
		"../home/.ssh/id_rsa", "../home/notes.txt", "../home/.config/errand/auth.json", "../home/go/pkg/mod/x/x.go", "../outside/data.txt", "../temp/old/x")
	for linkPath, target := range map[string]string{
		"to-secret": "secret.txt", "to-vault": "vault", "to-outside": f.outsideDir, "to-key": f.homeDir + "/.ssh/id_rsa",
		"to-env": ".env", "dangling": f.outsideDir + "/new.txt", "loop": "loop", "docs/to-src": "../src",
	} {
		if err := os.Symlink(target, filepath.Join(f.workDir, linkPath)); err != nil {
			t.Skip("cannot create symlinks:", err)
		}
	}
	return f
}

func (f fixture) writeFiles(paths ...string) {
	for _, path := range paths {
		path = filepath.Join(f.workDir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			f.t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("b one\na two\n"), 0o644); err != nil {
			f.t.Fatal(err)
		}
	}
}

// newConfig returns the configuration of a non-interactive, sandboxed run in mode.
func (f fixture) newConfig(mode permission.Mode) permission.Config {
	return permission.Config{
		Mode: mode, Cwd: f.workDir, Home: f.homeDir, TempDir: f.tempDir, Sandboxed: true,
		Protected: []string{f.homeDir + "/.config/errand"}, Toolchains: func() []string { return []string{f.homeDir + "/go/pkg/mod"} },
	}
}

func (f fixture) parseRules(text string) []permission.Rule {
	rules, err := permission.ParseRules(f.expandPlaceholders(text), permission.Source{Name: "test.json"})
	if err != nil {
		f.t.Fatal(err)
	}
	return rules
}

func (f fixture) expandPlaceholders(text string) string {
	return strings.NewReplacer("@OUT", f.outsideDir, "@WORK", f.workDir, "@HOME", f.homeDir).Replace(text)
}

// parseCall parses text as "Tool: target", or otherwise as a shell script.
func (f fixture) parseCall(text string) (string, []tool.Access) {
	text = f.expandPlaceholders(text)
	name, target, _ := strings.Cut(text, ": ")
	path := target
	if !filepath.IsAbs(path) {
		path = f.workDir + "/" + path
	}
	switch name {
	case "Read", "Grep":
		return name, []tool.Access{{Kind: tool.Read, Target: path}}
	case "Edit", "Write", "ApplyPatch":
		return name, []tool.Access{{Kind: tool.Write, Target: path}}
	case "WebFetch":
		return name, []tool.Access{{Kind: tool.Fetch, Target: target}}
	case "Agent", "Skill":
		return name, []tool.Access{{Kind: tool.Invoke, Target: target}}
	}
	if strings.HasPrefix(text, "mcp__") || text == "WebSearch" {
		return text, []tool.Access{{Kind: tool.External}}
	}
	return "Bash", []tool.Access{{Kind: tool.Exec, Target: text}}
}

func (f fixture) assertVerdict(config permission.Config, expected permission.Verdict, calls ...string) {
	f.t.Helper()
	f.assertGateVerdict(permission.New(config), expected, calls...)
}

func (f fixture) assertGateVerdict(gate *permission.Gate, expected permission.Verdict, calls ...string) {
	f.t.Helper()
	for _, call := range calls {
		if d := gate.Evaluate(f.parseCall(call)); d.Verdict != expected {
			f.t.Errorf("%q: expected verdict %s, actual %s: %s", call, expected, d.Verdict, d.ForUser())
		}
	}
}

// assertEqual reports an error, labeled with description, if actual differs from expected.
func assertEqual[T comparable](t *testing.T, description string, expected, actual T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %v, actual %v", description, expected, actual)
	}
}

// assertContains reports an error, labeled with description, unless actual contains the non-empty expected.
func assertContains(t *testing.T, description, expected, actual string) {
	t.Helper()
	if expected == "" || !strings.Contains(actual, expected) {
		t.Errorf("%s: expected non-empty substring %q, actual %q", description, expected, actual)
	}
}

// splitCalls splits table into one call per line, replacing ⏎ with a newline and ´ with a backtick.
func splitCalls(table string) (calls []string) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		calls = append(calls, strings.NewReplacer("⏎", "\n", "´", "`").Replace(strings.TrimSpace(line)))
	}
	return calls
}
