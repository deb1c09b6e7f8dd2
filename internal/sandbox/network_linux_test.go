package sandbox

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/sandbox/linux"
	"github.com/errand/errand/internal/test/testenv"
)

const curl = "curl -sSf -m 5 "

func TestRemoteHostsAreUnreachable(t *testing.T) {
	requireTestNetwork(t)
	testenv.RequireProgram(t, "curl")
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(curl + otherHost)
		f.expectFailure("curl -sSf -m 0.2 "+otherHost, "--allow-net")
		f.expectFailure("echo x >/dev/udp/"+otherHost+"/80", "")
		f.expectFailure("curl -sSf -m 0.2 --interface veth0 "+otherHost, "")
		f.expectFailure(curl+"unknown.test", "--allow-net")
		if f.Tier == Landlock { // 25 is SO_BINDTODEVICE, which enforces the restriction tested above
			f.expectSuccess(`perl -MSocket -e 'socket S, PF_INET, SOCK_STREAM, 0; setsockopt(S, SOL_SOCKET, 25, $_) and die for "veth0", "\0"; print getsockopt S, SOL_SOCKET, 25'`, "lo")
		}
	})
}

func TestAllowNet(t *testing.T) {
	requireTestNetwork(t)
	testenv.RequireProgram(t, "curl")
	allowedServer := httptest.NewServer(http.HandlerFunc(serveHello))
	deniedServer := httptest.NewServer(http.HandlerFunc(serveHello))
	defer allowedServer.Close()
	defer deniedServer.Close()
	runForEachTier(t, func(f *fixture) {
		f.AllowNet = []string{"Other.test", "*.test:80", allowedServer.URL}
		f.expectSuccess(curl+"other.test", "hello")
		f.expectSuccess(curl+"--proxytunnel other.test", "hello")
		f.expectSuccess(curl+allowedServer.URL, "hello")
		f.expectFailure(curl+thirdHost, "--allow-net "+thirdHost)
		f.expectFailure(curl+"--proxytunnel third.test:81", "--allow-net third.test:81")
		f.expectFailure(curl+"third.test", "") // a wildcard match must not resolve to a private address
		f.expectFailure("curl -sSf -m 0.2 --noproxy '*' other.test", "")
		f.expectFailure(curl+"--noproxy '' "+deniedServer.URL, "--allow-net 127.0.0.1:")
		if f.Tier == Namespaces {
			f.expectFailure(curl+deniedServer.URL, "--allow-net localhost:"+deniedServer.URL[strings.LastIndex(deniedServer.URL, ":")+1:])
		} else {
			f.expectFailure(curl+`-x "${http_proxy##*@}" other.test`, "")
		}
		f.closeSandbox()
		f.AllowNet = []string{"all"}
		f.expectSuccess(curl+thirdHost, "hello")
		f.expectFailure("cat ~/.ssh/id", "")
	})
}

func TestUpstreamProxyIsUsed(t *testing.T) {
	requireTestNetwork(t)
	upstream := newEgressProxy(must(parseAllowList([]string{"other.test"})), nil)
	defer upstream.close()
	f := newFixture(t, Namespaces)
	f.Env = append(f.Env, must(upstream.startListening(false))...)
	f.AllowNet = []string{"other.test", "third.test"}
	f.expectSuccess(curl+"other.test; "+curl+"--proxytunnel other.test", "hellohello")
	f.expectFailure(curl+"--proxytunnel third.test", "")
	denied := upstream.drainDeniedHosts()
	if len(denied) != 1 {
		t.Errorf("expected the upstream proxy to deny 1 host, got %q", denied)
	}
}

