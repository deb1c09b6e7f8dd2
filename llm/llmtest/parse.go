package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/llm"
)

// Parse parses a script. Each line is a step, an indented line modifies the preceding
// step, and a line that starts with # is a comment:
//
//	say Let me look.
//		call Read {"file_path":"go.mod"}
//	status 429
//		header Retry-After: 1
//	say "Two\nlines."
//
// The directives are:
//
//	say TEXT                   TEXT runs to the end of the line, or is one JSON string
//	think TEXT
//	call NAME [JSON]           the JSON may be malformed
//	stop REASON                max_tokens, refusal or pause_turn
//	usage IN OUT [READ WRITE]  tokens; READ and WRITE are cache counts
//	status CODE [TEXT]         an HTTP error
//	fail KIND [TEXT]           an llm.ErrorKind, such as overflow
//	header NAME: VALUE
//	body TEXT                  the whole body of an error
//	break FAULT                cut, no-end, stream-error, stall, stall-inside or stop-beside-calls
//	times N
//	always
//	when REGEXP                only for a request whose NewText matches
//	task REGEXP                only for a request whose TaskText matches
//	after PATH                 delay the response until that file exists
func Parse(text string) ([]Step, error) {
	var steps []Step
	var barrierPaths []string
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\uFEFF"))
	for i, line := range strings.Split(text, "\n") {
		directive, remainder := cutFirstField(line)
		if directive == "" || directive[0] == '#' {
			continue
		}
		if len(steps) == 0 || line[0] != ' ' && line[0] != '\t' {
			steps = append(steps, Step{})
			barrierPaths = append(barrierPaths, "")
		}
		lastIndex := len(steps) - 1
		directive = strings.ToLower(directive)
		if directive == "after" && remainder != "" {
			barrierPaths[lastIndex] = remainder
		} else if err := steps[lastIndex].applyDirective(directive, remainder); err != nil {
			return nil, fmt.Errorf("line %d: %s: %w", i+1, directive, err)
		}
	}
	for i, path := range barrierPaths {
		if path != "" {
			steps[i] = steps[i].waitForFile(path)
		}
	}
	return steps, nil
}

func (s *Step) applyDirective(directive, remainder string) (err error) {
	firstField, otherFields := cutFirstField(remainder)
	switch directive {
	case "say":
		s.text += unquoteJSON(remainder)
	case "think":
		s.thinking += unquoteJSON(remainder)
	case "call":
		if firstField == "" {
			return errors.New("expected a tool name")
		}
		*s = s.Call(firstField, otherFields)
	case "stop":
		s.stop, err = parseChoice(remainder, llm.StopMaxTokens, llm.StopRefusal, llm.StopPause)
	case "break":
		s.fault, err = parseChoice(remainder, Cut, NoEnd, StreamError, StallBefore, StallInside, StopBesideCalls)
	case "usage":
		s.usage = new(llm.Usage)
		n, _ := fmt.Sscan(remainder, &s.usage.Input, &s.usage.Output, &s.usage.CacheRead, &s.usage.CacheWrite)
		if n < 2 || n != len(strings.Fields(remainder)) {
			return fmt.Errorf("expected two to four token counts, got %q", remainder)
		}
	case "status":
		code, _ := strconv.Atoi(firstField)
		if code < 300 || code > 599 {
			return fmt.Errorf("expected a status code from 300 to 599, got %q", firstField)
		}
		s.failure = Status(code).failure
		if otherFields != "" {
			s.failure.Message = unquoteJSON(otherFields)
		}
	case "fail":
		s.failure = &llm.Error{Message: unquoteJSON(otherFields)}
		s.failure.Kind, err = parseChoice(firstField, llm.Transient, llm.RateLimited, llm.Unreachable, llm.Overflow,
			llm.StaleReasoning, llm.InvalidMedia, llm.Unauthenticated, llm.Forbidden, llm.Rejected)
	case "header":
		name, value, ok := strings.Cut(remainder, ":")
		if !ok {
			return fmt.Errorf("expected NAME: VALUE, got %q", remainder)
		}
		*s = s.Header(strings.TrimSpace(name), strings.TrimSpace(value))
	case "body":
		s.body = unquoteJSON(remainder)
	case "times":
		s.repeatCount, _ = strconv.Atoi(remainder)
		if s.repeatCount < 1 {
			return fmt.Errorf("expected a positive count, got %q", remainder)
		}
	case "always":
		s.repeatCount = unlimitedTimes
	case "after":
		return errors.New("expected a path")
	case "when":
		return s.addRegexpCondition(remainder, (*Request).NewText)
	case "task":
		return s.addRegexpCondition(remainder, (*Request).TaskText)
	default:
		return errors.New("unknown directive; expected say, think, call, stop, usage, status, fail, header, body, break, times, always, when, task or after")
	}
	return err
}

func (s *Step) addRegexpCondition(pattern string, text func(*Request) string) error {
	re, err := regexp.Compile(pattern)
	if err == nil {
		*s = s.When(func(req *Request) bool { return re.MatchString(text(req)) })
	}
	return err
}

// waitForFile returns a step that blocks until path exists, so that a test in any
// language can release it.
func (s Step) waitForFile(path string) Step {
	return Step{conditions: s.conditions, repeatCount: s.repeatCount, selectStep: func(req *Request) Step {
		for req.ctx.Err() == nil {
			if _, err := os.Stat(path); err == nil {
				break
			}
			time.Sleep(2 * time.Millisecond)
		}
		return s
	}}
}

func cutFirstField(line string) (directive, remainder string) {
	line = strings.TrimSpace(line)
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return line[:at], strings.TrimSpace(line[at:])
	}
	return line, ""
}

func unquoteJSON(text string) string {
	_ = json.Unmarshal([]byte(text), &text) // Text that is not a JSON string remains unchanged.
	return text
}

func parseChoice[T ~string](directive string, choices ...T) (T, error) {
	if choice := T(strings.ToLower(directive)); slices.Contains(choices, choice) {
		return choice, nil
	}
	return "", fmt.Errorf("expected one of %v, got %q", choices, directive)
}
