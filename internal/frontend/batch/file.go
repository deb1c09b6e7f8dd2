package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/base/textfile"
)

const (
	maxIDLength       = 200
	maxReportedErrors = 10
)

// ReadTasks parses the task file at path ("-" for stdin) and calls prepareTask, which may modify or
// reject each task. The error is a usage failure that lists the invalid lines by number.
func ReadTasks(path string, prepareTask func(*Task) error) ([]Task, error) {
	if path == "-" {
		path = "/dev/stdin"
	}
	text, err := textfile.ReadFileOrPipe(path)
	if err != nil {
		return nil, agent.Fail(agent.BadUsage, "cannot read the tasks: %v", err)
	}
	var (
		tasks      []Task
		lineErrors []string
		lineNumber int
		lineByID   = map[string]int{}
	)
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		lineNumber++
		// Concatenated files contain one BOM each.
		line = strings.TrimSpace(textfile.TrimBOM(line))
		if line == "" {
			continue
		}
		task, err := parseTask(line)
		if firstLineNumber, isDuplicate := lineByID[task.ID]; err == nil && isDuplicate {
			err = fmt.Errorf("duplicate id %q, first defined on line %d; ids must be unique", task.ID, firstLineNumber)
		} else if err == nil {
			lineByID[task.ID] = lineNumber
			err = prepareTask(&task)
		}
		if err == nil {
			tasks = append(tasks, task)
			continue
		}
		if len(lineErrors) == maxReportedErrors {
			lineErrors = append(lineErrors, "and more")
			break
		}
		lineErrors = append(lineErrors, fmt.Sprintf("%s, line %d: %v", path, lineNumber, err))
	}
	switch {
	case lineErrors != nil:
		return nil, agent.Fail(agent.BadUsage, "%s", strings.Join(lineErrors, "\n"))
	case tasks == nil:
		return nil, agent.Fail(agent.BadUsage, `%s contains no tasks; each line must be an object like {"id":"a","prompt":"fix the build"}`, path)
	}
	return tasks, nil
}

func parseTask(line string) (task Task, err error) {
	const formatHint = `each line must be one object, like {"id":"a","prompt":"fix the build"}`
	if line[0] == '[' {
		return task, errors.New("unexpected JSON array: " + formatHint + "; convert it with jq -c '.[]'")
	}
	if err := json.Unmarshal([]byte(line), &struct{}{}); err != nil || line[0] != '{' {
		if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
			return task, fmt.Errorf("%w at byte %d; %s", err, syntaxErr.Offset, formatHint)
		}
		return task, errors.New(formatHint)
	}
	var seenKeys []string
	for key, value := range gjson.Parse(line).ForEach {
		name := strings.ToLower(key.Str)
		if slices.Contains(seenKeys, name) {
			return task, fmt.Errorf("duplicate key %q", name)
		}
		seenKeys = append(seenKeys, name)
		if err := task.setField(name, value); err != nil {
			return task, err
		}
	}
	return task, task.Validate()
}

func (t *Task) setField(key string, value gjson.Result) error {
	var field *string
	switch key {
	case "id":
		field = &t.ID
		if value.Type == gjson.Number {
			t.ID = value.Raw
			return nil
		}
	case "prompt":
		field = &t.Prompt
	case "cwd":
		field = &t.Cwd
	case "model":
		field = &t.Model
	case "repo":
		field = &t.Repo
	case "ref":
		field = &t.Ref
	case "check":
		for _, command := range value.Array() {
			if command.Type != gjson.String {
				return fmt.Errorf(`"check" must be a command string or a list of commands, got %.60s`, value.Raw)
			}
			t.Checks = append(t.Checks, command.Str)
		}
		return nil
	default:
		return fmt.Errorf("unknown key %q; %s", sanitize.Line(key, maxIDLength),
			suggest.FormatHint(key, []string{"id", "prompt", "cwd", "check", "model", "repo", "ref"}))
	}
	if value.Type != gjson.String && value.Type != gjson.Null {
		return fmt.Errorf("%q must be a string, got %s", key, sanitize.Line(value.Raw, maxIDLength))
	}
	*field = value.Str
	return nil
}

// Validate returns an error if the ID, the prompt or a check is missing or malformed.
func (t Task) Validate() error {
	isBlank := func(text string) bool { return strings.TrimSpace(text) == "" }
	switch {
	case isBlank(t.ID):
		return errors.New(`"id" is required; it identifies the task's result`)
	case len(t.ID) > maxIDLength || strings.ContainsFunc(t.ID, unicode.IsControl):
		return fmt.Errorf(`"id" must be one line of at most %d bytes, got %.60q (%d bytes)`, maxIDLength, t.ID, len(t.ID))
	case isBlank(t.Prompt):
		return errors.New(`"prompt" is required`)
	case slices.ContainsFunc(t.Checks, isBlank):
		return errors.New(`"check" must not be empty, because it would always pass; omit it instead`)
	}
	return nil
}
