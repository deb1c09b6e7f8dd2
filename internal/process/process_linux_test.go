package process

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// daemonScript starts a daemon that has its own session and an empty environment, and ignores
// SIGTERM. The daemon keeps stdout open, so EOF on stdout shows that it has exited.
const daemonScript = `(setsid env -i /bin/sh -c 'trap "" TERM; echo up; while :; do /bin/sleep 60; done' &)`

func TestMain(m *testing.M) {
	switch os.Getenv("PROCESS_TEST_ROLE") {
	case "daemon-parent":
		_, _ = NewHost(os.Environ()).Start(Spec{Argv: buildShellArgv(daemonScript), Stdout: os.Stderr})
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "hide-environment":
		err := HideEnvironment()
		script := fmt.Sprintf("cat /proc/%d/environ /proc/%[1]d/task/*/environ /proc/$PPID/environ; env", os.Getpid())
		_, _ = Run(context.Background(), NewHost([]string{"PATH=" + os.Getenv("PATH")}), Spec{Argv: buildShellArgv(script), Stdout: os.Stderr})
		fmt.Fprintln(os.Stderr, "Getenv length:", len(os.Getenv("KEY")), err)
	default:
		m.Run()
	}
}

func buildShellArgv(script string) []string { return []string{"sh", "-c", script} }

func newHost(t testing.TB, env ...string) *Host {
	host := NewHost(append(env, "PATH="+os.Getenv("PATH")))
	t.Cleanup(func() { _ = host.Close() })
	return host
}

func newPipe(t *testing.T) (*bufio.Reader, *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { closeFiles(r, w) })
	_ = r.SetReadDeadline(time.Now().Add(30 * time.Second))
	return bufio.NewReader(r), w
}

// startScript starts script on host, waits for its first line of output, and returns its stdout.
func startScript(t *testing.T, host *Host, script string) (Process, *bufio.Reader) {
	r, w := newPipe(t)
	process, err := host.Start(Spec{Argv: buildShellArgv(script), Stdout: w})
	closeFiles(w)
	if err != nil {
		t.Fatalf("Start: %v", err)
	}
	if _, err := r.ReadString('\n'); err != nil {
		t.Fatalf("reading the first line of output: %v", err)
	}
	return process, r
}

func expectEOF(t *testing.T, r io.Reader) {
	t.Helper()
	if _, err := io.ReadAll(r); err != nil {
		t.Fatalf("expected EOF after all processes exited, got %v", err)
	}
}

func expectExitCode(t *testing.T, expected, actual int, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("expected no error, got %v", err)
	}
	if actual != expected {
		t.Errorf("exit code: expected %d, got %d", expected, actual)
	}
}

func TestRun(t *testing.T) {
	dir := t.TempDir()
	for _, tc := range []struct {
		name, script, expectedOutput string
		expectedExitCode             int
	}{
		{"stdout and stderr order is preserved", "cat; echo b >&2; echo c", "a\nb\nc\n", 0},
		{"exit code", "exit 7", "", 7},
		{"signal", "kill -9 $$", "", 137},
		{"environment", `echo "$A $B ${HOME-unset}"; pwd`, "base spec unset\n" + dir + "\n", 0},
		{"bytes that are not UTF-8", "printf '\xff'", "\xff", 0},
		{"no terminal", "(: </dev/tty) 2>/dev/null || echo none", "none\n", 0},
		{"no leaked descriptor", "ls /proc/self/fd", "0\n1\n2\n3\n", 0},
		{"descendant keeps the pipe open", "sleep 5 & head -c 300000 /dev/zero", strings.Repeat("\x00", 300000), 0},
	} {
		for _, isUnsupervised := range []bool{false, true} {
			if isUnsupervised && (tc.name == "descendant keeps the pipe open" || tc.name == "no leaked descriptor") {
				continue // these cases require a supervisor
			}
			t.Run(fmt.Sprintf("%s/unsupervised=%t", tc.name, isUnsupervised), func(t *testing.T) {
				var out bytes.Buffer
				exitCode, err := Run(t.Context(), newHost(t, "A=base", "B=base"), Spec{
					Argv: buildShellArgv(tc.script), Dir: dir, Env: []string{"B=spec"}, Unsupervised: isUnsupervised,
					Stdin: strings.NewReader("a\n"), Stdout: &out, Stderr: &out,
				})
				expectExitCode(t, tc.expectedExitCode, exitCode, err)
				if actual := out.String(); actual != tc.expectedOutput {
					t.Errorf("output: expected %.80q, got %.80q", tc.expectedOutput, actual)
				}
			})
		}
	}
}

