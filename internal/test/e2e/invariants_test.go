package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// checkInvariants returns the invariants that the finished process violated; see the package comment.
func (r *errandProcess) checkInvariants(code int) error {
	var problems []error
	// Termination after SIGKILL is asynchronous.
	if !waitUntil(3*time.Second, func() bool { return len(r.listDescendants()) == 0 }) {
		problems = append(problems, fmt.Errorf("leaked processes: %v", r.listDescendants()))
	}
	if mode := parseOutputMode(r.args); code != killedExitCode && mode.headless {
		// Skip stdout if the test redirected it and did not copy it to r.stdout.
		if stdout := r.stdout.String(); r.Stdout == &r.stdout || stdout != "" {
			problems = append(problems, checkStdout(mode, stdout, code))
		}
		if r.Stderr == &r.stderr {
			problems = append(problems, checkStderr(r.stderr.String(), code))
		}
	}
	return errors.Join(append(problems, r.fixture.checkRejections(), r.checkLeaks(), r.checkRaceReports())...)
}

// checkRaceReports returns the reports of a binary built with -race. They are written to the
// log_path in $GORACE, or to stderr by a helper process that does not inherit the variable.
func (r *errandProcess) checkRaceReports() error {
	var reports []error
	if strings.Contains(r.stderr.String(), "WARNING: DATA RACE") {
		reports = append(reports, errors.New("the race detector wrote to stderr"))
	}
	for option := range strings.FieldsSeq(lookupEnv(r.Env, "GORACE")) {
		prefix, ok := strings.CutPrefix(option, "log_path=")
		if !ok {
			continue
		}
		paths, err := filepath.Glob(prefix + ".*")
		reports = append(reports, err)
		for _, path := range paths {
			report, err := os.ReadFile(path)
			reports = append(reports, err, fmt.Errorf("race detector report:\n%s", report))
		}
	}
	return errors.Join(reports...)
}

// outputMode is the kind of output that a command line selects.
type outputMode struct {
	headless bool
	format   string
	twoWay   bool
}

func parseOutputMode(args []string) outputMode {
	const subcommands = "chat login logout models doctor sessions undo trust permissions approve memory serve batch shell-integration completion help"
	mode := outputMode{headless: true, format: "text"}
	isPrintMode := false
	for i, arg := range args {
		name, value, hasInlineValue := strings.Cut(arg, "=")
		if !hasInlineValue && i+1 < len(args) {
			value = args[i+1]
		}
		switch name {
		case "--":
			return mode
		case "-p", "--print", "run":
			isPrintMode = true
		case "-h", "--help", "-v", "--version":
			mode.headless = false
		case "--json":
			mode.format = "json"
		case "--output-format":
			mode.format = value
		case "--format":
			mode.format = strings.Replace(value, "json", "events", 1)
		case "--input-format":
			mode.twoWay = value == "stream-json"
		default:
			if !isPrintMode && slices.Contains(strings.Fields(subcommands), arg) {
				mode.headless = false
			}
		}
	}
	return mode
}

func checkStdout(mode outputMode, stdout string, code int) error {
	if !utf8.ValidString(stdout) || stdout != "" && !strings.HasSuffix(stdout, "\n") {
		return errors.New("stdout is not newline-terminated UTF-8")
	}
	if mode.format != "json" && mode.format != "stream-json" && mode.format != "events" {
		if unexpectedLine := regexp.MustCompile(`(?m)^(errand: |\{"type":"fatal")`).FindString(stdout); unexpectedLine != "" {
			return fmt.Errorf("stdout contains a diagnostic line: %s…", unexpectedLine)
		}
		return nil
	}
	var lines, results []gjson.Result
	for text := range strings.Lines(stdout) {
		line := gjson.Parse(text)
		if !gjson.Valid(text) || line.Get("type").Str == "" {
			return fmt.Errorf("a stdout line is not a JSON object with a type field: %.200q", text)
		}
		lines = append(lines, line)
		if line.Get("type").Str == "result" {
			results = append(results, line)
		}
	}
	switch {
	case mode.twoWay:
		return nil // one result per prompt, interleaved with control responses
	case len(results) != 1 || lines[len(lines)-1].Raw != results[0].Raw:
		return fmt.Errorf("stdout: expected 1 result as its last line, actual %d results", len(results))
	case mode.format == "json" && len(lines) > 1:
		return fmt.Errorf("stdout: expected only the result, actual %d lines", len(lines))
	}
	result := results[0]
	if result.Get("exit_code").Raw != fmt.Sprint(code) || result.Get("is_error").Raw != fmt.Sprint(code != 0) ||
		(result.Get("subtype").Str == "success") != (code == 0) {
		return fmt.Errorf("the result does not match exit code %d", code)
	}
	return nil
}

func checkStderr(stderr string, code int) error {
	finalLine := lastLine(stderr)
	isFatalEvent := gjson.Valid(finalLine) && gjson.Get(finalLine, "type").Str == "fatal"
	switch {
	case strings.ContainsRune(stderr, '\x1b'):
		return errors.New("stderr contains an escape character")
	case code == 0 && isFatalEvent:
		return errors.New("a run that succeeded wrote a fatal line")
	case code != 0 && (!isFatalEvent || gjson.Get(finalLine, "reason").Str == "" || gjson.Get(finalLine, "message").Str == ""):
		return errors.New("stderr does not end with a fatal line that has a reason and a message")
	}
	return nil
}

func (f *fixture) checkRejections() error {
	for _, server := range f.servers {
		rejections, _ := server.Err().(interface{ Unwrap() []error })
		if rejections == nil {
			continue
		}
		for _, err := range rejections.Unwrap() {
			if !slices.ContainsFunc(f.allowedRejections, func(re *regexp.Regexp) bool { return re.MatchString(err.Error()) }) {
				return fmt.Errorf("the %s server rejected %w", server.api, err)
			}
		}
	}
	return nil
}

func (r *errandProcess) checkLeaks() error {
	var leaks []error
	findSecrets := func(location, text string) {
		for _, secret := range r.fixture.secrets {
			if strings.Contains(text, secret) {
				leaks = append(leaks, fmt.Errorf("the secret %s leaked to %s", secret, location))
			}
		}
	}
	findSecrets("stdout", r.stdout.String())
	findSecrets("stderr", r.stderr.String())
	for _, server := range r.fixture.servers {
		for _, req := range server.Requests() {
			findSecrets(fmt.Sprintf("request %d on %s", req.Number, server.api), string(req.Body))
		}
	}
	state := cmp.Or(lookupEnv(r.Env, "XDG_STATE_HOME"), filepath.Join(lookupEnv(r.Env, "HOME"), ".local", "state"))
	_ = filepath.WalkDir(filepath.Join(state, "errand"), func(path string, _ fs.DirEntry, _ error) error {
		if ext := filepath.Ext(path); ext == ".jsonl" || ext == ".log" {
			data, _ := os.ReadFile(path)
			findSecrets(path, string(data))
		}
		return nil
	})
	return errors.Join(leaks...)
}
