package lsp

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/tool"
)

// projectFixture is a workspace with real servers. It hides files named secret.*.
type projectFixture struct {
	*testing.T
	*Servers
	dir string
}

func newProjectFixture(t *testing.T, configs map[string]ServerConfig, files map[string]string) *projectFixture {
	t.Parallel()
	env := append(os.Environ(), "GOPROXY=off", "GOFLAGS=", "GO_TELEMETRY_CHILD=2") // The last disables gopls's telemetry process.
	host := process.NewHost(env)
	p := &projectFixture{T: t, dir: filepath.Join(t.TempDir(), "a b#é")}
	p.Servers = New(Options{Servers: configs, Launcher: host, Env: env, Root: p.dir, Dir: p.dir})
	t.Cleanup(func() { _ = errors.Join(p.Close(), host.Close()) })
	for name, text := range files {
		p.writeFile(name, text)
	}
	return p
}

func (p *projectFixture) Permit(context.Context, tool.Access) (bool, error) { return false, nil }
func (p *projectFixture) Hidden(path string) bool {
	return strings.HasPrefix(filepath.Base(path), "secret.")
}

func (p *projectFixture) writeFile(name, text string) string {
	path := filepath.Join(p.dir, name)
	if err := errors.Join(os.MkdirAll(p.dir, 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		p.Fatal(err)
	}
	return path
}

func (p *projectFixture) runQuery(ctx context.Context, in toolInput) string {
	lsp, _ := p.Tool()
	args, _ := json.Marshal(in)
	action, err := lsp.Prepare(args)
	var result tool.Result
	if err == nil {
		result, err = action.Run(ctx, &tool.Call{Gate: p})
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Text
}

// assertQuery compares a tool result with expected, in which … matches any text.
func (p *projectFixture) assertQuery(operation, file, symbol string, line int, expected string) {
	p.Helper()
	p.assertMatches(p.runQuery(p.Context(), toolInput{Operation: operation, FilePath: file, Query: symbol, Line: line}), expected)
}

func (p *projectFixture) assertMatches(actual, expected string) {
	p.Helper()
	remainder := "^" + actual + "$"
	for part := range strings.SplitSeq("^"+expected+"$", "…") {
		var ok bool
		_, remainder, ok = strings.Cut(remainder, part)
		if !ok {
			p.Errorf("expected:\n%s\ngot:\n%s", expected, actual)
			return
		}
	}
}

func (p *projectFixture) editFile(name, text string) string {
	return p.ReportDiagnostics(p.Context(), &tool.Call{Gate: p}, p.writeFile(name, text))
}

func TestGopls(t *testing.T) {
	testenv.RequireProgram(t, "gopls")
	const cart = "package shop\n\ntype Cart struct{ n int }\n\n// Total adds up.\nfunc (c Cart) Total() int { return c.n }\n\ntype Bag struct{}\n\nfunc (Bag) Total() int { return key }\n"
	p := newProjectFixture(t, nil, map[string]string{
		"go.mod":    "module shop\n\ngo 1.22\n",
		"cart.go":   cart,
		"sum.go":    "package shop\n\ntype Summer interface{ Sum() }\n\ntype Till int\n\nfunc (Till) Sum() {}\n",
		"use.go":    "\uFEFFpackage shop\r\n\r\nimport \"errors\"\r\n// Total, in a comment\r\nvar _, _ = \"😀😀😀😀😀😀\", Cart{}.Total()\r\nvar _ = errors.New\r\n",
		"secret.go": "package shop\n\nconst key = 4242\n\nvar _ = Cart{}.Total()\n",
	})
	p.assertMatches(p.editFile("cart.go", cart+"}"), "") // No server is running yet.
	p.writeFile("cart.go", cart)
	const totalLocation = "cart.go:6: func (c Cart) Total() int { return c.n }"
	p.assertQuery("goToDefinition", "use.go", "Total", 5, totalLocation)
	p.assertQuery("goToDefinition", "use.go", "Total()", 0, totalLocation)
	p.assertQuery("goToDefinition", "use.go", "Total", 3, "(for the Total on line 5)\n"+totalLocation)
	p.assertQuery("goToDefinition", "use.go", "errors.New", 0, "…errors.go:…")
	p.assertQuery("findReferences", "cart.go", "Cart.Total", 0, totalLocation+"\nuse.go:5: var _, _ = \"😀😀😀😀😀😀\", Cart{}.Total()")
	p.assertQuery("findReferences", "cart.go", "Bag.Total", 0, "cart.go:10: func (Bag) Total() int { return key }")
	p.assertQuery("hover", "use.go", "Total", 5, "func (c Cart) Total() int…Total adds up.…")
	p.assertQuery("documentSymbol", "cart.go", "", 0, "3: struct Cart…\n3:   field n int\n6: method (Cart).Total func() int…")
	p.assertQuery("workspaceSymbol", "use.go", "Bag", 0, "cart.go:8: struct Bag…")
	p.assertQuery("goToDefinition", "cart.go", "Nowhere", 0, `error: symbol "Nowhere" was not found in cart.go…`)

	for character, expected := range map[int]string{26: "(for the Cart on line 5)\ncart.go:3…", 29: "(for the Total on line 5)\n" + totalLocation, 99: "…" + totalLocation} {
		p.assertMatches(p.runQuery(p.Context(), toolInput{Operation: "goToDefinition", FilePath: "use.go", Line: 5, Character: character}), expected)
	}
	p.assertQuery("hover", "use.go", "", 2, "error: line 2 of use.go has no identifier…")
	p.assertQuery("hover", "use.go", "", 99, "error: line 99 of use.go has no identifier…")
	p.assertQuery("goToImplementation", "sum.go", "Summer", 0, "sum.go:5: type Till int")

	p.assertQuery("workspaceSymbol", "use.go", "key", 0, "None found.")
	p.assertQuery("goToDefinition", "cart.go", "key", 0, "None found.")
	p.assertQuery("hover", "cart.go", "key", 0, "Read access to the file that defines the symbol is denied.")

	p.assertQuery("diagnostics", "use.go", "", 0, "None found.")
	p.assertMatches(p.editFile("cart.go", cart+"var _ int = \"\"\n"), "Language server diagnostics:\ncart.go:11: error: cannot use…")
	p.assertMatches(p.editFile("cart.go", cart), "")

	p.writeFile("new.go", "package shop\n\nvar _ = Bag{}.Total()\n") // Simulate a shell command.
	p.assertQuery("findReferences", "cart.go", "Total", 10, "cart.go:10…\nnew.go:3: var _ = Bag{}.Total()")
	if err := os.Remove(filepath.Join(p.dir, "cart.go")); err != nil {
		t.Fatal(err)
	}
	p.assertQuery("diagnostics", "use.go", "", 0, "use.go:5: error: undefined: Cart")

	for _, c := range p.runningClients {
		c.process.Stop()
		<-c.rpc.DisconnectNotify()
	}
	p.assertQuery("diagnostics", "new.go", "", 0, "new.go:3: error: undefined: Bag")
}

func TestPyright(t *testing.T) {
	testenv.RequireProgram(t, "pyright-langserver")
	const cart = "class Cart:\n    def total(self, tax: int) -> int:\n        return tax\n"
	p := newProjectFixture(t, nil, map[string]string{"cart.py": cart, "use.py": "from cart import Cart\n\nCart().total(1)\n"})
	p.assertQuery("findReferences", "cart.py", "Cart.total", 0, "cart.py:2: def total(self, tax: int) -> int:\nuse.py:3: Cart().total(1)")
	p.writeFile("new.py", "import cart\ncart.Cart().total(2)\n")
	p.assertQuery("findReferences", "cart.py", "total", 2, "cart.py:2…\nnew.py:2…\nuse.py:3…")
	p.assertQuery("goToDefinition", "use.py", "total", 3, "cart.py:2…")
	p.assertQuery("hover", "use.py", "total", 0, "…total(tax: int) -> int")
	p.assertQuery("documentSymbol", "cart.py", "", 0, "1: class Cart\n2:   method total")
	p.assertQuery("diagnostics", "use.py", "", 0, "None found.")
	p.assertMatches(p.editFile("cart.py", cart+"x: int = ''\n"), "…cart.py:4: error: …")
	p.assertMatches(p.editFile("cart.py", strings.ReplaceAll(cart, "total", "sum")), "")
	p.assertQuery("diagnostics", "use.py", "", 0, `use.py:3: error: …"total"…`)
}

func TestClangd(t *testing.T) {
	testenv.RequireProgram(t, "clangd")
	p := newProjectFixture(t, nil, map[string]string{"a.h": "int total(void);\n", "m.c": "#include \"a.h\"\nint main(void) { return total(); }\n"})
	p.assertQuery("goToDefinition", "m.c", "total", 0, "a.h:1: int total(void);")
	p.assertQuery("findReferences", "m.c", "total", 0, "…m.c:2…results may be incomplete…")
	p.assertQuery("diagnostics", "m.c", "", 0, "None found.")
	p.writeFile("a.h", "int total(int tax);\n")
	p.assertQuery("diagnostics", "m.c", "", 0, "m.c:2: error: Too few arguments…")
}

func TestTypeScript(t *testing.T) {
	for _, command := range []string{"tsc", "typescript-language-server"} {
		t.Run(command, func(t *testing.T) {
			testenv.RequireProgram(t, command)
			p := newProjectFixture(t, map[string]ServerConfig{"tsc": {Disabled: command != "tsc"}},
				map[string]string{"tsconfig.json": "{}", "a.ts": "export const total = 1\n", "b.ts": "import { total } from './a'\n"})
			if server, err := p.findServerForFile("a.ts"); err != nil || server.Command != command {
				testenv.SkipUnavailable(t, "the tsc on PATH is older than TypeScript 7")
			}
			p.assertQuery("findReferences", "a.ts", "total", 0, "a.ts:1…\nb.ts:1…")
			p.assertQuery("goToDefinition", "b.ts", "total", 1, "a.ts:1…")
			p.assertQuery("hover", "b.ts", "total", 1, "…const total: 1…")
			p.assertQuery("documentSymbol", "a.ts", "", 0, "1: … total")
			p.assertQuery("workspaceSymbol", "a.ts", "total", 0, "…a.ts:1: … total…")
			p.assertQuery("diagnostics", "a.ts", "", 0, "None found.")
			p.writeFile("c.ts", "import { total } from './a'\n")
			p.assertQuery("findReferences", "a.ts", "total", 0, "a.ts:1…\nb.ts:1…\nc.ts:1…")
			p.writeFile("a.ts", "export const total: string = 1\n")
			p.assertQuery("diagnostics", "a.ts", "", 0, "a.ts:1: error: …")
		})
	}
}

func TestTscIsUsedOnlyFromTypeScript7(t *testing.T) {
	project := t.TempDir()
	globalDir := t.TempDir()
	for _, step := range [][2]string{
		{globalDir + "/tsserver", ""}, {globalDir + "/tsc", ""}, {globalDir + "/typescript-language-server", "typescript"}, {project + "/tsc", "tsc"},
	} {
		if err := os.WriteFile(step[0], nil, 0o700); err != nil {
			t.Fatal(err)
		}
		actual := ""
		if server, err := New(Options{Env: []string{"PATH=" + project + ":" + globalDir}}).findServerForFile("a.ts"); err == nil {
			actual = server.name
		}
		if actual != step[1] {
			t.Errorf("after installing %s: expected server %q, got %q", step[0], step[1], actual)
		}
	}
}

func TestRustupProxyRequiresInstalledComponent(t *testing.T) {
	home := t.TempDir()
	testenv.WriteFiles(t, home, map[string]string{"bin/rustup": "", "bin/rust-analyzer": "-> rustup", ".rustup/toolchains/stable/bin/rustc": ""})
	if err := os.Chmod(filepath.Join(home, "bin/rustup"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []bool{false, true} {
		if _, isOffered := New(Options{Env: []string{"HOME=" + home, "PATH=" + home + "/bin"}}).Tool(); isOffered != expected {
			t.Errorf("expected offered=%v, got %v", expected, isOffered)
		}
		testenv.WriteFiles(t, home, map[string]string{".rustup/toolchains/stable/bin/rust-analyzer": ""})
	}
}

func TestServerAndCallErrors(t *testing.T) {
	testenv.RequireProgram(t, "sh")
	p := newProjectFixture(t, map[string]ServerConfig{
		"broken":       {Command: "sh", Args: []string{"-c", "echo no license >&2; exit 7"}, Extensions: []string{"X"}},
		"unresponsive": {Command: "sleep", Args: []string{"600"}, Extensions: []string{"*.y"}},
	}, map[string]string{"a.x": "", "a.y": "", "a.z": ""})
	for range maxStartCount {
		p.assertQuery("documentSymbol", "a.x", "", 0, "error: broken exited with code 7…no license")
	}
	p.assertQuery("documentSymbol", "a.x", "", 0, "error: broken exited repeatedly…no license")
	p.assertQuery("documentSymbol", "a.z", "", 0, "error: no language server is installed for a.z…")
	p.assertQuery("documentSymbol", "b.x", "", 0, "error: …b.x…")
	p.assertQuery("hover", "a.x", "", 0, `error: pass "query"…`)
	p.assertQuery("rename", "a.x", "", 0, `error: "operation" must be…`)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	p.assertMatches(p.runQuery(ctx, toolInput{Operation: "documentSymbol", FilePath: "a.y"}), "error: context deadline exceeded")
}

func TestToolIsSmallAndRequiresServer(t *testing.T) {
	if _, ok := New(Options{Env: []string{"PATH=" + t.TempDir()}}).Tool(); ok {
		t.Error("expected no tool without a server, got one")
	}
	lsp, _ := New(Options{Servers: map[string]ServerConfig{"gopls": {Command: "/opt/gopls"}}}).Tool()
	if size := len(lsp.Name) + len(lsp.Description) + len(lsp.Schema); size > 500 || !json.Valid(lsp.Schema) {
		t.Errorf("expected a valid definition of at most 500 bytes, got %d bytes: %s", size, lsp.Schema)
	}
}

func TestFindOccurrences(t *testing.T) {
	lines := []string{"b.run(); rerun(); a.run()", "😀 run", "a.run"}
	expected := []textPosition{{1, 3}, {0, 20}, {2, 2}, {0, 2}}
	if actual := findOccurrences(lines, "a.run", 1); !slices.Equal(actual, expected) {
		t.Errorf("expected %v, got %v", expected, actual)
	}
}
