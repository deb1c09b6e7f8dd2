package e2e

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// scriptCommands implements the commands that doc.go describes.
var scriptCommands = map[string]func(s *scriptState, args []string){
	"serve":    (*scriptState).serveCommand,
	"errand":   func(s *scriptState, args []string) { s.copyOutput(s.prepareProcess(args).start().expectExit(0)) },
	"exit":     (*scriptState).exitCommand,
	"json":     (*scriptState).jsonCommand,
	"requests": (*scriptState).requestsCommand,
	"request":  (*scriptState).requestCommand,
	"need":     (*scriptState).needCommand,
	"gitinit":  func(s *scriptState, _ []string) { s.gitInit(s.ts.MkAbs(".")) },
	"secret": func(s *scriptState, args []string) {
		s.secrets = append(s.secrets, s.requireSingleArg(args, "secret VALUE"))
	},
	"tolerate": func(s *scriptState, args []string) { s.allowRejections(s.requireSingleArg(args, "tolerate REGEXP")) },
	"start":    (*scriptState).startCommand,
	"send":     (*scriptState).sendCommand,
	"eof":      func(s *scriptState, _ []string) { s.requireNoError(s.getStdinPipe().Close()) },
	"await":    (*scriptState).awaitCommand,
	"signal":   (*scriptState).signalCommand,
	"finish":   (*scriptState).finishCommand,
}

var scriptConditions = map[string]func() bool{
	"root": func() bool { return os.Geteuid() == 0 },
}

func TestScripts(t *testing.T) {
	testenv.RequireProgram(t, "sh")
	areas, _ := filepath.Glob("testdata/*")
	for _, area := range areas {
		files, _ := filepath.Glob(filepath.Join(area, "*.txtar"))
		if len(files) == 0 {
			continue
		}
		t.Run(filepath.Base(area), func(t *testing.T) {
			t.Parallel()
			runScripts(t, llmtest.Anthropic, files)
			files, _ := filepath.Glob(filepath.Join(area, "*.apis.txtar"))
			for _, api := range llmtest.APIs()[1:] {
				if len(files) > 0 {
					// The subtests are named NAME.apis#01 and so on, so -run NAME selects all of them.
					runScripts(t, api, files)
				}
			}
		})
	}
}

// scriptState is the fixture and command state of one testscript archive.
type scriptState struct {
	*fixture
	ts *testscript.TestScript
	// isNegated is set while a command that began with ! runs.
	isNegated     bool
	api           llmtest.API
	models        map[string]string // the text of each NAME.llm
	serversByName map[string]*modelServer
	background    []*errandProcess
	pipes         map[*errandProcess]io.WriteCloser
}

type scriptKey struct{}

func runScripts(t *testing.T, api llmtest.API, files []string) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range scriptCommands {
		commands[name] = func(ts *testscript.TestScript, isNegated bool, args []string) {
			s := ts.Value(scriptKey{}).(*scriptState)
			s.ts = ts
			s.fatalf = ts.Fatalf
			s.isNegated = isNegated
			command(s, args)
			if s.isNegated {
				ts.Fatalf("%s cannot be negated; for a run that fails, write: exit CODE errand …", name)
			}
		}
	}
	testscript.Run(t, testscript.Params{
		Files: files, Cmds: commands, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error { return setUpScript(env, api) },
		Condition: func(name string) (bool, error) {
			if condition := scriptConditions[name]; condition != nil {
				return condition(), nil
			}
			return false, os.ErrNotExist
		},
	})
}