func TestStartErrors(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "invalid"), []byte("invalid"), 0o755); err != nil {
		t.Fatal(err)
	}
	host := newHost(t)
	for _, tc := range []struct {
		host     *Host
		spec     Spec
		expected error
	}{
		{NewHost([]string{"PATH=.:" + dir}), Spec{Argv: buildShellArgv("")}, exec.ErrNotFound},
		{NewHost([]string{"PATH=."}), Spec{Argv: []string{"invalid"}, Dir: dir}, exec.ErrNotFound},
		{host, Spec{Argv: buildShellArgv(""), Dir: dir + "/missing"}, os.ErrNotExist},
		{host, Spec{Argv: []string{"./invalid"}, Dir: dir}, syscall.ENOEXEC},
		{host, Spec{Argv: buildShellArgv(strings.Repeat(" ", 1<<20))}, syscall.E2BIG},
	} {
		if _, err := tc.host.Start(tc.spec); !errors.Is(err, tc.expected) {
			t.Errorf("expected %v, got %v", tc.expected, err)
		}
	}
	if _, err := host.Start(Spec{Argv: buildShellArgv("a\x00b")}); err == nil {
		t.Error("expected an error for an argument with a NUL byte, got nil")
	}
	_ = host.Close()
	if _, err := host.Start(Spec{Argv: buildShellArgv("")}); !errors.Is(err, ErrClosed) {
		t.Errorf("Start after Close: expected %v, got %v", ErrClosed, err)
	}
}

func TestStopTerminatesProcessGroup(t *testing.T) {
	t.Parallel()
	process, out := startScript(t, newHost(t), `trap "" TERM; sleep 60 & echo up; wait`)
	process.Stop()
	exitCode, err := process.Wait()
	expectExitCode(t, 137, exitCode, err)
	expectEOF(t, out)
}

func TestCloseTerminatesOnlyOwnDaemons(t *testing.T) {
	t.Parallel()
	host := newHost(t)
	process, out := startScript(t, host, daemonScript)
	_, _ = process.Wait()
	if host.IsIdle() {
		t.Error("IsIdle while a daemon is running: expected false, got true")
	}
	otherChild, err := Connect(newHost(t), Spec{Argv: []string{"cat"}})
	if err != nil {
		t.Fatal(err)
	}
	_ = host.Close()
	expectEOF(t, out)
	fmt.Fprintln(otherChild, "alive")
	if line, _ := bufio.NewReader(otherChild).ReadString('\n'); line != "alive\n" {
		t.Errorf("output of the other host's child: expected %q, got %q", "alive\n", line)
	}
	_ = otherChild.Close()
	exitCode, err := otherChild.Wait()
	expectExitCode(t, 0, exitCode, err)
}

func TestDaemonsTerminateWhenParentIsKilled(t *testing.T) {
	t.Parallel()
	out, w := newPipe(t)
	parent := exec.Command(selfExecutable)
	parent.Env = append(os.Environ(), "PROCESS_TEST_ROLE=daemon-parent")
	parent.Stderr = w
	_, _ = parent.StdinPipe()
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	closeFiles(w)
	if _, err := out.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	_ = parent.Process.Kill()
	_ = parent.Wait()
	expectEOF(t, out)
}

func TestKilledSupervisorIsRestarted(t *testing.T) {
	host := newHost(t)
	if _, err := Run(t.Context(), host, Spec{Argv: buildShellArgv("kill -9 $PPID")}); err == nil {
		t.Error("expected an error after the supervisor was killed, got nil")
	}
	<-host.tree.supervisor.exited
	exitCode, err := Run(t.Context(), host, Spec{Argv: buildShellArgv("exit 3")})
	expectExitCode(t, 3, exitCode, err)
	if !host.IsIdle() {
		t.Error("IsIdle after the command exited: expected true, got false")
	}
}

func TestConcurrentRuns(t *testing.T) {
	host := newHost(t)
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			var out bytes.Buffer
			exitCode, err := Run(t.Context(), host, Spec{Argv: buildShellArgv(fmt.Sprintf("echo %d; exit %[1]d", i)), Stdout: &out})
			expectExitCode(t, i, exitCode, err)
			if expected := fmt.Sprintln(i); out.String() != expected {
				t.Errorf("output: expected %q, got %q", expected, out.String())
			}
		})
	}
	group.Wait()
}

func TestHideEnvironment(t *testing.T) {
	cmd := exec.Command(selfExecutable)
	cmd.Env = append(os.Environ(), "PROCESS_TEST_ROLE=hide-environment", "KEY=secret1")
	out, _ := cmd.CombinedOutput()
	actual := strings.ReplaceAll(string(out), "\x00", "")
	if strings.Contains(actual, "secret1") {
		t.Errorf("expected output without the value of KEY, got %q", actual)
	}
	for _, expected := range []string{"PWD=", "Getenv length: 7 <nil>"} {
		if !strings.Contains(actual, expected) {
			t.Errorf("expected output containing %q, got %q", expected, actual)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	for _, isUnsupervised := range []bool{true, false} {
		b.Run(fmt.Sprint("unsupervised=", isUnsupervised), func(b *testing.B) {
			host := newHost(b)
			for b.Loop() {
				if _, err := Run(b.Context(), host, Spec{Argv: []string{"true"}, Stdout: io.Discard, Unsupervised: isUnsupervised}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
