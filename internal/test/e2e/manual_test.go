package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// allowedPrograms lists the programs that an example may run in this test. Other commands need an entry in externallyTestedCommands.
const allowedPrograms = "errand git jq cat echo printf grep head tail curl openssl pass ssh-keygen"

// externallyTestedCommands lists the commands that other tests or scripts run. For a command that
// matches pattern, file must contain expectedText.
var externallyTestedCommands = []struct{ pattern, file, expectedText string }{
	{`^make test$`, ".ci/run", "make test"},
	{`^make demo$`, "internal/test/e2e/open_model_unix_test.go", `runMake("demo")`},
	{`^go run \./bench/solve `, "bench/solve/solve_test.go", `"go", "run", ".", "-url"`},
	{`^go run \./bench -publish `, "bench/main_test.go", `"go", "run", "./bench", "-publish"`},
	{`^llama-server `, "internal/test/live/live_test.go", "func TestSolveAsDocumented"},
	{`^errand -p \S+ -m local$`, "internal/test/e2e/open_model_unix_test.go", `"-p", "hello", "-m", "local")`},
	{`^packaging/build\.sh$`, ".ci/check.d/70-packaging.sh", "packaging/build.sh\npackaging/try-installs.sh"},
	{`^packaging/build\.sh --all$`, ".ci/check.d/70-packaging.sh", "packaging/build.sh --all\npackaging/check-platforms.sh"},
	{`^go install \./cmd/errand$`, "internal/test/e2e/manual_module_test.go", `"go", "install", "./cmd/errand")`},
	{`(?s)^GIT_CONFIG.* go install \S*/cmd/errand@main$`, "packaging/try-installs.sh", `go install -trimpath "$module/cmd/errand@main"`},
	{`^docker build -t errand \.$`, ".github/workflows/ci.yml", "docker build -t errand ."},
	{`^docker run `, ".github/workflows/ci.yml", `docker run --rm -e ANTHROPIC_API_KEY -v "$PWD:/work" --user "$(id -u):$(id -g)"`},
	{`^go mod (edit -replace|tidy)`, "internal/test/e2e/manual_module_test.go", "func TestManualModuleReplaceDirectiveBuilds"},
	{`^errand-fleet dev `, "fleet/fixture_test.go", `startDaemon("dev"`},
	{`^name=\$\(errand-fleet submit \S+ --repo `, "fleet/fleet_test.go", `"submit", w.writeTaskFile(tasks...), "--repo"`},
	{`^errand-fleet status \S+ --wait --patches `, "fleet/fixture_test.go", `"--wait", "--patches"`},
	{`^git apply patches/`, "fleet/fleet_test.go", `w.runGit("apply", result.Get("patch").Str)`},
	{`^errand memory accept `, "internal/test/e2e/governance_unix_test.go", `runInteractive(0, []string{"memory", "accept"`},
	{`^exec \$SHELL$|^explain `, "internal/test/e2e/shell_test.go", "func TestShellSendsUnknownCommandsAsText"},
}

// placeholderReplacements replaces the placeholder IDs and addresses in examples with the fixture's values.
var placeholderReplacements = []struct{ pattern, replacement string }{
	{`-r [0-9a-f]{8}\b`, `-r "$$(get_latest_session_id)"`},
	{`approve [0-9a-f]{16}\b`, `approve "$$(get_pending_action_id)"`},
	{`(memory \w+) [0-9a-f]{8}\b`, `$1 "$$(get_proposal_id)"`},
	{`^errand .*--intent .*--fail-on-denied`, `expect_exit_code 5 $0`},
	{`^ssh-keygen -Y verify`, `create_signed_approval; $0`},
	{`^errand login \w+$`, `pass | $0`},
	{`https://gateway\.example`, `"$$GATEWAY"`},
	{`^errand serve(.*)&$`, `serve_on_free_port$1`},
	{`^curl .*/questions/`, `start_run_with_permission_prompt; $0`},
	{`localhost:7433`, `"$$server"`},
}

// Each shell block runs in a separate project, and every command must exit 0.
func TestManualExamplesRun(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the examples require a POSIX shell")
	}
	for _, page := range readManual(t) {
		for _, block := range page.blocks {
			switch block.language {
			case "sh", "bash", "shell", "console":
				t.Run(block.location, func(t *testing.T) { runExample(t, page, block) })
			case "", "text":
				if line := regexp.MustCompile(`(?m)^(\$|errand|make|go) .*`).FindString(block.text); line != "" {
					t.Errorf("%s: set the block's language to sh or console, so that this command is tested: %s", block.location, line)
				}
			}
		}
	}
}