func setUpScript(env *testscript.Env, api llmtest.API) error {
	t := env.T().(testing.TB)
	f := &fixture{t: t, fatalf: t.Fatalf, workDir: env.WorkDir, env: env.Vars}
	f.setUp()
	t.Cleanup(f.closeServers)
	t.Log("API:", api)
	s := &scriptState{fixture: f, api: api, models: map[string]string{}, serversByName: map[string]*modelServer{}, pipes: map[*errandProcess]io.WriteCloser{}}
	f.setenv("API", string(api))
	env.Vars = slices.Clone(f.env)
	env.Values[scriptKey{}] = s

	// Move model scripts and home directory files out of the workspace.
	entries, err := os.ReadDir(f.workDir)
	for _, entry := range entries {
		path := f.resolvePath(entry.Name())
		if name, ok := strings.CutSuffix(entry.Name(), ".llm"); ok {
			s.models[name] = f.readFile(entry.Name())
		} else if name == "~" {
			f.requireNoError(os.CopyFS(f.homeDir, os.DirFS(path)))
		} else if name != ".tmp" {
			continue
		}
		f.requireNoError(os.RemoveAll(path))
	}
	return err
}

func (s *scriptState) requireSingleArg(args []string, usage string) string {
	if len(args) != 1 {
		s.fatalf("usage: %s", usage)
	}
	return args[0]
}

func (s *scriptState) parseInt(text string) int {
	n, err := strconv.Atoi(text)
	s.requireNoError(err)
	return n
}

// parseOptions consumes the leading -NAME VALUE pairs of args whose names are keys of values.
func parseOptions(args []string, values map[string]string) (map[string]string, []string) {
	for len(args) > 1 {
		if _, ok := values[args[0]]; !ok {
			break
		}
		values[args[0]] = args[1]
		args = args[2:]
	}
	return values, args
}

func (s *scriptState) serveCommand(args []string) {
	api := s.api
	for _, candidateAPI := range llmtest.APIs() {
		if slices.ContainsFunc(s.servers, func(server *modelServer) bool { return server.api == api }) {
			api = candidateAPI
		}
	}
	flags, args := parseOptions(args, map[string]string{"-api": string(api), "-max-bytes": "0"})
	name := "model"
	if len(args) > 0 {
		name = s.requireSingleArg(args, "serve [-api API] [-max-bytes N] [NAME]")
	}
	text, ok := s.models[name]
	if !ok {
		s.fatalf("the archive contains no %s.llm", name)
	}
	steps, err := llmtest.Parse(regexp.MustCompile(`\{\{\w+\}\}`).ReplaceAllStringFunc(text, func(variable string) string {
		return s.ts.Getenv(strings.Trim(variable, "{}"))
	}))
	s.requireNoError(err)
	previousEnvCount := len(s.env)
	mockServer := s.serveModelWith(llmtest.API(flags["-api"]), &llmtest.Server{MaxBytes: s.parseInt(flags["-max-bytes"])}, steps...)
	s.setenv("MODEL_"+name, mockServer.model)
	s.setenv("URL_"+name, mockServer.URL)
	for _, entry := range s.env[previousEnvCount:] {
		name, value, _ := strings.Cut(entry, "=")
		s.ts.Setenv(name, value)
	}
	s.serversByName[name] = mockServer
	if mockServer.api == s.servers[0].api {
		s.serversByName[""] = mockServer
	}
}

// prepareProcess returns an unstarted process with the script's current directory, environment and stdin.
func (s *scriptState) prepareProcess(args []string) *errandProcess {
	var stdin io.Reader
	if lastIndex := len(args) - 1; lastIndex >= 0 && regexp.MustCompile(`^<[\w./-]+$`).MatchString(args[lastIndex]) {
		file, err := os.Open(s.ts.MkAbs(args[lastIndex][1:]))
		s.requireNoError(err)
		s.ts.Defer(func() { file.Close() })
		stdin = file
		args = args[:lastIndex]
	}
	// testscript exposes its environment and stdin only to programs that it executes.
	dir := s.createTempDir()
	s.requireNoError(s.ts.Exec("/bin/sh", "-c", `/usr/bin/env -0 >"$0/env" && /bin/cat >"$0/stdin"`, dir))
	if stdinText := s.ts.ReadFile(filepath.Join(dir, "stdin")); stdinText != "" {
		stdin = strings.NewReader(stdinText)
	}
	r := s.newProcess(args...)
	r.Env = strings.Split(strings.TrimSuffix(s.ts.ReadFile(filepath.Join(dir, "env")), "\x00"), "\x00")
	r.Dir = s.ts.MkAbs(".")
	r.Stdin = stdin
	return r
}

