package errand_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/tool"
)

// newIsolatedOptions returns options with a model that follows steps, an empty workspace and an empty HOME.
func newIsolatedOptions(t *testing.T, steps ...llmtest.Step) (errand.Options, *llmtest.Provider) {
	provider := llmtest.NewProvider(steps...)
	t.Cleanup(func() {
		if err := provider.Err(); err != nil {
			t.Error(err)
		}
	})
	return errand.Options{
		Dir: t.TempDir(), Models: []llm.Model{provider.Model()},
		Env: []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "OLLAMA_HOST=127.0.0.1:1"},
	}, provider
}

func startAgent(t *testing.T, options errand.Options) *errand.Agent {
	t.Helper()
	a, err := errand.New(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = a.Close() })
	return a
}

// newCustomTool returns a tool that has no parameters and declares no access.
func newCustomTool(name string, isConcurrent bool, runTool func(context.Context) (tool.Result, error)) tool.Tool {
	return tool.New(tool.Def[struct{}]{
		Name: name, Concurrent: isConcurrent,
		Run: func(ctx context.Context, _ *tool.Call, _ struct{}) (tool.Result, error) { return runTool(ctx) },
	})
}

// writeFile creates path and its parent directories.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, subject string, expected, actual T) {
	t.Helper()
	if !reflect.DeepEqual(expected, actual) {
		t.Errorf("%s: expected %+v, actual %+v", subject, expected, actual)
	}
}

func assertContains(t *testing.T, subject, expected, actual string) {
	t.Helper()
	if !strings.Contains(actual, expected) {
		t.Errorf("%s: expected the substring %q, actual %q", subject, expected, actual)
	}
}

func assertNotContains(t *testing.T, subject, unexpected, actual string) {
	t.Helper()
	if strings.Contains(actual, unexpected) {
		t.Errorf("%s: expected no substring %q, actual %q", subject, unexpected, actual)
	}
}

func assertSuccess(t *testing.T, result errand.Result) {
	t.Helper()
	if result.IsError {
		t.Errorf("expected success, actual error %v", result.Err())
	}
}
