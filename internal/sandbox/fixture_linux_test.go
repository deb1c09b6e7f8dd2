package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
)

// When run as root, the tests re-execute in a network namespace whose only peer is a test server
// with these addresses. They then run a second time as an unprivileged user.
const (
	otherHost       = "10.99.0.2" // also other.test
	thirdHost       = "10.99.0.3" // also third.test
	stageVar        = "SANDBOX_TEST_STAGE"
	testProviderKey = "test-secret-provider-key"
	selfExecutable  = "/proc/self/exe"
)

func TestMain(m *testing.M) {
	switch os.Getenv(stageVar) {
	case "":
		attr := &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
		if _, err := exec.LookPath("ip"); err == nil && process.CanStart(*attr) {
			cmd := newStageCommand("root", attr, os.Args[1:]...)
			cmd.Stdout = os.Stdout //nolint:forbidigo // forwards the test output
			cmd.Stderr = os.Stderr
			_ = cmd.Run()
			os.Exit(cmd.ProcessState.ExitCode())
		}
	case "root":
		defer setUpTestNetwork()()
	case "server":
		serveOtherHost()
		return
	case "user":
		// errand's main does the same, and it affects how a user namespace is set up.
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	}
	m.Run()
}

func newStageCommand(name string, attr *syscall.SysProcAttr, args ...string) *exec.Cmd {
	cmd := exec.Command(selfExecutable, args...)
	cmd.Env = append(os.Environ(), stageVar+"="+name, "PROVIDER_KEY="+testProviderKey)
	cmd.SysProcAttr = attr
	return cmd
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func runIPCommands(commands ...string) {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	cmd.Stderr = os.Stderr
	panicOnError(cmd.Run())
}

func setUpTestNetwork() (stop func()) {
	server := newStageCommand("server", &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET})
	stdin := must(server.StdinPipe())
	stdout := must(server.StdoutPipe())
	server.Stderr = os.Stderr
	panicOnError(server.Start())
	runIPCommands("link set lo up", fmt.Sprint("link add veth0 type veth peer name veth1 netns ", server.Process.Pid),
		"addr add 10.99.0.1/24 dev veth0", "link set veth0 up")
	fmt.Fprintln(stdin)
	must(bufio.NewReader(stdout).ReadString('\n'))

	hosts := must(os.CreateTemp("", "hosts"))
	defer os.Remove(hosts.Name())
	fmt.Fprintf(hosts, "127.0.0.1 localhost\n%s other.test\n%s third.test\n", otherHost, thirdHost)
	panicOnError(hosts.Chmod(0o644))
	panicOnError(unix.Mount(hosts.Name(), "/etc/hosts", "", unix.MS_BIND, ""))
	return func() {
		_ = stdin.Close()
		_ = server.Wait()
	}
}

func serveOtherHost() {
	stdin := bufio.NewReader(os.Stdin)
	must(stdin.ReadString('\n'))
	runIPCommands("addr add "+otherHost+"/24 dev veth1", "addr add "+thirdHost+"/24 dev veth1", "link set veth1 up")
	go http.Serve(must(net.Listen("tcp", ":80")), http.HandlerFunc(serveHello)) //nolint:errcheck // runs until the process exits
	fmt.Println()                                                               //nolint:forbidigo // signals readiness to the parent
	_, _ = io.Copy(io.Discard, stdin)
}

func serveHello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func requireTestNetwork(t *testing.T) {
	if os.Getenv(stageVar) == "" {
		testenv.SkipUnavailable(t, "creating the test network requires root and the ip command")
	}
}

// TestAsRootInAContainer reruns tests with Docker's default capabilities and a masked /proc.
func TestAsRootInAContainer(t *testing.T) {
	requireTestNetwork(t)
	if os.Getenv(stageVar) != "root" {
		t.Skip("requires root")
	}
	testenv.RequireProgram(t, "setpriv")
	t.Parallel()
	const script = `mount --bind /dev/null /proc/keys && exec setpriv --bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,` +
		`+kill,+setgid,+setuid,+setpcap,+net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap "$@"`
	cmd := exec.Command("sh", "-c", script, "sh", must(os.Executable()), "-test.run=TestContainerTier|TestCommonCommands|TestPathsOutside|TestOtherProcesses|TestRemoteHosts")
	cmd.Env = append(os.Environ(), stageVar+"=container")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("expected the test subprocess to pass, got %v:\n%s", err, out)
	}
}

func TestContainerTier(t *testing.T) {
	if os.Getenv(stageVar) != "container" {
		t.Skip("runs under TestAsRootInAContainer")
	}
	tier, err := DetectTier("")
	if err != nil {
		t.Errorf("expected no error, got %v", err)
	}
	if tier != Landlock {
		t.Errorf("tier: expected %q, got %q", Landlock, tier)
	}
	if _, err := DetectTier(Namespaces); err == nil || !strings.Contains(err.Error(), "/proc") {
		t.Errorf("expected an error that mentions /proc, got %v", err)
	}
}

func TestAsUnprivilegedUser(t *testing.T) {
	requireTestNetwork(t)
	if os.Getenv(stageVar) != "root" {
		t.Skip("requires root")
	}
	t.Parallel()
	cmd := newStageCommand("user", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 4321}}, "-test.timeout=5m")
	cmd.Dir = "/"
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("expected the test subprocess to pass, got %v:\n%s", err, out)
	}
}

