//go:build live

package live

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/llm"
)

// plainTemplate does not render tools, so errand must describe them in the prompt.
const plainTemplate = `{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>`

const plainJinja = `{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}<|end_of_text|>
{% endfor %}{% if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}`

func getModelPath(t *testing.T) string {
	path := os.Getenv("ERRAND_LIVE_MODEL")
	if path == "" {
		t.Fatal("ERRAND_LIVE_MODEL is not set: run make test-live")
	}
	return path
}

// newMinimalEnv returns an environment without API keys. On a loaded machine, one inference thread is faster than several.
func newMinimalEnv(t *testing.T, extraEnv ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LLAMA_ARG_THREADS=1"}, extraEnv...)
}

// assertTaskResult runs task on a copy of the sample project, and asserts that file then contains expected.
func assertTaskResult(t *testing.T, options errand.Options, task, file, expected string) {
	// The imported Ollama tags have no size, so their prompt includes this path, and the model miscopies a long one.
	dir := "/tmp/errand-live"
	if os.Mkdir(dir, 0o700) != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	options.Dir = dir
	options.Temperature = new(0.0)
	options.MaxTurns = 8
	options.MaxTokens = 400
	if err := os.CopyFS(options.Dir, os.DirFS("../../../scripts/sample")); err != nil {
		t.Fatal(err)
	}
	options.Observe = func(event errand.Event) {
		switch e := event.(type) {
		case errand.ToolCall:
			t.Logf("%s %s", e.Name, e.Input)
		case errand.Retry:
			t.Errorf("unexpected retry: %s", e.Error)
		}
	}
	result := errand.Run(t.Context(), task, options)
	actual, _ := os.ReadFile(filepath.Join(options.Dir, file))
	if err := result.Err(); err != nil {
		t.Errorf("expected success, actual error: %v", err)
	}
	if !strings.Contains(string(actual), expected) {
		t.Errorf("%s: expected to contain %q, actual:\n%s", file, expected, actual)
	}
}

// testEditFile specifies the exact replacement, because the model is too small to locate the bug.
func testEditFile(t *testing.T, model string, env []string) {
	assertTaskResult(t, errand.Options{Model: model, Env: env, Tools: []string{"Edit"}},
		`Edit the file cart.go: replace "price + quantity" with "price * quantity".`, "cart.go", "return price * quantity")
}

func testWriteFile(t *testing.T, model string, env []string) {
	assertTaskResult(t, errand.Options{Model: model, Env: env, Tools: []string{"Write"}},
		"Create the file hello.txt with the content hello.", "hello.txt", "hello")
}

func TestLlamaCpp(t *testing.T) {
	model := "local/" + getModelPath(t)
	t.Run("own format", func(t *testing.T) { testEditFile(t, model, newMinimalEnv(t)) })
	t.Run("grammar", func(t *testing.T) { testWriteFile(t, model, newMinimalEnv(t, "LLAMA_ARG_CHAT_TEMPLATE="+plainJinja)) })
}

func TestOllama(t *testing.T) {
	address := findFreeAddress(t)
	env := newMinimalEnv(t, "OLLAMA_HOST="+address, "OLLAMA_NO_CLOUD=1", "OLLAMA_MAX_LOADED_MODELS=1")
	startServer(t, env, "http://"+address+"/api/version", "ollama", "serve")
	template, err := os.ReadFile("granite.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	importModel(t, env, "tools:live", string(template))
	importModel(t, env, "plain:live", plainTemplate)

	t.Run("own format", func(t *testing.T) { testEditFile(t, "tools:live", env) })
	t.Run("grammar", func(t *testing.T) { testWriteFile(t, "plain:live", env) })
	t.Run("overflow is not silent", func(t *testing.T) {
		resolver := catalog.Resolver{
			Settings: catalog.Settings{ContextWindow: 512}, Main: "tools:live",
			Getenv: func(name string) string { return process.Getenv(env, name) },
		}
		model, err := resolver.Resolve(t.Context(), resolver.Main)
		if err != nil {
			t.Fatal(err)
		}
		longMessage := llm.UserText(strings.Repeat("word ", 2000))
		_, err = model.Provider.Stream(t.Context(), &llm.Request{Messages: []*llm.Message{longMessage}, MaxTokens: 1}, nil)
		if failure, ok := errors.AsType[*llm.Error](err); !ok || failure.Kind != llm.Overflow {
			t.Errorf("expected an overflow error, actual %v", err)
		}
	})
}

// The test runs the two commands under "Method" in docs/small-models.md on one task. The model need not solve it.
func TestSolveAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/small-models.md")
	lines := regexp.MustCompile(`(?m)^(llama-server .*) &\n(go run \./bench/solve .*)$`).FindStringSubmatch(string(page))
	if err != nil || lines == nil {
		t.Fatalf("docs/small-models.md lacks the llama-server and bench/solve commands (error: %v)", err)
	}
	address := findFreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	server := strings.Fields(lines[1])
	server[slices.Index(server, "-m")+1] = getModelPath(t)
	startServer(t, newMinimalEnv(t), "http://"+address+"/health", append(server, "--port", port)...)

	args := strings.Fields(lines[2])[1:]
	args[slices.Index(args, "-url")+1] = "http://" + address
	transcripts := t.TempDir()
	solveCmd := exec.CommandContext(t.Context(), "go", append(args, "-agents", "errand", "-tasks", "^04", "-out", transcripts)...)
	solveCmd.Dir = "../../.."
	out, err := solveCmd.CombinedOutput()
	if scorePattern := regexp.MustCompile(`(?m)^\| errand \| [01] of 1 \| \S+ \| [01] \| [1-9]\d+ \| [1-9]`); err != nil || !scorePattern.Match(out) {
		t.Fatalf("%v\n%s", err, out)
	}
	transcript, err := os.ReadFile(filepath.Join(transcripts, "errand", "04-told-python-constant.txt"))
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s", transcript)
}

func findFreeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// startServer runs argv until the test ends, and returns when url responds with 200.
func startServer(t *testing.T, env []string, url string, argv ...string) {
	host := process.NewHost(env)
	t.Cleanup(func() { host.Close() })
	if _, err := host.Start(process.Spec{Argv: argv}); err != nil {
		t.Fatal(err)
	}
	deadline := time.Now().Add(5 * time.Minute)
	for range time.Tick(100 * time.Millisecond) {
		resp, err := http.Get(url)
		if err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s is not ready (error: %v)", argv[0], err)
		}
	}
}

func importModel(t *testing.T, env []string, tag, template string) {
	modelfile := filepath.Join(t.TempDir(), "Modelfile")
	text := fmt.Sprintf("FROM %q\nPARAMETER num_thread 1\nTEMPLATE \"\"\"%s\"\"\"\n", getModelPath(t), template)
	if err := os.WriteFile(modelfile, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	createCmd := exec.CommandContext(t.Context(), "ollama", "create", tag, "--file", modelfile)
	createCmd.Env = env
	if output, err := createCmd.CombinedOutput(); err != nil {
		t.Fatalf("ollama create: %v\n%s", err, output)
	}
}
