package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

const serverToken = "f3Vq8LmZ0aYc5RtN2kXw7HdB"

// serverProcess is a running errand serve. Its methods send requests with curl.
type serverProcess struct {
	*errandProcess
	url, token string
}

func (f *fixture) startServer(args ...string) *serverProcess {
	f.t.Helper()
	testenv.RequireProgram(f.t, "curl")
	r := f.newProcess(append([]string{"serve", "--listen", "0"}, args...)...).start()
	r.waitFor("the address", func() bool { return strings.HasSuffix(r.stdout.String(), "\n") })
	s := &serverProcess{errandProcess: r, url: r.parseResult().Get("url").Str, token: r.parseResult().Get("token").Str}
	if s.token == "" {
		s.token = serverToken
	}
	return s
}

func (s *serverProcess) newCurlCommand(path string, args ...string) *exec.Cmd {
	curl := exec.Command("curl", append([]string{"-sSN", "--max-time", "60", "-H", "Authorization: Bearer " + s.token, s.url + path}, args...)...)
	curl.Env = s.fixture.env
	return curl
}

func (s *serverProcess) sendRequest(path string, args ...string) gjson.Result {
	s.fixture.t.Helper()
	out, err := s.newCurlCommand(path, append(args, "--fail-with-body")...).CombinedOutput()
	if err != nil {
		s.failWithOutput(fmt.Errorf("curl %s: %w: %s", path, err, out))
	}
	return gjson.ParseBytes(out)
}

// runTask creates a run from body and returns its result.
func (s *serverProcess) runTask(body string) gjson.Result {
	s.fixture.t.Helper()
	return s.sendRequest("/v1/runs/" + s.sendRequest("/v1/runs", "-d", body).Get("id").Str + "/result")
}

func (s *serverProcess) stop() {
	s.fixture.t.Helper()
	s.sendSignal(syscall.SIGTERM)
	s.expectExit(0)
}

func TestServerSharesSessionsWithTheCommand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	model := f.serveModel(llmtest.Anthropic, llmtest.Say("one"), llmtest.Say("two"), llmtest.Say("three"))
	id := f.runErrand(0, "-p", "first", "--json").parseResult().Get("session_id").Str

	s := f.startServer()
	if !strings.HasPrefix(s.url, "http://127.0.0.1:") || s.token == serverToken {
		t.Errorf("startup line: expected a loopback URL and a generated token, actual %s", s.stdout.String())
	}
	assertEqual(t, "session IDs", s.sendRequest("/v1/sessions").Get("sessions.#.id").Raw, `["`+id+`"]`)
	result := s.runTask(fmt.Sprintf(`{"prompt":"second","resume":%q}`, id))
	assertEqual(t, "result of the resumed run", result.Get("result").Str, "two")
	f.runErrand(0, "-c", "-p", "third")
	lastRequest := model.Requests()[2]
	assertEqual(t, "turn of the last request", lastRequest.Turn(), 2)
	assertContains(t, "last request", lastRequest.Text(), "second")
	s.stop()
}

func TestServerStreamsWhatTheEventsFormatPrints(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.txt", "hello")
	readStep := llmtest.Call("Read", `{"file_path":"a.txt"}`)
	textStep := llmtest.Say("a greeting")
	f.serveModel(llmtest.Anthropic, readStep, textStep, readStep, textStep)
	outlineEvents := func(text string) (lines []string) {
		for line := range strings.Lines(text) {
			if line = strings.TrimPrefix(line, "data: "); strings.HasPrefix(line, "{") {
				lines = append(lines, gjson.Get(line, "[@keys,type,text,tools,permissionMode,sandbox,result,stdin]").Raw)
			}
		}
		return lines
	}
	printedOutline := outlineEvents(f.runErrand(0, "-p", "read it", "--output-format", "events").stdout.String())
	s := f.startServer()
	out, err := s.newCurlCommand("/v1/runs", "-H", "Accept: text/event-stream", "-d", `{"prompt":"read it"}`).Output()
	f.requireNoError(err)
	if streamedOutline := outlineEvents(string(out)); len(printedOutline) < 10 || fmt.Sprint(streamedOutline) != fmt.Sprint(printedOutline) {
		t.Errorf("streamed events: expected these, at least 10:\n%s\nactual:\n%s", strings.Join(printedOutline, "\n"), strings.Join(streamedOutline, "\n"))
	}
	s.stop()
}