// fixture is a temporary home directory that contains an SSH key and a git repository.
type fixture struct {
	testing.TB
	Config
	maxLandlockABI int
	sandbox        *Sandbox
	notices        []string
}

func newFixture(t testing.TB, tier Tier) *fixture {
	if err := tier.CheckAvailable(); err != nil {
		testenv.SkipUnavailable(t, err.Error())
	}
	testenv.RequireProgram(t, "git")
	base := t.TempDir()
	t.Cleanup(func() { _ = pathutil.RemoveAll(must(os.OpenRoot(filepath.Dir(base))), filepath.Base(base)) })
	home := filepath.Join(base, "home")
	f := &fixture{TB: t, Config: Config{
		Settings: Settings{Tier: tier}, Home: home, Dir: base, Roots: []string{home + "/project"},
		CacheDir: home + "/.cache/errand", Private: []string{home + "/.local/state/errand"},
		TempDir: func() (string, error) { return os.MkdirTemp(base, "temp") },
		Env:     []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "REAL_HOME=" + home},
	}}
	f.OnNotice = func(text string) { f.notices = append(f.notices, text) }
	f.runOnHost(`mkdir -p home/project/sub home/.ssh home/.local/state/errand; cd home
		echo test-secret-key >.ssh/id; echo test-secret-session >.local/state/errand/s; echo notes >notes
		printf '[user]\nname = Test User\nemail = t@example.test\n[http]\nextraHeader = test-secret-header\n[commit]\ngpgsign = false\n' >.gitconfig
		cd project; git init -q; echo one >sub/file; git add -A; git commit -qm first`)
	f.Dir = f.Roots[0]
	t.Cleanup(f.closeSandbox)
	return f
}

// runForEachTier runs test in each Linux tier, with both the kernel's Landlock ABI and ABI 2,
// which represents older kernels.
func runForEachTier(t *testing.T, test func(f *fixture)) {
	for _, tier := range []Tier{Namespaces, Landlock} {
		if tier == Namespaces && os.Getenv(stageVar) == "container" {
			continue
		}
		for _, abi := range []int{0, 2} {
			t.Run(fmt.Sprint(tier, "-abi", abi), func(t *testing.T) {
				f := newFixture(t, tier)
				f.maxLandlockABI = abi
				test(f)
			})
		}
	}
}

// runOnHost runs script outside the sandbox and returns its trimmed output.
func (f *fixture) runOnHost(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.Dir
	cmd.Env = f.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s\nexpected success on the host, got %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// expectHostOutput asserts that script prints expected when it runs outside the sandbox.
func (f *fixture) expectHostOutput(script, expected string) {
	f.Helper()
	if actual := f.runOnHost(script); actual != expected {
		f.Errorf("%s\nexpected output %q, got %q", script, expected, actual)
	}
}

func (f *fixture) closeSandbox() {
	if f.sandbox != nil {
		if err := f.sandbox.Close(); err != nil {
			f.Errorf("Close: expected no error, got %v", err)
		}
	}
	f.sandbox = nil
}

func (f *fixture) runInSandbox(script string) (output string, exitCode int, hints string) {
	f.Helper()
	if f.sandbox == nil {
		f.sandbox = must(New(f.Config))
		f.sandbox.maxLandlockABI = f.maxLandlockABI
	}
	ctx, cancel := context.WithTimeout(f.Context(), 4*time.Minute)
	defer cancel()
	var out bytes.Buffer
	exitCode, err := process.Run(ctx, f.sandbox, process.Spec{Argv: []string{"bash", "-ec", script}, Dir: f.Dir, Stdout: &out, Stderr: &out})
	if err != nil {
		f.Fatalf("%s\nexpected no error, got %v: %s", script, err, &out)
	}
	return strings.TrimSpace(out.String()), exitCode, strings.Join(f.sandbox.ExplainDenials(out.String(), exitCode != 0), "\n")
}

// expectSuccess asserts that script exits with code 0, produces no hint, and prints expected.
func (f *fixture) expectSuccess(script, expected string) {
	f.Helper()
	out, exitCode, hints := f.runInSandbox(script)
	if exitCode != 0 {
		f.Errorf("%s\nexpected exit code 0, got %d\noutput: %s", script, exitCode, out)
	}
	if hints != "" {
		f.Errorf("%s\nexpected no hints, got %q", script, hints)
	}
	if !strings.Contains(out, expected) {
		f.Errorf("%s\nexpected output containing %q, got %q", script, expected, out)
	}
}

// expectFailure asserts that script exits with a non-zero code, produces a hint that contains
// expectedHint, and prints no test secret.
func (f *fixture) expectFailure(script, expectedHint string) {
	f.Helper()
	out, exitCode, hints := f.runInSandbox(script)
	if exitCode == 0 {
		f.Errorf("%s\nexpected a non-zero exit code, got 0\noutput: %s", script, out)
	}
	if !strings.Contains(hints, expectedHint) {
		f.Errorf("%s\nexpected hints containing %q, got %q\noutput: %s", script, expectedHint, hints, out)
	}
	if strings.Contains(out, "test-secret") {
		f.Errorf("%s\nexpected output without a test secret, got %q", script, out)
	}
}
