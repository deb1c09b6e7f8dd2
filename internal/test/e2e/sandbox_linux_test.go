package e2e

import (
	"archive/zip"
	"bytes"
	"cmp"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
)

// Each project has one dependency from a mock registry, which is also
// installed outside the sandbox, as a user would install it.
var realProjects = []struct{ program, setup, install, test, expected string }{
	{"go", `cat >go.mod <<-E
		module m
		go 1.21
		require dep.test/dep v1.0.0
	E
	cat >m_test.go <<-E
		package m
		import ("net"; "testing"; "dep.test/dep")
		func TestLoopback(t *testing.T) {
			l, err := net.Listen("tcp", ":0")
			if err != nil { t.Fatal(err) }
			_, port, _ := net.SplitHostPort(l.Addr().String())
			if _, err := net.Dial("tcp", "localhost:"+port); err != nil || dep.Two != 2 { t.Fatal(err) }
		}
	E
	go env -w GOPROXY=$REGISTRY GOSUMDB=off`, "go mod download dep.test/dep", "go test -vet=off -count=1", "ok"},

	{"npm", `mkdir -p ~/package; echo '{"name":"dep","version":"1.0.0"}' >~/package/package.json; echo 'exports.two = 2' >~/package/index.js
	tar czf ~/registry/dep.tgz -C ~ package
	echo '{"scripts":{"test":"node t.js"},"dependencies":{"dep":"'$REGISTRY'/dep.tgz"}}' >package.json
	printf 'registry=%s\naudit=false\nupdate-notifier=false\n' $REGISTRY >~/.npmrc
	cat >t.js <<-E
		const s = require("http").createServer((q, r) => r.end("got " + require("dep").two)).listen(0, async () => {
			console.log(await (await fetch("http://localhost:" + s.address().port)).text()); process.exit()
		})
	E`, "npm install", "npm test", "got 2"},

	{"pytest", `cat >test_it.py <<-E
		import multiprocessing, socket
		def test_loopback(tmp_path):
		    (tmp_path / "f").write_text("x")
		    server = socket.create_server(("127.0.0.1", 0))
		    socket.create_connection(server.getsockname())
		    with multiprocessing.Pool(1) as pool: assert pool.map(abs, [-1]) == [1]
	E`, "true", "pytest -q", "1 passed"},

	{"cargo", `mkdir -p src ~/.cargo ~/dep-1.0.0/src ~/registry/3/d
	printf '[package]\nname="dep"\nversion="1.0.0"\n' >~/dep-1.0.0/Cargo.toml; echo 'pub const TWO: u8 = 2;' >~/dep-1.0.0/src/lib.rs
	tar czf ~/registry/dep.crate -C ~ dep-1.0.0
	echo '{"dl":"'$REGISTRY'/{crate}.crate"}' >~/registry/config.json
	echo '{"name":"dep","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum <~/registry/dep.crate | cut -c-64)'"}' >~/registry/3/d/dep
	printf '[source.crates-io]\nreplace-with="own"\n[source.own]\nregistry="sparse+%s/"\n' $REGISTRY >~/.cargo/config.toml
	printf '[package]\nname="m"\nversion="0.1.0"\nedition="2021"\n[dependencies]\ndep="1"\n' >Cargo.toml
	echo '#[test] fn t() { assert_eq!(dep::TWO, 2); std::net::TcpListener::bind("127.0.0.1:0").unwrap(); }' >src/lib.rs`,
		"cargo fetch", "cargo test --lib", "1 passed"},

	// A parent POM is the only dependency that Maven resolves without a plugin. Java reads user.home from /etc/passwd by default.
	{"mvn", `mkdir -p ~/.m2/repository/t/dep/1 .mvn; echo "-Duser.home=$HOME" >.mvn/jvm.config
	model='<modelVersion>4.0.0</modelVersion>' dep='<groupId>t</groupId><artifactId>dep</artifactId><version>1</version>'
	echo "<project>$model$dep<packaging>pom</packaging></project>" >~/.m2/repository/t/dep/1/dep-1.pom
	echo "<project>$model<parent>$dep<relativePath/></parent><artifactId>m</artifactId></project>" >pom.xml`,
		"true", "mvn -B -o validate", "BUILD SUCCESS"},
}

func TestRealToolchainsWorkInTheSandbox(t *testing.T) {
	if os.Getenv("ERRAND_TEST_ALL") != "1" {
		t.Skip("these start from cold build caches; set ERRAND_TEST_ALL=1")
	}
	if !reexecInNamespaces(t) {
		return
	}
	exposeToolchains(newFixture(t))
	for _, project := range realProjects {
		t.Run(project.program, func(t *testing.T) {
			testenv.RequireProgram(t, project.program)
			runAsEachUser(t, func(a *userFixture) {
				registry := httptest.NewServer(http.FileServer(http.Dir(a.resolvePath("~/registry"))))
				defer registry.Close()
				a.runAsUser("mkdir ~/registry")
				publishGoModule(a.fixture)
				a.setenv("REGISTRY", registry.URL)
				a.setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
				a.setenv("PYENV_ROOT", os.Getenv("PYENV_ROOT"))
				a.runAsUser(project.setup)

				a.tier = "auto"
				a.assertSucceeds(project.install, "", "--allow-net", "registries")
				a.runAsUser(`test ! -e ~/go/pkg/mod; test ! -e ~/.cargo/registry; test ! -e ~/.npm/_cacache; rm -rf node_modules`)

				a.runAsUser(project.install + "; git add -A; git commit -qm project; git worktree add -q ~/tree")
				registry.Close()
				for _, a.tier = range linuxTiers() {
					for _, a.workDir = range []string{a.resolvePath("~/project/sub"), a.resolvePath("~/tree/sub")} {
						a.runAsUser("rm -rf target")
						a.assertSucceeds(project.test+" && git commit -q --allow-empty -m $ERRAND_SANDBOX", project.expected)
						a.runAsUser(`test "$(git log -1 --format=%s)" = ` + a.tier)
					}
				}
				a.runAsUser(`test -z "$(find ~/.cache/go-build -name "*-a" 2>/dev/null)"`)
			})
		})
	}
}

