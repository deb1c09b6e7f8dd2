package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

// fixture is the isolated environment of one test: a workspace, a home directory,
// environment variables and mock model servers.
type fixture struct {
	t testing.TB
	// fatalf fails the test. A script replaces it with one that reports the script's line number.
	fatalf func(format string, args ...any)

	binary            string
	workDir, homeDir  string
	env               []string
	secrets           []string
	allowedRejections []*regexp.Regexp
	servers           []*modelServer
}

// modelServer is a mock model server. The model field is its value for --model.
type modelServer struct {
	*llmtest.Server
	api   llmtest.API
	model string
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	f := &fixture{t: t, fatalf: t.Fatalf}
	f.workDir = f.createTempDir()
	f.setUp()
	t.Cleanup(f.closeServers)
	return f
}

func (f *fixture) setUp() {
	var err error
	f.binary, err = buildErrand()
	f.requireNoError(err)
	f.homeDir = f.createTempDir()
	unreachableURL := "http://" + closedAddr
	f.env = append(f.env,
		"PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+f.homeDir, "TMPDIR="+f.createTempDir(), "LANG=C.UTF-8", "CLOSED="+unreachableURL,
		// A binary built with -race writes its reports here; see checkRaceReports.
		"GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(f.createTempDir(), "race"),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
		// Redirect every default endpoint to the closed port: providers, local servers and cloud metadata.
		"HTTP_PROXY="+unreachableURL, "HTTPS_PROXY="+unreachableURL, "NO_PROXY=127.0.0.1,localhost,::1",
		"OLLAMA_HOST="+unreachableURL, "LLAMACPP_BASE_URL="+unreachableURL, "VLLM_BASE_URL="+unreachableURL, "LMSTUDIO_BASE_URL="+unreachableURL,
		"AWS_EC2_METADATA_DISABLED=true", "GCE_METADATA_HOST="+closedAddr,
	)
}

// createTempDir returns a directory with a short path, because a Unix socket path is limited to 104 bytes.
func (f *fixture) createTempDir() string {
	dir, err := os.MkdirTemp("", "e2e")
	f.requireNoError(err)
	f.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	resolvedPath, err := filepath.EvalSymlinks(dir)
	f.requireNoError(err)
	return resolvedPath
}

func (f *fixture) closeServers() {
	for _, server := range f.servers {
		server.Close()
		if remainingCount := server.Remaining(); remainingCount > 0 && !f.t.Failed() && !f.t.Skipped() {
			f.t.Errorf("unconsumed script steps on %s: expected 0, actual %d", server.api, remainingCount)
		}
	}
}

func (f *fixture) requireNoError(err error) {
	if err != nil {
		f.t.Helper()
		f.fatalf("%v", err)
	}
}

func (f *fixture) setenv(name, value string) { f.env = append(f.env, name+"="+value) }

func lookupEnv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// resolvePath resolves name against the workspace, or against the home directory if it starts with "~/".
func (f *fixture) resolvePath(name string) string {
	if remainder, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(f.homeDir, remainder)
	}
	return filepath.Join(f.workDir, name)
}

func (f *fixture) writeFile(name, content string) {
	f.t.Helper()
	f.requireNoError(os.MkdirAll(filepath.Dir(f.resolvePath(name)), 0o755))
	f.requireNoError(os.WriteFile(f.resolvePath(name), []byte(content), 0o644))
}

func (f *fixture) readFile(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(f.resolvePath(name))
	f.requireNoError(err)
	return string(data)
}

// gitInit initializes a repository in dir and commits its files.
func (f *fixture) gitInit(dir string) {
	for _, args := range []string{"init -q -b main", "add -A", "commit -q --allow-empty -m start"} {
		git := exec.Command("git", strings.Fields(args)...)
		git.Dir = dir
		git.Env = f.env
		if out, err := git.CombinedOutput(); err != nil {
			f.fatalf("git %s: %v\n%s", args, err, out)
		}
	}
}

// serveModel starts a mock model server and sets its provider's environment variables. The first
// server, or its replacement on the same API, is the default model.
func (f *fixture) serveModel(api llmtest.API, steps ...llmtest.Step) *modelServer {
	return f.serveModelWith(api, new(llmtest.Server), steps...)
}

// serveModelWith is serve for a server with settings, such as MaxBytes.
func (f *fixture) serveModelWith(api llmtest.API, scriptedServer *llmtest.Server, steps ...llmtest.Step) *modelServer {
	provider, ok := map[llmtest.API]struct{ model, keyVar, urlVar, path string }{
		llmtest.Anthropic: {"anthropic/claude-sonnet-5-5", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""},
		llmtest.Responses: {"openai/gpt-6.2-sol", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"},
		llmtest.Chat:      {"deepseek/deepseek-v4-pro", "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "/v1"},
		llmtest.Gemini:    {"google/gemini-4-neon", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""},
		llmtest.Ollama:    {"ollama/scripted:latest", "", "OLLAMA_HOST", ""},
	}[api]
	if !ok {
		f.fatalf("unknown API %q; expected one of %v", api, llmtest.APIs())
	}
	if provider.keyVar != "" {
		scriptedServer.Key = "sk-dummy-7Qm2Xv9Lk4Rt8Zp3Wc6Hn5Bd-" + string(api)
		f.secrets = append(f.secrets, scriptedServer.Key)
		f.setenv(provider.keyVar, scriptedServer.Key)
	}
	f.setenv(provider.urlVar, scriptedServer.Start(steps...).URL+provider.path)
	if len(f.servers) == 0 {
		f.setenv("ERRAND_MODEL", provider.model)
	}
	f.servers = append(f.servers, &modelServer{scriptedServer, api, provider.model})
	return f.servers[len(f.servers)-1]
}

// allowRejections keeps the test from failing when a server rejects a request with an error that matches pattern.
func (f *fixture) allowRejections(pattern string) {
	f.allowedRejections = append(f.allowedRejections, f.compileRegexp(pattern))
}

// compileRegexp compiles pattern in multi-line mode, as testscript does.
func (f *fixture) compileRegexp(pattern string) *regexp.Regexp {
	re, err := regexp.Compile("(?m)" + pattern)
	f.requireNoError(err)
	return re
}
