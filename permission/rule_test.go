package permission_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

func TestParseRules(t *testing.T) {
	for text, expected := range map[string]string{
		"":                                     "[]",
		"Read,Edit , bash(git log *)\r\n":      "[Read Edit Bash(git log *)]",
		"Bash(cut -d, -f1) Grep":               "[Bash(cut -d, -f1) Grep]",
		"run_shell(echo $(date), x),Task":      "[Bash(echo $(date), x) Agent]",
		`Bash(echo \)),Bash(*)`:                `[Bash(echo \)) Bash]`,
		"mcp__db,mcp__db__*,deploy":            "[mcp__db mcp__db__* deploy]",
		"WebFetch(domain:x.com),Read(~/{a,b})": "[WebFetch(domain:x.com) Read(~/{a,b})]",

		"Bsh(ls)":                 "did you mean Bash?",
		"Bash(ls":                 "closing parenthesis",
		"Bash(ls)x":               "closing parenthesis",
		"Bash(a (b), Read(c)":     "closing parenthesis",
		"Bash(ls)(rm)":            "closing parenthesis",
		"Bash (ls)":               "immediately precede the parenthesis",
		"Bash(rm\u00a0*)":         "invisible character U+00A0",
		"Bash()":                  "empty",
		"Read([a)":                "not a valid glob",
		"WebFetch(https://x.com)": "domain:example.com",
		"mcp__db(x)":              "takes no pattern",
	} {
		rules, err := permission.ParseRules(text, permission.Source{Tools: []string{"deploy"}})
		if actual := fmt.Sprint(rules); actual != expected && (err == nil || strings.HasPrefix(expected, "[") || !strings.Contains(err.Error(), expected)) {
			t.Errorf("%q: expected %s, actual rules %s, error %v", text, expected, actual, err)
		}
	}
}

func TestLenientSourceSkipsOnlyUnknownTools(t *testing.T) {
	lenientSource := permission.Source{Lenient: true}
	rules, err := permission.ParseRules("NotebookEdit(*.ipynb), Read", lenientSource)
	assertEqual(t, "error", nil, err)
	assertEqual(t, "rules", "[Read]", fmt.Sprint(rules))
	if _, err := permission.ParseRules("Bash(rm *", lenientSource); err == nil {
		t.Error("malformed rule: expected an error, actual nil")
	}
}

func TestParseMode(t *testing.T) {
	for _, mode := range permission.Modes() {
		for _, name := range []string{string(mode), strings.ToUpper(string(mode)), mode.ClaudeName()} {
			if actual, err := permission.ParseMode(name); actual != mode {
				t.Errorf("ParseMode(%q): expected %s, actual %s, error %v", name, mode, actual, err)
			}
		}
	}
	for alias, expected := range map[string]permission.Mode{"Read-Only": permission.Plan, "manual": permission.Supervise, "auto_edit": permission.AcceptEdits} {
		if actual, _ := permission.ParseMode(alias); actual != expected {
			t.Errorf("ParseMode(%q): expected %s, actual %s", alias, expected, actual)
		}
	}
	_, err := permission.ParseMode("sandbox")
	assertContains(t, "error for an unknown mode", "did you mean sandboxed?", fmt.Sprint(err))
}

// Every parsed rule must round-trip through String, and evaluating it must not panic.
func FuzzParseRules(f *testing.F) {
	for _, seed := range []string{"Read,Edit", `Bash(a \) (b, c):*)`, "Read(//a/**/{b,c}) Edit(~/[x])", "WebFetch(domain:*.x)", "mcp__a__*", "Bash(("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := permission.ParseRules(text, permission.Source{})
		if err != nil {
			return
		}
		for _, rule := range rules {
			if reparsedRules, err := permission.ParseRules(rule.String(), permission.Source{}); len(reparsedRules) != 1 || reparsedRules[0].String() != rule.String() {
				t.Fatalf("round trip: expected %q, actual %q, error %v", rule, reparsedRules, err)
			}
		}
		gate := permission.New(permission.Config{Cwd: "/no/such/dir", Allow: rules, Deny: rules})
		gate.Evaluate("Bash", []tool.Access{{Kind: tool.Exec, Target: "cat a/b; ls $x"}, {Kind: tool.Fetch, Target: "http://x"}})
	})
}

func TestParseRulesSuggestsBashRuleForCommand(t *testing.T) {
	const expected = "write 'Bash(git push *)'"
	if _, err := permission.ParseRules("git push", permission.Source{}); err == nil || !strings.HasSuffix(err.Error(), expected) {
		t.Errorf("expected an error ending in %q, actual %v", expected, err)
	}
}
