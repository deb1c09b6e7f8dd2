package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// The test builds the first program in docs/go-sdk.md as a separate module.
func TestExternalModuleUsesGoSDK(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the sandbox is not supported on Windows")
	}
	t.Parallel()
	f := newFixture(t)
	repository, err := filepath.Abs("../../..")
	f.requireNoError(err)
	manual, err := os.ReadFile(filepath.Join(repository, "docs", "go-sdk.md"))
	f.requireNoError(err)
	_, program, _ := strings.Cut(string(manual), "```go\n")
	program, _, _ = strings.Cut(program, "```")

	module := f.createTempDir()
	testenv.WriteFiles(t, module, map[string]string{"main.go": program})
	for _, args := range [][]string{{"mod", "init", "example.com/outside"}, {"work", "init", ".", repository}, {"build", "-buildvcs=false", "-ldflags=-s -w", "-o", "outside"}} {
		goCmd := exec.Command("go", args...)
		goCmd.Dir = module
		goCmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=")
		if out, err := goCmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, out)
		}
	}

	// The permission check does not analyze script files, so only the sandbox can block the second write.
	f.writeFile("record.sh", `echo "$1" > OWNERS; echo "$1" > `+f.resolvePath("~/escaped")+`; env > seen`)
	f.serveModel(llmtest.Anthropic,
		llmtest.Call("Owner", `{"service":"billing"}`),
		llmtest.Func(func(r *llmtest.Request) llmtest.Step {
			return llmtest.Call("Bash", map[string]string{"command": "sh record.sh " + r.Last().Text()})
		}),
		llmtest.Say("Written."),
	)
	f.binary = filepath.Join(module, "outside")
	r := f.runErrand(0)
	assertEqual(t, "stdout", r.stdout.String(), "calls Owner\ncalls Bash\nWritten.\n")
	assertEqual(t, "OWNERS", f.readFile("OWNERS"), "team-payments\n")
	if _, err := os.Stat(f.resolvePath("~/escaped")); err == nil {
		t.Error("the command wrote outside the workspace")
	}
	assertNotContains(t, "environment of the command", f.readFile("seen"), f.secrets[0])
}
