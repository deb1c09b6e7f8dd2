package llamaserver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/llm"
)

// fakeServer is a launcher for one process, which listens on --host and --port. The live tests use the
// real llama-server.
type fakeServer struct {
	shouldCrash bool
	spec        process.Spec
	done        chan struct{}
	stopServer  func()
}

func (f *fakeServer) getFlag(name string) string {
	return f.spec.Argv[slices.Index(f.spec.Argv, name)+1]
}

func (f *fakeServer) Start(spec process.Spec) (process.Process, error) {
	f.spec = spec
	f.done = make(chan struct{})
	server := &http.Server{Addr: f.getFlag("--host") + ":" + f.getFlag("--port"), Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	f.stopServer = sync.OnceFunc(func() {
		server.Close()
		close(f.done)
	})
	fmt.Fprintln(spec.Stderr, "unknown model architecture")
	if f.shouldCrash {
		f.stopServer()
	} else {
		go func() { _ = server.ListenAndServe() }()
	}
	return f, nil
}

func (f *fakeServer) Stop() { f.stopServer() }

func (f *fakeServer) Wait() (int, error) {
	<-f.done
	return 1, nil
}

func buildGGUFHeader(contextWindow uint32) []byte {
	le := binary.LittleEndian
	appendString := func(data []byte, s string) []byte { return append(le.AppendUint64(data, uint64(len(s))), s...) }
	data := le.AppendUint64(le.AppendUint64(le.AppendUint32([]byte("GGUF"), 3), 0), 2)
	data = le.AppendUint32(le.AppendUint32(appendString(data, "general.tags"), ggufArray), ggufString)
	data = appendString(appendString(le.AppendUint64(data, 2), "a"), "bc")
	return le.AppendUint32(le.AppendUint32(appendString(data, "llama.context_length"), ggufUint32), contextWindow)
}

func newRunner(t *testing.T, launcher process.Launcher, weights []byte) Runner {
	dir := t.TempDir()
	for _, name := range []string{serverProgram, serverProgram + ".exe", "m.gguf"} {
		if err := os.WriteFile(filepath.Join(dir, name), weights, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"PATH": dir}
	return Runner{Launcher: launcher, Dir: dir, Getenv: func(name string) string { return env[name] }}
}

func TestStartSetsHostKeyAndContextSize(t *testing.T) {
	for _, c := range []struct {
		contextLength   uint32
		requestedWindow int
		expected        string
	}{{8192, 0, "8192"}, {262144, 0, "32768"}, {262144, 65536, "65536"}} {
		fakeLauncher := &fakeServer{}
		server, err := newRunner(t, fakeLauncher, buildGGUFHeader(c.contextLength)).Start(t.Context(), "m.gguf", c.requestedWindow)
		if err != nil {
			t.Fatal(err)
		}
		server.Stop()
		if actual := fakeLauncher.getFlag("--ctx-size"); actual != c.expected {
			t.Errorf("--ctx-size: expected %s, got %s", c.expected, actual)
		}
		if actual := fakeLauncher.getFlag("--host"); actual != "127.0.0.1" {
			t.Errorf("--host: expected 127.0.0.1, got %s", actual)
		}
		if len(server.Key) < 20 {
			t.Errorf("expected a key of at least 20 characters, got %q", server.Key)
		}
		if expected := "LLAMA_API_KEY=" + server.Key; !slices.Contains(fakeLauncher.spec.Env, expected) {
			t.Errorf("expected %q in the environment, got %q", expected, fakeLauncher.spec.Env)
		}
		if slices.Contains(fakeLauncher.spec.Argv, server.Key) {
			t.Errorf("expected no key in the arguments, got %q", fakeLauncher.spec.Argv)
		}
	}
}

func TestServerExitIsReported(t *testing.T) {
	const expected = "exited with code 1; its last output was:\nunknown model architecture"
	_, err := newRunner(t, &fakeServer{shouldCrash: true}, buildGGUFHeader(1)).Start(t.Context(), "m.gguf", 0)
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("exit during start-up: expected an error that contains %q, got %v", expected, err)
	}

	fakeLauncher := &fakeServer{}
	server, err := newRunner(t, fakeLauncher, buildGGUFHeader(1)).Start(t.Context(), "m.gguf", 0)
	if err != nil {
		t.Fatal(err)
	}
	fakeLauncher.Stop()
	failure, _ := errors.AsType[*llm.Error](server.ExplainError(&llm.Error{Kind: llm.Unreachable}))
	if failure.Retryable() {
		t.Errorf("exit after start-up: expected a non-retryable error, got %v", failure)
	}
	if !strings.Contains(failure.Message, expected) {
		t.Errorf("exit after start-up: expected a message that contains %q, got %q", expected, failure.Message)
	}
}

func TestMissingServerFailsBeforeDownload(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("expected no request, got %s", r.URL)
	}))
	defer hub.Close()
	env := map[string]string{"PATH": t.TempDir(), "HF_ENDPOINT": hub.URL}
	r := Runner{Getenv: func(name string) string { return env[name] }, CacheDir: t.TempDir()}
	if _, err := r.Start(t.Context(), "owner/model", 0); !errors.Is(err, ErrNoServer) {
		t.Errorf("expected ErrNoServer, got %v", err)
	}
}

func TestInvalidGGUFFile(t *testing.T) {
	if _, err := newRunner(t, nil, []byte("<html>")).Start(t.Context(), "m.gguf", 0); !errors.Is(err, ErrNoModel) {
		t.Errorf("expected ErrNoModel, got %v", err)
	}
	header := buildGGUFHeader(8192)
	for size := 4; size < len(header); size++ {
		r := newRunner(t, nil, header[:size])
		if contextWindow, err := readContextLength(filepath.Join(r.Dir, "m.gguf")); contextWindow != 0 || err != nil {
			t.Errorf("header truncated to %d bytes: expected (0, nil), got (%d, %v)", size, contextWindow, err)
		}
	}
}