func runExample(t *testing.T, page manualPage, block codeBlock) {
	commands := block.text
	var expectedLines []string
	if block.language == "console" {
		commands, expectedLines = splitConsoleBlock(block.text)
	}
	script := buildExampleScript(t, commands)
	if script == "" {
		return
	}
	name := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(page.path), ".md"), "-", "_")
	for _, program := range []string{"bash", "git", "jq"} {
		testenv.RequireProgram(t, program)
	}
	for _, program := range map[string][]string{"mcp": {"mcp-server-filesystem"}, "governance": {"ssh-keygen"}, "server": {"curl", "openssl"}}[name] {
		testenv.RequireProgram(t, program)
	}
	f := newParallelFixture(t)
	f.serveAllAPIs()
	if i := slices.IndexFunc(page.blocks, codeBlock.isJSON); i >= 0 {
		f.setenv("FIRST_JSON", page.blocks[i].text)
	}
	setupScript, err := filepath.Abs("testdata/manual/setup.sh")
	f.requireNoError(err)

	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-c", `. "$1"; if declare -F "$2" >/dev/null; then "$2"; fi; set -x`+"\n"+script, "bash", setupScript, "setup_"+name)
	var stdout, stderr syncBuffer
	bash.Dir = f.workDir
	bash.Env = f.env
	bash.Stdout = &stdout
	bash.Stderr = &stderr
	bash.WaitDelay = 5 * time.Second
	bash.Cancel = func() error { return bash.Process.Signal(syscall.SIGTERM) } // so that the EXIT trap stops the server
	if err := cmp.Or(bash.Run(), f.checkRejections()); err != nil {
		t.Fatalf("%v\n[script]\n%s[stdout]\n%s[stderr]\n%s", err, script, truncateMiddle(stdout.String()), truncateMiddle(stderr.String()))
	}
	for _, line := range expectedLines {
		if !strings.Contains(stdout.String()+stderr.String(), line) {
			t.Errorf("expected the output to contain:\n%sactual output:\n%s", line, stdout.String()+stderr.String())
		}
	}
}

// splitConsoleBlock separates the commands, which start with "$ ", from their expected output.
func splitConsoleBlock(text string) (commands string, expectedLines []string) {
	for line := range strings.Lines(text) {
		if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
			commands += command
		} else {
			expectedLines = append(expectedLines, line)
		}
	}
	return commands, expectedLines
}

// buildExampleScript returns the commands that this test runs. It fails for a command that no test covers.
func buildExampleScript(t *testing.T, commands string) (script string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(commands), "")
	if err != nil {
		t.Fatal(err)
	}
	for _, statement := range file.Stmts {
		var printedScript strings.Builder
		if err := syntax.NewPrinter().Print(&printedScript, statement); err != nil {
			t.Fatal(err)
		}
		line := printedScript.String()
		if isTestedExternally(t, line) {
			continue
		}
		for node := range syntax.Preorder(statement) {
			if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && !slices.Contains(strings.Fields(allowedPrograms), call.Args[0].Lit()) {
				t.Fatalf("no test runs this command; add it to externallyTestedCommands, or its program to allowedPrograms:\n%s", line)
			}
		}
		for _, placeholder := range placeholderReplacements {
			line = regexp.MustCompile(placeholder.pattern).ReplaceAllString(line, placeholder.replacement)
		}
		if address := regexp.MustCompile(`\w+://\S+|(localhost|127\.0\.0\.1):\d+|errand serve`).FindString(line); address != "" {
			t.Fatalf("%s requires an entry in placeholderReplacements, because tests connect only to servers that they start", address)
		}
		// Bash's -e ignores a failure on the left of &&.
		script += fmt.Sprintf("%s\n[ $? = 0 ]\n", line)
	}
	return script
}

func isTestedExternally(t *testing.T, line string) bool {
	for _, entry := range externallyTestedCommands {
		if !regexp.MustCompile(entry.pattern).MatchString(line) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(repositoryRoot, entry.file))
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(text), entry.expectedText) {
			t.Errorf("expected %s to contain %q, which tests the command %s", entry.file, entry.expectedText, line)
		}
		t.Logf("%s: tested by %s", line, entry.file)
		return true
	}
	return false
}

// serveAllAPIs starts a mock server for each wire API. Each makes one tool call per prompt, then answers.
func (f *fixture) serveAllAPIs() {
	model := llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		switch prompt := r.NewText(); {
		case len(r.Results()) > 0 || !r.Offers("Bash"):
			return llmtest.Say(`{"risk":"low"}`) // valid for the manual's JSON schemas
		case strings.Contains(prompt, "propose a note"):
			return llmtest.Call("ProposeNote", map[string]string{"text": "Run make generate first."})
		case strings.Contains(prompt, "roll out"):
			return bashCall("terraform apply queue.plan")
		case strings.Contains(prompt, "an earlier run"):
			return bashCall("echo done >earlier")
		}
		return bashCall("echo done >>completed")
	}).Always()
	for _, api := range llmtest.APIs() {
		f.serveModelWith(api, &llmtest.Server{Models: []string{"qwen3:8b"}}, model)
	}
	gateway := f.servers[0]
	f.setenv("GATEWAY", gateway.URL)
	f.setenv("ERRAND_API_KEY", gateway.Key)
}
