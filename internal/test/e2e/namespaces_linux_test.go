package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

const (
	inNamespacesVar = "E2E_IN_NAMESPACES"
	// These addresses belong to the only peer in the test's network namespace.
	otherHost, thirdHost = "10.99.0.2", "10.99.0.3"
	unprivilegedUID      = 4321
)

// reexecInNamespaces re-executes the test in new network and mount namespaces, and
// reports whether the caller is the re-executed process.
func reexecInNamespaces(t *testing.T) bool {
	if os.Getenv(inNamespacesVar) != "" {
		return true
	}
	testenv.RequireProgram(t, "ip")
	attr := &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	probe := exec.Command("true")
	probe.SysProcAttr = attr
	if probe.Run() != nil {
		testenv.SkipUnavailable(t, "creating a network namespace requires root")
	}
	t.Parallel()
	f := newFixture(t)
	self, err := os.Executable()
	f.requireNoError(err)
	cmd := exec.Command("sh", "-c", `ip link set lo up && exec "$@"`, "sh", self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inNamespacesVar+"=1", "ERRAND_BIN="+f.binary)
	cmd.SysProcAttr = attr
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if err != nil {
		t.Fatal(err)
	}
	return false
}

// serveOtherHost serves "hello" over HTTP from another network namespace, connected by a veth pair.
func serveOtherHost(f *fixture) {
	const setUp = `ip link add far type veth peer name near netns /proc/self/fd/3 && ip link set far up &&
		ip addr add ` + otherHost + `/24 dev far && ip addr add ` + thirdHost + `/24 dev far`
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "hello") }))
	f.requireNoError(server.Listener.Close())
	currentNamespace, err := os.Open("/proc/thread-self/ns/net")
	f.requireNoError(err)
	defer currentNamespace.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			createVeth := exec.Command("sh", "-c", setUp)
			createVeth.ExtraFiles = []*os.File{currentNamespace}
			err = createVeth.Run()
		}
		if err == nil {
			server.Listener, err = net.Listen("tcp", ":80")
		}
		done <- err
	}()
	f.requireNoError(<-done)
	f.requireNoError(exec.Command("sh", "-c", "ip addr add 10.99.0.1/24 dev near && ip link set near up").Run())
	server.Start()
	f.t.Cleanup(server.Close)
}

// exposeToolchains mounts a world-readable tmpfs over root's home directory, and
// bind-mounts only the toolchain directories into it.
func exposeToolchains(f *fixture) {
	home := os.Getenv("HOME")
	trees := map[string]int{}
	for _, path := range append(filepath.SplitList(os.Getenv("PATH")), home+"/.rustup") {
		if remainder, ok := strings.CutPrefix(path, home+"/"); ok {
			topLevelDir, _, _ := strings.Cut(remainder, "/")
			if fd, err := unix.OpenTree(unix.AT_FDCWD, filepath.Join(home, topLevelDir), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err == nil {
				trees[topLevelDir] = fd
			}
		}
	}
	f.requireNoError(unix.Mount("tmpfs", home, "tmpfs", 0, "mode=755"))
	for topLevelDir, fd := range trees {
		f.requireNoError(os.Mkdir(filepath.Join(home, topLevelDir), 0o755))
		f.requireNoError(unix.MoveMount(fd, "", unix.AT_FDCWD, filepath.Join(home, topLevelDir), unix.MOVE_MOUNT_F_EMPTY_PATH))
	}
}

// userFixture runs as one user ID with one sandbox tier, and has a repository at ~/project.
type userFixture struct {
	*fixture
	attr *syscall.SysProcAttr
	tier string
}

func linuxTiers() []string { return []string{"namespaces", "landlock"} }

func runAsEachUser(t *testing.T, test func(a *userFixture)) {
	for _, id := range []uint32{0, unprivilegedUID} {
		t.Run(fmt.Sprint("uid", id), func(t *testing.T) {
			a := &userFixture{fixture: newFixture(t), attr: &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}}
			for _, dir := range []string{a.homeDir, lookupEnv(a.env, "TMPDIR")} {
				a.requireNoError(os.Chown(dir, int(id), int(id)))
			}
			a.workDir = a.homeDir
			a.runAsUser(`mkdir -p project/sub; cd project; git init -q; touch sub/file; git add -A; git commit -qm first`)
			a.workDir += "/project/sub"
			test(a)
		})
	}
}

// runAsUser runs script as the fixture's user, outside errand.
func (a *userFixture) runAsUser(script string) string {
	a.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = a.workDir
	cmd.Env = a.env
	cmd.SysProcAttr = a.attr
	out, err := cmd.CombinedOutput()
	if err != nil {
		a.fatalf("%s\n%v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// runBashCalls runs each command as a Bash tool call, and returns the tool results.
func (a *userFixture) runBashCalls(commands []string, flags ...string) (results []string) {
	a.t.Helper()
	var steps []llmtest.Step
	for _, command := range commands {
		steps = append(steps, llmtest.Call("Bash", struct {
			Command string `json:"command"`
		}{command}))
	}
	server := a.serveModel(llmtest.Anthropic, append(steps, llmtest.Say("done").Always())...)
	// Set the tier explicitly, because auto-detection would select the strongest one.
	r := a.newProcess(append(flags, "-p", "go", "--settings", `{"sandbox":{"tier":"`+a.tier+`"}}`)...)
	r.SysProcAttr = a.attr
	waitUntil(5*testTimeout, r.start().hasExited) // a build from a cold cache is slow
	r.expectExit(0)
	for _, request := range server.Requests()[1 : len(commands)+1] {
		results = append(results, request.NewText())
	}
	return results
}

func isFailedResult(result string) bool { return strings.HasPrefix(result, "[tool failed]") }
