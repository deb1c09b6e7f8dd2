package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/client"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

const (
	dummyAPIKey = "sk-dummy-7Qm2Xv9Lk4Rt8Zp3Wc6Hn5Bd"
	// testTimeout limits every wait. It is reached only if something hangs.
	testTimeout = 3 * time.Minute
)

// TestMain runs the test binary as errand-fleet, so that workers are processes that tests can
// kill.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_ERRAND_FLEET") != "" {
		os.Exit(Main(os.Args[1:], os.Environ(), os.Stdout, os.Stderr)) //nolint:forbidigo // this is the command's main
	}
	m.Run()
}

// fleetFixture is a repository, a scripted model and a real Temporal server.
type fleetFixture struct {
	*testing.T
	dir, repo string
	env       []string
	// workerEnv contains the variables that only workers receive.
	workerEnv []string
	temporal  client.Client
}

// newFleetFixture starts `errand-fleet dev`. Its worker serves the queue "dev", so the default
// queue is free for the test's own workers.
func newFleetFixture(t *testing.T, model func(*llmtest.Request) llmtest.Step) *fleetFixture {
	t.Parallel()
	testenv.RequireProgram(t, "temporal")
	testenv.RequireProgram(t, "git")
	server := (&llmtest.Server{Key: dummyAPIKey, Forget: true}).Start(llmtest.Func(model).Always())
	t.Cleanup(server.Close)
	w := &fleetFixture{T: t, dir: t.TempDir(), repo: t.TempDir()}
	w.env = []string{"RUN_AS_ERRAND_FLEET=1", "PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TMPDIR=" + w.dir, "GIT_CONFIG_NOSYSTEM=1"}
	w.workerEnv = []string{"ANTHROPIC_API_KEY=" + dummyAPIKey, "ANTHROPIC_BASE_URL=" + server.URL, "OLLAMA_HOST=" + server.URL, "ERRAND_MODEL=anthropic/claude-sonnet-5-5"}
	w.requireNoError(os.WriteFile(filepath.Join(w.repo, "README"), []byte("hello\n"), 0o644))
	w.requireNoError(os.Symlink("..", filepath.Join(w.repo, "up")))
	w.runGit("init", "-q", "-b", "main")
	w.runGit("add", ".")
	w.runGit("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "start")

	dev := w.startDaemon("dev", "--port", "0", "--queue", "dev")
	address := regexp.MustCompile(`is listening on (\S+)`).FindStringSubmatch(dev.stderr.String())[1]
	w.env = append(w.env, "TEMPORAL_ADDRESS="+address)
	var err error
	w.temporal, err = client.Dial(client.Options{HostPort: address, Logger: (&application{stderr: t.Output()}).newLogger()})
	w.requireNoError(err)
	t.Cleanup(w.temporal.Close)
	return w
}

func (w *fleetFixture) requireNoError(err error) {
	if err != nil {
		w.Helper()
		w.Fatal(err)
	}
}

func (w *fleetFixture) runGit(args ...string) string {
	w.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir = w.repo
	cmd.Env = w.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("git %s: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

type taskLine map[string]string

func (w *fleetFixture) writeTaskFile(tasks ...taskLine) string {
	file, err := os.CreateTemp(w.dir, "*.jsonl")
	w.requireNoError(err)
	defer file.Close()
	for _, task := range tasks {
		w.requireNoError(json.NewEncoder(file).Encode(task))
	}
	return file.Name()
}

type workerProcess struct {
	*exec.Cmd
	stderr lockedBuffer
	wait   func() error
}

// startDaemon runs a worker until the test ends, and returns when it is ready for tasks.
func (w *fleetFixture) startDaemon(args ...string) *workerProcess {
	w.Helper()
	d := &workerProcess{Cmd: w.newCommand(context.Background(), args)}
	d.Env = append(d.Env, w.workerEnv...)
	d.Stderr = &d.stderr
	d.wait = sync.OnceValue(d.Wait)
	w.requireNoError(d.Start())
	w.Cleanup(func() {
		if d.Process.Signal(syscall.SIGTERM) == nil && d.wait() != nil {
			w.Errorf("%s: expected a clean exit, got %v", args[0], d.wait())
		}
		if w.Failed() {
			w.Logf("%s stderr:\n%.4000s", args[0], d.stderr.String())
		}
	})
	w.waitUntil("a worker", func() bool { return strings.Contains(d.stderr.String(), "runs up to") })
	return d
}

func (w *fleetFixture) startWorker(flags ...string) *workerProcess {
	return w.startDaemon(append([]string{"worker", "--allow-repo", w.repo}, flags...)...)
}

func (w *fleetFixture) newCommand(ctx context.Context, args []string) *exec.Cmd {
	self, err := os.Executable()
	w.requireNoError(err)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir = w.repo
	cmd.Env = append([]string{}, w.env...)
	return cmd
}

// runFleet runs errand-fleet without API keys, asserts its exit code and returns its stdout.
func (w *fleetFixture) runFleet(code int, args ...string) string {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), testTimeout)
	defer cancel()
	cmd := w.newCommand(ctx, args)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output()
	if actual := cmd.ProcessState.ExitCode(); actual != code {
		w.Fatalf("%s: expected exit code %d, got %d\n%.3000s\n%s", args, code, actual, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// waitForResults returns the results of a batch by task ID, and fails the test on duplicates.
func (w *fleetFixture) waitForResults(code int, name string) map[string]gjson.Result {
	w.Helper()
	byID := map[string]gjson.Result{}
	for text := range strings.Lines(w.runFleet(code, "status", name, "--wait", "--patches", filepath.Join(w.dir, "patches"))) {
		id := gjson.Get(text, "id").Str
		if byID[id].Exists() {
			w.Errorf("%s: expected one result, got several", id)
		}
		byID[id] = gjson.Parse(text)
	}
	return byID
}

func (w *fleetFixture) waitUntil(description string, condition func() bool) {
	w.Helper()
	for deadline, ticks := time.Now().Add(testTimeout), time.Tick(20*time.Millisecond); !condition(); <-ticks {
		if time.Now().After(deadline) {
			w.Fatal("timed out waiting for " + description)
		}
	}
}

// runPromptCommand scripts a model that runs the command between <run> and </run> in its prompt.
func runPromptCommand(r *llmtest.Request) llmtest.Step {
	_, remainingArgs, _ := strings.Cut(r.TaskText(), "<run>")
	if command, _, ok := strings.Cut(remainingArgs, "</run>"); ok && r.Turn() == 0 {
		return llmtest.Call("Bash", map[string]string{"command": command})
	}
	return llmtest.Say(fmt.Sprintf("Done. %.2000s", r.NewText()))
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