// copyOutput copies the output of r to the script's stdout and stderr.
func (s *scriptState) copyOutput(r *errandProcess) {
	_, _ = io.WriteString(s.ts.Stdout(), r.stdout.String())
	_, _ = io.WriteString(s.ts.Stderr(), r.stderr.String())
}

func (s *scriptState) exitCommand(args []string) {
	if len(args) < 2 || args[1] != "errand" {
		s.fatalf("usage: exit CODE errand ARG...")
	}
	s.copyOutput(s.prepareProcess(args[2:]).start().expectExit(s.parseInt(args[0])))
}

func (s *scriptState) needCommand(programs []string) {
	for _, program := range programs {
		testenv.RequireProgram(s.t, program)
	}
}

func (s *scriptState) startCommand(args []string) {
	if len(args) == 0 || args[0] != "errand" {
		s.fatalf("usage: start errand ARG...")
	}
	r := s.prepareProcess(args[1:])
	if r.Stdin == nil {
		pipe, err := r.StdinPipe()
		s.requireNoError(err)
		s.pipes[r] = pipe
	}
	s.background = append(s.background, r.start())
	s.t.Cleanup(func() {
		if slices.Contains(s.background, r) && !s.t.Failed() && !s.t.Skipped() {
			s.t.Errorf("errand %q has a start command but no finish command", r.args)
		}
	})
}

func (s *scriptState) getLatestProcess() *errandProcess {
	if len(s.background) == 0 {
		s.fatalf("no background process is running; use start first")
	}
	return s.background[len(s.background)-1]
}

func (s *scriptState) getStdinPipe() io.WriteCloser {
	pipe := s.pipes[s.getLatestProcess()]
	if pipe == nil {
		s.fatalf("the process's stdin is not an open pipe")
	}
	return pipe
}

func (s *scriptState) sendCommand(args []string) {
	text := strings.Join(args, " ") + "\n"
	if len(args) == 1 && strings.HasPrefix(text, "<") {
		text = s.ts.ReadFile(args[0][1:])
	}
	_, err := io.WriteString(s.getStdinPipe(), text)
	s.requireNoError(err)
}

func (s *scriptState) awaitCommand(args []string) {
	const usage = "await stdout|stderr REGEXP, await file PATH or await requests [-on NAME] COUNT"
	r := s.getLatestProcess()
	switch description := strings.Join(args, " "); {
	case len(args) < 2:
		s.fatalf("usage: %s", usage)
	case args[0] == "stdout", args[0] == "stderr":
		re := s.compileRegexp(s.requireSingleArg(args[1:], usage))
		stream := &r.stdout
		if args[0] == "stderr" {
			stream = &r.stderr
		}
		r.waitFor(description, func() bool { return re.MatchString(stream.String()) })
		s.copyOutput(r)
	case args[0] == "file":
		r.waitForFile(s.ts.MkAbs(s.requireSingleArg(args[1:], usage)))
	case args[0] == "requests":
		server, remainingArgs := s.selectServer(args[1:])
		count := s.parseInt(s.requireSingleArg(remainingArgs, usage))
		r.waitFor(description, func() bool { return len(server.Requests()) >= count })
	default:
		s.fatalf("usage: %s", usage)
	}
}

func (s *scriptState) signalCommand(args []string) {
	signals := map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "KILL": syscall.SIGKILL}
	signal := signals[strings.Join(args, " ")]
	if signal == nil {
		s.fatalf("usage: signal INT|TERM|HUP|KILL")
	}
	s.getLatestProcess().sendSignal(signal)
}

func (s *scriptState) finishCommand(args []string) {
	s.copyOutput(s.getLatestProcess().expectExit(s.parseInt(s.requireSingleArg(args, "finish CODE"))))
	s.background = s.background[:len(s.background)-1]
}
