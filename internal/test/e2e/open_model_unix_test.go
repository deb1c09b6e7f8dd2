//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

const (
	cartFixModel = `GGUF
call Edit {"file_path":"cart.go","old_string":"price + quantity","new_string":"price * quantity"}
say Fixed.
	always`
	fallbackModelFile = "~/.cache/errand/open-model/SmolLM3-3B.gguf"
	liveModelFile     = "~/.cache/errand/open-model/granite-4.0-350m.gguf"
)

// buildLlamaServer returns a directory that contains the fake llama-server.
var buildLlamaServer = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(binDir, "llama")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir+"/", "./testdata/models/llama-server")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return dir, nil
})

// serveHub puts the fake llama-server on PATH, and starts a mock model hub that serves
// weights as the default model. If weights is empty, the hub responds with 403.
func (f *fixture) serveHub(weights string) *httptest.Server {
	dir, err := buildLlamaServer()
	f.requireNoError(err)
	f.setenv("PATH", dir+":"+lookupEnv(f.env, "PATH"))
	hub := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch {
		case weights == "":
			out.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/api/models/"+llamaserver.DefaultModel+"/tree/main":
			fmt.Fprintf(out, `[{"path":"m-Q4_K_M.gguf","lfs":{"oid":"%x","size":%d}}]`, sha256.Sum256([]byte(weights)), len(weights))
		case r.URL.Path == "/"+llamaserver.DefaultModel+"/resolve/main/m-Q4_K_M.gguf":
			_, _ = io.WriteString(out, weights)
		default:
			http.NotFound(out, r)
		}
	}))
	f.t.Cleanup(hub.Close)
	f.setenv("HF_ENDPOINT", hub.URL)
	return hub
}

// runMake runs make target in the repository, with the host's Go caches.
func (f *fixture) runMake(target string) (string, error) {
	testenv.RequireProgram(f.t, "make")
	testenv.RequireProgram(f.t, "git")
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	f.requireNoError(err)
	buildCache, moduleCache, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	// The sandbox would start from an empty build cache.
	f.writeFile("~/.config/errand/settings.json", `{"sandbox":{"enabled":false}}`)
	f.env = append(f.env, "ERRAND_BIN="+f.binary, "GOCACHE="+buildCache, "GOMODCACHE="+moduleCache)
	cmd := exec.CommandContext(f.t.Context(), "make", target)
	cmd.Dir = repositoryRoot
	cmd.Env = f.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestLocalIsDownloadedOnceAndServedForTheRun(t *testing.T) {
	f := newParallelFixture(t)
	hub := f.serveHub("GGUF\nsay From the weights.")
	firstRun := f.runErrand(0, "-p", "hello", "-m", "local")
	assertEqual(t, "stdout", firstRun.stdout.String(), "From the weights.\n")
	assertContains(t, "stderr", firstRun.stderr.String(), "downloaded m-Q4_K_M.gguf")
	hub.Close()
	f.runErrand(0, "-p", "hello", "-m", "local", "--max-cost", "0.01")
}

func TestMakeDemo(t *testing.T) {
	fixStep := llmtest.Call("Bash", `{"command":"sed -i.old 's/price + quantity/price * quantity/' cart.go"}`)
	const done, fixedLine = "==> DONE", "+\treturn price * quantity"
	for name, c := range map[string]struct {
		setUp    func(*fixture)
		expected []string
	}{
		"with a key": {func(f *fixture) {
			f.serveModel(llmtest.Anthropic, fixStep, llmtest.Say("Fixed."))
			f.setenv("ERRAND_MODEL", "")
		}, []string{done, fixedLine, "--model anthropic/"}},
		"with the default open model": {func(f *fixture) { f.serveHub(cartFixModel) }, []string{done, fixedLine, "--model local\n"}},
		"with a hub that responds with 403": {func(f *fixture) {
			f.serveHub("")
			f.writeFile(fallbackModelFile, cartFixModel)
		}, []string{done, fixedLine, "falls back to SmolLM3-3B"}},
		"with a model that deletes the test": {func(f *fixture) {
			f.serveModel(llmtest.Anthropic, bashCall("echo package cart >cart_test.go"), llmtest.Say("Fixed.").Always())
		}, []string{"NOT DONE"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newParallelFixture(t)
			c.setUp(f)
			out, err := f.runMake("demo")
			if (err == nil) != (c.expected[0] == done) || strings.Contains(out, "not a git repository") {
				t.Fatalf("%v\n%s", err, out)
			}
			assertContains(t, "output", out, c.expected...)
		})
	}
}

// This runs scripts/test-live.sh and one live test against a fake model.
func TestMakeTestLive(t *testing.T) {
	f := newParallelFixture(t)
	f.serveHub("")
	f.writeFile(liveModelFile, cartFixModel)
	f.writeFile("~/.cache/errand/open-model/ollama/.installed", "")
	f.setenv("GOFLAGS", "-run=TestLlamaCpp/own")
	if out, err := f.runMake("test-live"); err != nil || !strings.Contains(out, "--- PASS: TestLlamaCpp/own_format") {
		t.Errorf("%v\n%s", err, out)
	}
}