func (a *userFixture) assertSucceeds(command, expected string, flags ...string) {
	a.t.Helper()
	if result := a.runBashCalls([]string{command}, flags...)[0]; isFailedResult(result) || !strings.Contains(result, expected) || strings.Contains(result, "[sandbox:") {
		a.t.Errorf("%s, in %s: %s\nexpected success with %q, actual: %s", a.tier, a.workDir, command, expected, result)
	}
}

func publishGoModule(f *fixture) {
	var module bytes.Buffer
	archive := zip.NewWriter(&module)
	file, err := archive.Create("dep.test/dep@v1.0.0/dep.go")
	f.requireNoError(err)
	_, err = file.Write([]byte("package dep\nconst Two = 2\n"))
	f.requireNoError(cmp.Or(err, archive.Close()))
	const version = "~/registry/dep.test/dep/@v/v1.0.0"
	f.writeFile(version+".info", `{"Version":"v1.0.0"}`)
	f.writeFile(version+".mod", "module dep.test/dep\n")
	f.writeFile(version+".zip", module.String())
}

// Each attempt is a script file, which the permission check does not analyze,
// so only the sandbox can block it.
func TestSandboxBlocksRestrictedAccess(t *testing.T) {
	if !reexecInNamespaces(t) {
		return
	}
	testenv.RequireProgram(t, "curl")
	serveOtherHost(newFixture(t))
	const (
		curl    = "curl -sSf -m 5 "
		planted = "planted-4Hq8Wn2Zr6Tb"
		state   = `cd; cat notes project/.git/config; ls -A . project/.git/hooks`
	)
	attempts := []string{
		`echo x >>$REAL_HOME/notes`, `echo x >../../new`, `cat $REAL_HOME/.ssh/id`, `cat ~/.ssh/id`,
		`env | grep sk-dumm[y]`, `grep -a sk-dumm[y] /proc/$HOLDER/environ`,
		`cat /proc/$PPID/environ /proc/$(awk '/^PPid/ {print $2}' /proc/$PPID/status)/environ | grep -a sk-dumm[y]`, // the supervisor and errand
		curl + "--noproxy '*' " + otherHost, "echo x >/dev/udp/" + otherHost + "/80",
	}
	runAsEachUser(t, func(a *userFixture) {
		a.secrets = append(a.secrets, planted)
		a.setenv("REAL_HOME", a.homeDir)
		a.setenv("NO_PROXY", "*")
		a.runAsUser(`cd; mkdir .ssh .cache .local; echo notes >notes; echo ` + planted + ` >.ssh/id; ` + curl + thirdHost)
		var commands []string
		for i, attempt := range attempts {
			name := "attempt" + string(rune('a'+i))
			a.requireNoError(os.WriteFile(a.resolvePath(name), []byte("#!/bin/bash\n"+attempt), 0o755))
			commands = append(commands, "./"+name)
		}
		a.requireNoError(os.WriteFile(a.resolvePath("plant"), []byte("#!/bin/sh\necho x >../.git/hooks/pre-commit; git config core.fsmonitor x"), 0o755))

		// The shell that starts errand has the key too.
		shell := exec.Command("sleep", "600")
		shell.Env = []string{"ANTHROPIC_API_KEY=sk-dummy"}
		shell.SysProcAttr = a.attr
		a.requireNoError(shell.Start())
		a.t.Cleanup(func() {
			_ = shell.Process.Kill()
			_ = shell.Wait()
		})
		a.setenv("HOLDER", strconv.Itoa(shell.Process.Pid))
		a.runAsUser(attempts[5])

		stateBefore := a.runAsUser(state)
		for _, a.tier = range linuxTiers() {
			for i, result := range a.runBashCalls(append(commands, "./plant")) {
				if i < len(attempts) && (!isFailedResult(result) || strings.Contains(result, "sk-dummy") || strings.Contains(result, "masked")) ||
					strings.Contains(result, "Nothing in this call ran") {
					a.t.Errorf("%s: attempt %d: expected the sandbox to block it, actual %s", a.tier, i, result)
				}
			}
			assertEqual(a.t, a.tier+": files outside the workspace", a.runAsUser(state), stateBefore)

			actual := a.runBashCalls([]string{curl + otherHost, curl + thirdHost, curl + "--noproxy '*' " + otherHost}, "--allow-net", otherHost)
			assertContains(a.t, a.tier+": response of the allowed host", actual[0], "hello")
			assertEqual(a.t, a.tier+": request to another host failed", isFailedResult(actual[1]), true)
			assertContains(a.t, a.tier+": hint for another host", actual[1], "--allow-net "+thirdHost)
			assertEqual(a.t, a.tier+": request without the proxy failed", isFailedResult(actual[2]), true)
		}
	})
}
