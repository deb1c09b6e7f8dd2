// Package hook runs user commands at lifecycle events, in Claude Code's format. Unlike
// in Claude Code, PreToolUse hooks fail closed: any failure blocks the call.
package hook

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Event is a lifecycle event that triggers hooks.
type Event string

// The events.
const (
	SessionStart       Event = "SessionStart"
	UserPromptSubmit   Event = "UserPromptSubmit"
	PreToolUse         Event = "PreToolUse"
	PostToolUse        Event = "PostToolUse"
	PostToolUseFailure Event = "PostToolUseFailure"
	Stop               Event = "Stop"
	SubagentStop       Event = "SubagentStop"
	PreCompact         Event = "PreCompact"
	SessionEnd         Event = "SessionEnd"
)

// MaxStopBlocks is the maximum number of consecutive answers that Stop or SubagentStop hooks may block.
const MaxStopBlocks = 8

// Events lists the events in the order of a run.
func Events() []Event {
	return []Event{SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, PostToolUseFailure, PreCompact, SubagentStop, Stop, SessionEnd}
}

// Config is the hooks setting.
type Config map[Event][]Group

// With returns a new Config with the hooks of c followed by those of other.
func (c Config) With(other Config) Config {
	var mergedConfig Config
	for _, config := range [...]Config{c, other} {
		for event, groups := range config {
			if mergedConfig == nil {
				mergedConfig = Config{}
			}
			mergedConfig[event] = append(mergedConfig[event], groups...)
		}
	}
	return mergedConfig
}

// Group is a list of hooks that share a matcher.
type Group struct {
	Matcher Matcher `json:"matcher,omitempty" jsonschema:"Names joined by | or a regular expression. Empty or * matches everything."`
	Hooks   []Hook  `json:"hooks"`
	// ProjectDir is set for a project's hooks, and overrides [Options.ProjectDir].
	ProjectDir string `json:"-"`
}

// Hook is a shell command or a Go function.
type Hook struct {
	Type      string   `json:"type,omitempty" jsonschema:"Always command."`
	Command   string   `json:"command" jsonschema:"A shell command. It gets the event as JSON on stdin."`
	Args      []string `json:"args,omitempty" jsonschema:"Arguments. If set, command is executed directly, without a shell."`
	OnFailure string   `json:"onFailure,omitempty" jsonschema:"With block, a failure counts as exit code 2, as it always does for PreToolUse."`
	Timeout   float64  `json:"timeout,omitempty" jsonschema:"Seconds. 600 by default, 30 for UserPromptSubmit and 5 for SessionEnd."`
	If        string   `json:"if,omitempty" jsonschema:"A permission rule. The hook runs only for calls that it matches."`
	// Callback, if set, runs instead of Command, which is then only its name in messages.
	Callback Callback `json:"-"`
}

// Callback is a hook implemented in Go. It should return when ctx is done.
type Callback func(ctx context.Context, in Input) (Output, error)

// ErrUnsupported is returned for a hook type that only other agents support.
var ErrUnsupported = errors.New(`errand runs only hooks of type "command"`)

// Validate returns an error if a field of h is invalid.
func (h Hook) Validate() error {
	switch {
	case h.Type != "" && h.Type != "command":
		return fmt.Errorf("%w, not %q", ErrUnsupported, h.Type)
	case h.Callback == nil && strings.TrimSpace(h.Command) == "":
		return errors.New(`missing required key "command"`)
	case !slices.Contains([]string{"", "continue", "block"}, h.OnFailure):
		return fmt.Errorf("onFailure must be continue or block, got %q", h.OnFailure)
	case h.Timeout < 0:
		return fmt.Errorf("timeout must be >= 0, got %g", h.Timeout)
	}
	return nil
}

func (h Hook) getTimeout(event Event) time.Duration {
	switch {
	case h.Timeout > 0:
		return time.Duration(min(h.Timeout, 1e9) * float64(time.Second))
	case event == UserPromptSubmit:
		return 30 * time.Second
	case event == SessionEnd:
		return 5 * time.Second
	}
	return 10 * time.Minute
}

// Matcher matches the tool name or, for other events, the source, trigger, reason or agent type.
type Matcher string

// Validate returns an error if m is an invalid regular expression.
func (m Matcher) Validate() error {
	_, err := m.compilePattern()
	return err
}

func (m Matcher) compilePattern() (func(name string) bool, error) {
	text := strings.TrimSpace(string(m))
	if text == "" || text == "*" {
		return func(string) bool { return true }, nil
	}
	if !strings.ContainsAny(text, `.*+?()[]{}^$\`) {
		names := strings.FieldsFunc(text, func(r rune) bool { return r == '|' || r == ',' || r == ' ' })
		return func(name string) bool {
			return slices.ContainsFunc(names, func(listedName string) bool { return strings.EqualFold(listedName, name) })
		}, nil
	}
	if matchesName := compileNegativeLookahead(text); matchesName != nil {
		return matchesName, nil
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("the matcher %q is neither a list of names nor a regular expression: %w", text, err)
	}
	return pattern.MatchString, nil
}

// compileNegativeLookahead compiles ^(?!A)B, a common way to exclude tools that Go's
// regexp syntax lacks. It returns nil for any other text.
func compileNegativeLookahead(text string) func(name string) bool {
	remainder, ok := strings.CutPrefix(text, "^(?!")
	for i := 0; ok && i < len(remainder); i++ {
		if remainder[i] != ')' || strings.Contains(remainder[i:], "|") {
			continue
		}
		excludedPattern, err := regexp.Compile("^(?:" + remainder[:i+1])
		includedPattern, restErr := regexp.Compile("^" + remainder[i+1:])
		if err == nil && restErr == nil {
			return func(name string) bool { return !excludedPattern.MatchString(name) && includedPattern.MatchString(name) }
		}
	}
	return nil
}