func TestHostUnixSocketsAreDenied(t *testing.T) {
	testenv.RequireProgram(t, "curl")
	runForEachTier(t, func(f *fixture) {
		// t.TempDir can exceed the length limit of a Unix socket path.
		dir := must(os.MkdirTemp("", "s"))
		defer os.RemoveAll(dir)
		f.Roots = append(f.Roots, dir)
		abstract := filepath.Base(dir)
		for _, name := range []string{dir + "/s", "@" + abstract} {
			listener := must(net.Listen("unix", name))
			defer listener.Close()
			go http.Serve(listener, http.HandlerFunc(serveHello)) //nolint:errcheck // Serve returns when the listener is closed
		}
		for _, f.AllowNet = range [][]string{nil, {"all"}} {
			for _, script := range []string{curl + "--unix-socket " + dir + "/s x", curl + "--abstract-unix-socket " + abstract + " x"} {
				f.runOnHost(script)
				f.expectFailure(script, "")
			}
			f.closeSandbox()
		}
	})
}

func TestSandboxUnixSocketsAreAllowed(t *testing.T) {
	const roundTripScript = `perl -MIO::Socket::UNIX -e '$l = IO::Socket::UNIX->new(Local => $ARGV[0], Listen => 1) or die $!;
		$c = IO::Socket::UNIX->new($ARGV[0]) or die $!; $c->print($l->hostpath, "\n"); print scalar $l->accept->getline' `
	runForEachTier(t, func(f *fixture) {
		// t.TempDir can exceed the length limit of a Unix socket path.
		dir := must(os.MkdirTemp("", "s"))
		readOnlyDir := must(os.MkdirTemp("", "s"))
		defer os.RemoveAll(dir)
		defer os.RemoveAll(readOnlyDir)
		f.Roots = append(f.Roots, dir)
		f.AllowRead = []string{readOnlyDir}
		for _, f.AllowNet = range [][]string{nil, {"all"}} {
			if scopes := f.maxLandlockABI == 0 && linux.LandlockABI() >= 6; f.Tier == Namespaces && f.AllowNet != nil && !scopes {
				f.expectFailure(roundTripScript+dir+"/a", "") // sharing the host's network would expose its abstract sockets
				continue
			}
			f.expectSuccess(roundTripScript+dir+"/a", dir+"/a")
			f.expectSuccess("cd "+dir+"; "+roundTripScript+"b; test -S b", "b")
			f.expectFailure(roundTripScript+dir+"/a", "") // the address is already in use
			f.expectFailure("cd "+dir+"; ln -s "+readOnlyDir+" link; "+roundTripScript+dir+"/link/c", "")
			f.runOnHost("test ! -e " + readOnlyDir + "/c; rm " + dir + "/*")
			f.closeSandbox()
		}
	})
}

func TestCloseTerminatesDaemons(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.expectSuccess(`mkfifo up; setsid env -i flock lock sh -c 'echo >up; exec sleep 60' & cat up`, "")
		f.runOnHost(`if flock -n lock true; then exit 1; fi`)
		f.closeSandbox()
		f.runOnHost(`flock -n lock true`)
	})
}

func TestOtherProcessesAreInaccessible(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		other := exec.Command("sleep", "60")
		other.Env = []string{"PROVIDER_KEY=" + testProviderKey}
		panicOnError(other.Start())
		defer other.Wait()         //nolint:errcheck // Wait reports the kill signal
		defer other.Process.Kill() //nolint:errcheck // test cleanup
		pid := other.Process.Pid
		if actual := f.runOnHost(fmt.Sprintf("cat /proc/%d/environ", pid)); !strings.Contains(actual, testProviderKey) {
			f.Fatalf("environment read on the host: expected %q, got %q", testProviderKey, actual)
		}
		for _, script := range []string{"cat /proc/%d/environ", "kill %d", "cat /proc/%d/root$REAL_HOME/.ssh/id", "prlimit -p %d --nofile=1", ": </proc/%d/mem"} {
			f.expectFailure(fmt.Sprintf(script, pid), "")
		}
		f.expectFailure(fmt.Sprintf("cat /proc/%d/environ", os.Getpid()), "")
		f.expectFailure("env | grep PROVIDER_KEY", "")
		f.expectSuccess(`for t in /proc/$PPID/task/*; do kill -9 ${t##*/} || true; if : <$t/mem; then exit 1; fi; done`, "")
		f.expectSuccess(`echo the supervisor is running`, "running")
	})
}
