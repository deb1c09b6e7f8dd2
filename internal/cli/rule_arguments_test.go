package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// In these tables, "|" separates arguments.

func TestRuleFlagsTakeFollowingRules(t *testing.T) {
	for _, test := range []struct{ args, expectedRules, expectedPrompt string }{
		{"Bash", "Bash", ""},
		{"Bash|Edit|mcp__db|Read(.env)|--json", "Bash,Edit,mcp__db,Read(.env)", ""},
		{"Bash|Edit|fix it", "Bash,Edit", "|fix it"},
		{"Bash|Edit,Write|fix it", "Bash,Edit,Write", "|fix it"},
		{"Bash|Edit Write|fix it", "Bash,Edit Write", "|fix it"},
		{"Bash|Task|run_shell|bash(rm *)|fix it", "Bash,Task,run_shell,bash(rm *)", "|fix it"},
		{"Bash|Edit|修复测试", "Bash,Edit", "|修复测试"},
		{"Bash|Edit|-", "Bash,Edit", "|-"},
		{"Bash|Edit|--json|review", "Bash,Edit", "|review"},
		{"Bash|Edit|mcp__db|review", "Bash,Edit,mcp__db", "|review"},
		{"Bash|WebFetch|review", "Bash,WebFetch", "|review"},
		{"Bash|Read(.env)|review", "Bash,Read(.env)", "|review"},
		{"Bash|look", "Bash", "|look"},
		{"Bash|Write tests", "Bash", "|Write tests"},
		{"Bash|修复main()函数", "Bash", "|修复main()函数"},
		{"Bash|/review", "Bash", "|/review"},
		{"Bash|fix|the|read|bug", "Bash", "|fix|the|read|bug"},
		{"Bash|Write a poem", "Bash", "|Write a poem"},
		{"Bash|Edit README", "Bash", "|Edit README"},
		{"Bash|Hello, World", "Bash", "|Hello, World"},
		{"Bash|Read(a) is denied, is it (not)?", "Bash", "|Read(a) is denied, is it (not)?"},
		{"Bash|Edit|--|Write|a|poem", "Bash,Edit", "|Write|a|poem"},
		{"Bash|--|Hello", "Bash", "|Hello"},
	} {
		for _, flag := range []string{"--allow", "--allowedTools", "--deny", "--disallowedTools", "--ask"} {
			t.Run(flag+"|"+test.args, func(t *testing.T) {
				actual, invocation, err := parseCommandLine(strings.Split("-p|"+flag+"|"+test.args, "|")...)
				if err != nil {
					t.Fatalf("expected no error, actual %v", err)
				}
				if rules := slices.Concat(actual.Allow, actual.Deny, actual.Ask); !slices.Equal(rules, []string{test.expectedRules}) {
					t.Errorf("rules: expected [%q], actual %q", test.expectedRules, rules)
				}
				if expected := "errand" + test.expectedPrompt; invocation != expected {
					t.Errorf("invocation: expected %q, actual %q", expected, invocation)
				}
			})
		}
	}
}

func TestAmbiguousArgumentIsUsageError(t *testing.T) {
	for _, test := range []struct{ suffix, ambiguous string }{
		// The prompt's first argument resembles a rule.
		{"|Bash|Edti", "Edti"},
		{"|Bash|edti|fix it", "edti"},
		{"|Bash|edit|fix it", "edit"},
		{"|Bash|TodoWrite|fix it", "TodoWrite"},
		{"|Bash|Hello", "Hello"},
		{"|Bash|Edit,Wrte", "Edit,Wrte"},
		{"|Bash|Edit Wrte", "Edit Wrte"},
		{"|Bash|Read(.env", "Read(.env"},
		{"|Bash|Bsh(rm *)", "Bsh(rm *)"},
		{"|Edit|Bash (rm *)", "Bash (rm *)"},
		{"=Bash|Edit", "Edit"},
		// A later argument is a rule.
		{"|Bash|rm|Edit", "Edit"},
		{"|Bash|fix it|Read(.env)", "Read(.env)"},
		// The last rule may start an unquoted prompt.
		{"|Bash|Edit|review", "Edit"},
		{"|Bash|WebFetch|Write|tests", "Write"},
		{"|Bash|Read|main.go|first", "Read"},
	} {
		for _, prefix := range []string{"-p", "run", "chat", "-p|first"} {
			for _, flag := range []string{"--allow", "--deny", "--disallowedTools", "--ask", "--tools"} {
				args := prefix + "|" + flag + test.suffix
				t.Run(args, func(t *testing.T) {
					_, _, err := parseCommandLine(strings.Split(args, "|")...)
					assertErrorContains(t, err, fmt.Sprintf("%q could be a rule or part of the prompt; join rules with commas, and put -- before the prompt", test.ambiguous))
				})
			}
		}
	}
}

func TestRuleListBeforeSubcommandIsUsageError(t *testing.T) {
	_, _, err := parseCommandLine("--deny", "Bash", "WebFetch", "batch", "tasks.jsonl")
	assertErrorContains(t, err, "--deny takes one argument with errand batch")
}

func TestPermissionsCheckRejectsRuleInCall(t *testing.T) {
	a := &app{}
	root := a.newRootCommand()
	a.definePendingFlags()
	root.SetArgs([]string{"permissions", "check", "ls", "--deny", "Edit", "Bash"})
	assertErrorContains(t, root.Execute(), "join rules with commas, and quote CALL")
}

func TestToolsFlagValues(t *testing.T) {
	for _, test := range []struct {
		args, expectedPrompt string
		expectedTools        []string
	}{
		{"--tools|Read, Grep|look", "look", []string{"Read", "Grep"}},
		{"--tools|read grep|look", "look", []string{"read", "grep"}},
		{"--tools|Read,TodoWrite|look", "look", []string{"Read", "TodoWrite"}},
		{"--tools|Read|Grep|look here", "look here", []string{"Read", "Grep"}},
		{"--tools||Hello", "Hello", []string{}},
		{"--tools|default|Hello", "Hello", nil},
		{"--tools|--json|look", "look", nil},
		{"--tools|--|look", "look", nil},
		{"look|--tools=Read|--tools", "look", nil},
	} {
		t.Run(test.args, func(t *testing.T) {
			actual, invocation, err := parseCommandLine(strings.Split("-p|"+test.args, "|")...)
			if err != nil {
				t.Fatalf("expected no error, actual %v", err)
			}
			if !reflect.DeepEqual(actual.Tools, test.expectedTools) {
				t.Errorf("tools: expected %#v, actual %#v", test.expectedTools, actual.Tools)
			}
			if expected := "errand|" + test.expectedPrompt; invocation != expected {
				t.Errorf("invocation: expected %q, actual %q", expected, invocation)
			}
		})
	}
}

func TestToolsFlagRejectsUnknownNames(t *testing.T) {
	for value, expected := range map[string]string{
		"fix the tests": "if this argument is the prompt, put -- before it",
	} {
		t.Run(value, func(t *testing.T) {
			_, _, err := parseCommandLine("-p", "--tools", value)
			assertErrorContains(t, err, expected)
		})
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("expected an error containing %q, actual %v", expected, err)
	}
}
