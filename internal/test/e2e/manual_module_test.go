package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// GOPROXY is set to the module cache, so the test uses no network.
func TestManualModuleReplaceDirectiveBuilds(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "sh")
	clone, err := filepath.Abs(repositoryRoot)
	if err != nil {
		t.Fatal(err)
	}
	runScript := func(dir, script string) ([]byte, error) {
		sh := exec.Command("sh", "-ec", `export GOPROXY="file://$(go env GOMODCACHE)/cache/download"`+"\n"+script)
		sh.Dir = dir
		sh.Env = append(os.Environ(), "CLONE="+clone, "GOSUMDB=off", "GONOPROXY=none", "GOFLAGS=", "GOWORK=off", "CGO_ENABLED=0")
		return sh.CombinedOutput()
	}
	if out, err := runScript(clone, "go mod tidy -diff"); err != nil {
		testenv.SkipUnavailable(t, "the clone needs `go mod tidy`, which also populates the module cache:\n"+string(out))
	}

	blocks := readPage(t, filepath.Join(clone, "docs", "go-sdk.md")).blocks
	findFirstBlock := func(language string) string {
		return blocks[slices.IndexFunc(blocks, func(b codeBlock) bool { return b.language == language })].text
	}
	module := t.TempDir()
	testenv.WriteFiles(t, module, map[string]string{"main.go": findFirstBlock("go")})
	commands := strings.ReplaceAll(findFirstBlock("sh"), "/path/to/errand", `"$CLONE"`)
	if out, err := runScript(module, "go mod init example.com/outside\n"+commands+"go build -buildvcs=false -ldflags='-s -w'"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestManualInstallsFromAClone(t *testing.T) {
	f := newParallelFixture(t)
	bin := f.createTempDir()
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/errand")
	// The build flags match those of the test binary, so the compiled packages are cached.
	install.Dir = repositoryRoot
	install.Env = append(os.Environ(), "GOBIN="+bin, "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=false")
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	f.binary = filepath.Join(bin, filepath.Base(f.binary))
	f.serveModel(llmtest.Anthropic, bashCall("echo fixed >seen"), llmtest.Say("Fixed."))
	f.runErrand(0, "-p", "fix the failing test")
	if actual := f.readFile("seen"); actual != "fixed\n" {
		t.Errorf("content of seen: expected %q, actual %q", "fixed\n", actual)
	}
}