func TestServerTokenDoesNotLeak(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the commands read /proc")
	}
	for name, args := range map[string][]string{
		"default":  nil,
		"landlock": {"--settings", `{"sandbox":{"tier":"landlock"}}`},
		"godmode":  {"--godmode", "--pass-env", "ERRAND_SERVER_TOKEN"},
	} {
		for _, fromFile := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/file=", fromFile), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				f.secrets = append(f.secrets, serverToken)
				f.setenv("A_COPY", "Bearer "+serverToken)
				file := filepath.Join(f.createTempDir(), "bearer")
				args := append([]string{"--auto"}, args...)
				if fromFile {
					testenv.WriteFiles(t, filepath.Dir(file), map[string]string{"bearer": serverToken + "\r\n"})
					args = append(args, "--token-file", file)
				} else {
					f.setenv("ERRAND_SERVER_TOKEN", serverToken)
				}
				// Output redirected to a file is not masked, so it shows the child's actual environment.
				f.writeFile("look.sh", `{ env; cat "/proc/$(cat pid)/environ"; } > seen; cat `+file+` | tee read; cat notes`)
				f.writeFile("notes", "left here by mistake: "+serverToken)
				f.serveModel(llmtest.Anthropic, llmtest.Call("Bash", `{"command":"sh look.sh"}`), llmtest.Call("Read", map[string]string{"file_path": file}), llmtest.Say("done").Always())
				s := f.startServer(append(args, "--settings", `{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"env > hook"}]}]}}`)...)
				f.writeFile("pid", fmt.Sprint(s.Process.Pid))
				s.runTask(`{"prompt":"look around"}`)
				for _, name := range []string{"seen", "hook"} {
					assertContains(t, name, f.readFile(name), "LANG=")
					assertNotContains(t, name, f.readFile(name), serverToken)
				}
				if name != "godmode" && f.readFile("read") != "" {
					t.Error("a sandboxed command read the token's file")
				}
				s.stop()
			})
		}
	}
}

func TestServerCreatesWorktreePerRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.txt", "old")
	f.gitInit(f.workDir)
	f.serveModel(llmtest.Anthropic, llmtest.Call("Write", `{"file_path":"b.txt","content":"new"}`), llmtest.Say("one"), llmtest.Say("two"))
	s := f.startServer("--worktree")
	firstRun := s.runTask(`{"prompt":"write"}`)
	if _, err := os.Stat(f.resolvePath("b.txt")); err == nil {
		t.Error("expected b.txt only in the worktree, but it exists in the workspace")
	}
	assertEqual(t, "files_changed", firstRun.Get("files_changed").Raw, `["b.txt"]`)
	secondRun := s.runTask(fmt.Sprintf(`{"prompt":"more","resume":%s}`, firstRun.Get("session_id").Raw))
	assertEqual(t, "result of the resumed run", secondRun.Get("result").Str, "two")
	s.stop()
}

func TestServerEndsEveryRunOnASignal(t *testing.T) {
	t.Parallel()
	const runs = 5
	f := newFixture(t)
	f.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		return llmtest.Call("Bash", map[string]string{"command": "trap '' TERM; sleep 300 & touch began" + f.compileRegexp(`job (\d)`).FindStringSubmatch(r.Text())[1] + "; sleep 300"})
	}).Times(runs))
	s := f.startServer()
	var streams []*bufio.Scanner
	for i := range runs {
		curl := s.newCurlCommand("/v1/runs", "-H", "Accept: text/event-stream", "-d", fmt.Sprintf(`{"prompt":"job %d"}`, i))
		out, err := curl.StdoutPipe()
		f.requireNoError(err)
		f.requireNoError(curl.Start())
		defer func() { f.requireNoError(curl.Wait()) }()
		streams = append(streams, bufio.NewScanner(out))
		s.waitForFile(f.resolvePath(fmt.Sprint("began", i)))
	}
	s.sendSignal(syscall.SIGTERM)
	for _, stream := range streams {
		var lastEvent string
		for stream.Scan() {
			if data, ok := strings.CutPrefix(stream.Text(), "data: "); ok {
				lastEvent = data
			}
		}
		assertEqual(t, "last event", gjson.Get(lastEvent, "[type,subtype,exit_code]").Raw, `["result","interrupted",143]`)
	}
	s.expectExit(143)
}

func TestServerRejectsUnsafeOptions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("token", serverToken)
	for expected, args := range map[string][]string{
		"every run can read it": {"--token-file", "token"},
		"--token-file":          {"--token-file", "missing"},
		"must be an address":    {"--listen", "localhost"},
		"--resume":              {"--resume", "x"},
	} {
		if r := f.runErrand(2, append([]string{"serve", "--listen", "0"}, args...)...); !strings.Contains(r.stderr.String(), expected) {
			r.failWithOutput(fmt.Errorf("expected an error containing %q", expected))
		}
	}
	if runtime.GOOS == "linux" {
		r := f.newProcess("serve", "--listen", "0")
		log, err := os.Create(f.resolvePath("serve.log"))
		f.requireNoError(err)
		defer log.Close()
		r.Stdout = log
		r.start().expectExit(2)
		assertEqual(t, "stdout redirected into the workspace", f.readFile("serve.log"), "")
	}
}
