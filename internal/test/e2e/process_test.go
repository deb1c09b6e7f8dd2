package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// testTimeout limits every wait. It expires only if a process hangs.
const testTimeout = 60 * time.Second

const killedExitCode = 128 + int(syscall.SIGKILL)

// errandProcess is one errand invocation. The caller may modify Cmd before calling start.
type errandProcess struct {
	*exec.Cmd
	fixture *fixture
	args    []string
	// stdout and stderr buffer the output. A caller that replaces Cmd.Stdout must
	// copy the output to stdout for the invariant check to inspect it.
	stdout, stderr syncBuffer

	rlimitTag int64
	exited    chan struct{}
	err       error
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *syncBuffer) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *syncBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// runErrand runs errand with args, and fails the test unless it exits with code.
func (f *fixture) runErrand(code int, args ...string) *errandProcess {
	f.t.Helper()
	return f.newProcess(args...).start().expectExit(code)
}

var rlimitTagCounter atomic.Int64

// newProcess returns an unstarted process whose working directory is the workspace.
func (f *fixture) newProcess(args ...string) *errandProcess {
	r := &errandProcess{Cmd: exec.Command(f.binary, args...), fixture: f, args: args, exited: make(chan struct{})}
	if runtime.GOOS == "linux" {
		// Linux does not enforce RLIMIT_RSS, but children inherit it across setsid, namespaces
		// and cleared environments, so a unique value identifies all descendants.
		r.rlimitTag = 1<<50 + int64(os.Getpid())<<24 + rlimitTagCounter.Add(1)
		marker := fmt.Sprintf(`ulimit -m %d && exec "$0" "$@"`, r.rlimitTag)
		r.Cmd = exec.Command("/bin/sh", append([]string{"-c", marker, f.binary}, args...)...)
	}
	r.Dir = f.workDir
	r.Env = slices.Clone(f.env)
	r.Stdout = &r.stdout
	r.Stderr = &r.stderr
	r.WaitDelay = 5 * time.Second
	return r
}

func (r *errandProcess) start() *errandProcess {
	r.fixture.t.Helper()
	r.fixture.requireNoError(r.Start())
	go func() {
		r.err = r.Wait()
		close(r.exited)
	}()
	r.fixture.t.Cleanup(r.kill)
	return r
}

// kill kills the process and its descendants if the test failed or the process is still running.
func (r *errandProcess) kill() {
	if r.fixture.t.Failed() || !r.hasExited() {
		_ = r.Process.Kill()
		r.killDescendants()
	}
}

func (r *errandProcess) killDescendants() {
	for pid := range r.listDescendants() {
		if process, err := os.FindProcess(pid); err == nil {
			_ = process.Kill()
		}
	}
}

func (r *errandProcess) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// waitFor polls condition, and fails the test if the process exits or testTimeout expires first.
func (r *errandProcess) waitFor(description string, condition func() bool) {
	r.fixture.t.Helper()
	waitUntil(testTimeout, func() bool { return r.hasExited() || condition() })
	if !condition() {
		r.failWithOutput(fmt.Errorf("errand exited or timed out while the test waited for %s", description))
	}
}

func (r *errandProcess) waitForFile(path string) {
	r.fixture.t.Helper()
	r.waitFor(path, func() bool { _, err := os.Stat(path); return err == nil })
}

func waitUntil(timeout time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (r *errandProcess) sendSignal(signal os.Signal) {
	r.fixture.t.Helper()
	r.fixture.requireNoError(r.Process.Signal(signal))
}

// expectExit waits for the process, checks the invariants, and fails the test unless the exit code equals code.
func (r *errandProcess) expectExit(code int) *errandProcess {
	r.fixture.t.Helper()
	if actual := r.waitForExit(); actual != code {
		r.failWithOutput(fmt.Errorf("exit code: expected %d, actual %d", code, actual))
	}
	return r
}

// waitForExit waits for the process, checks the invariants, and returns the exit code: 128+n after signal n.
func (r *errandProcess) waitForExit() int {
	r.fixture.t.Helper()
	select {
	case <-r.exited:
	case <-time.After(testTimeout):
		_ = r.Process.Signal(syscall.SIGQUIT) // dumps the goroutine stacks
		waitUntil(time.Second, r.hasExited)
		r.failWithOutput(fmt.Errorf("errand did not exit within %s", testTimeout))
	}
	if _, exit := errors.AsType[*exec.ExitError](r.err); r.err != nil && !exit {
		r.failWithOutput(r.err)
	}
	code := r.ProcessState.ExitCode()
	if status := r.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		code = 128 + int(status.Signal())
	}
	if err := r.checkInvariants(code); err != nil {
		r.failWithOutput(err)
	}
	return code
}

func (r *errandProcess) failWithOutput(err error) {
	r.fixture.t.Helper()
	r.fixture.fatalf("errand %.200q: %v\n[stdout]\n%s[stderr]\n%s", r.args, err, truncateMiddle(r.stdout.String()), truncateMiddle(r.stderr.String()))
}

func truncateMiddle(text string) string {
	const retainedBytes = 3000
	if len(text) > 2*retainedBytes {
		return text[:retainedBytes] + "\n…\n" + text[len(text)-retainedBytes:]
	}
	return text
}

// parseResult parses the last line of stdout, which is the result in the JSON formats.
func (r *errandProcess) parseResult() gjson.Result { return gjson.Parse(lastLine(r.stdout.String())) }

func lastLine(text string) string {
	text = strings.TrimSuffix(text, "\n")
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// listDescendants returns the command line, by PID, of each running process that inherited r.rlimitTag.
func (r *errandProcess) listDescendants() map[int]string {
	if r.rlimitTag == 0 {
		return nil
	}
	found := map[int]string{}
	rlimitMarker := strconv.FormatInt(r.rlimitTag*1024, 10)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		limits, _ := os.ReadFile("/proc/" + entry.Name() + "/limits")
		if !strings.Contains(string(limits), rlimitMarker) {
			continue
		}
		// The state identifies a zombie. An empty command line does not: it is also empty during exec.
		status, err := os.ReadFile("/proc/" + entry.Name() + "/status")
		if err == nil && !strings.Contains(string(status), "\nState:\tZ") {
			command, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
			found[pid] = strings.ReplaceAll(string(command), "\x00", " ")
		}
	}
	return found
}
