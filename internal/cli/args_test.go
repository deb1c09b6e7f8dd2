package cli

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// parseCommandLine parses args without running a command. invocation is the selected
// command's name and its positional arguments, joined with "|".
func parseCommandLine(args ...string) (values *flagValues, invocation string, err error) {
	a := &app{}
	root := a.newRootCommand()
	var stub func(*cobra.Command)
	stub = func(cmd *cobra.Command) {
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = func(cmd *cobra.Command, positionalArgs []string) error {
			invocation = strings.Join(slices.Insert(positionalArgs, 0, cmd.Name()), "|")
			return nil
		}
		for _, subcommand := range cmd.Commands() {
			stub(subcommand)
		}
	}
	stub(root)
	args, err = a.normalizeArgs(root, args)
	if err == nil {
		root.SetArgs(args)
		err = root.Execute()
	}
	return &a.flags, invocation, err
}

// parseFlagsOnly parses args, and asserts that there is no error and no positional argument.
func parseFlagsOnly(t *testing.T, args []string) *flagValues {
	t.Helper()
	values, invocation, err := parseCommandLine(args...)
	if err != nil {
		t.Errorf("%q: expected no error, actual %v", args, err)
	}
	if invocation != "errand" {
		t.Errorf("%q: expected invocation %q, actual %q", args, "errand", invocation)
	}
	return values
}

func TestFlagsDoNotConsumePrompt(t *testing.T) {
	for _, test := range []struct {
		args     []string
		expected string
	}{
		{[]string{"fix", "-m", "opus", "it", "-p"}, "errand|fix|it"},
		{[]string{"-p", "models"}, "errand|models"},
		{[]string{"-cp", "run", "tests"}, "errand|run|tests"},
		{[]string{"doctor", "the", "tests", "-p"}, "errand|doctor|the|tests"},
		{[]string{"run", "models"}, "run|models"},
		{[]string{"-m", "doctor", "run", "-p", "x"}, "run|x"},
		{[]string{"-C", ".", "models", "opus"}, "models|opus"},
		{[]string{"-p", "- one\n- two"}, "errand|- one\n- two"},
		{[]string{"-p", "--", "--json"}, "errand|--json"},
		{[]string{"-p", "why?", "-"}, "errand|why?|-"},
		{[]string{"-p", "--append-system-prompt", "-p", "x"}, "errand|x"},
	} {
		_, actual, err := parseCommandLine(test.args...)
		if err != nil {
			t.Errorf("%q: expected no error, actual %v", test.args, err)
		}
		if actual != test.expected {
			t.Errorf("%q: expected %q, actual %q", test.args, test.expected, actual)
		}
	}
}

func TestFlagAliasesAreEquivalent(t *testing.T) {
	for _, aliasGroups := range [][]string{
		{"--system-prompt x", "--system x"},
		{"--output-format json", "--json", "-json", "--output-format=text --json"},
		{"--print", "-p", "-print"},
		{"--output-format events", "--format json"},
		{"--model a", "-m a", "-ma", "-model a", "-model=a", "-m b --model=a"},
		{"--base-url u", "--backend u"},
		{"--reasoning max", "--effort MAX"},
		{"--permission-mode plan", "--mode read-only", "--godmode --mode PLAN"},
		{"--allow Read", "--allowed-tools Read", "--allowedTools=Read"},
		{"--deny Read", "--disallowed-tools Read", "--disallowedTools Read"},
		{"--deny Bash,Edit,mcp__db,Read(.env) -p", "--disallowedTools Bash Edit mcp__db Read(.env) -p"},
		{"--thinking disabled", "--reasoning off", "--max-thinking-tokens 0"},
		{"--godmode", "--dangerously-skip-permissions", "--yes", "--permission-mode bypassPermissions"},
		{"--max-cost 0.5", "--max-budget-usd $0.50"},
		{"--max-time 1.5", "--max-time 90s"},
		{"--resume a", "-r a", "--session a"},
		{"--fork", "--fork-session"},
		{"--settings a", "--config a"},
	} {
		expected, _, _ := parseCommandLine(strings.Fields(aliasGroups[0])...)
		if reflect.DeepEqual(expected, &flagValues{}) {
			t.Errorf("%s: expected a flag value to be set, actual %+v", aliasGroups[0], expected)
		}
		for _, aliasArgs := range aliasGroups {
			actual := parseFlagsOnly(t, strings.Fields(aliasArgs))
			if !reflect.DeepEqual(actual, expected) {
				t.Errorf("%s: expected %+v, actual %+v", aliasArgs, expected, actual)
			}
		}
	}
}

func TestSuggestCommandDetectsTypos(t *testing.T) {
	root := (&app{}).newRootCommand()
	root.InitDefaultHelpCmd()
	for line, expected := range map[string]string{
		"dcotor": "doctor", "Doctor": "doctor", "lgoin openai": "login", "logot": "logout", "bach tasks.jsonl": "batch", "server": "serve",
		"hlep": "help", "sesions rm a b": "sessions", "auth login openai": "login", "mcp add db": "doctor", "exec fix it": "run",
		"continue": "--continue", "resume 3f9a1c0b": "--resume", "man": "help", "continue the refactoring": "",
		"test": "", "test it": "", "merge main": "", "hello": "", "model the schema": "", "fix it": "", "lint": "", "doctor": "",
	} {
		if actual := suggestCommand(root, strings.Fields(line)); actual != expected {
			t.Errorf("%s: expected %q, actual %q", line, expected, actual)
		}
	}
}

func TestHelpShowsNoGoTypes(t *testing.T) {
	for _, command := range Describe().Commands {
		for _, flag := range command.LocalFlags {
			if flag.Value != strings.ToUpper(flag.Value) {
				t.Errorf("%s %s: expected an uppercase placeholder, actual %q", command.Usage, flag.Names, flag.Value)
			}
		}
	}
}

func TestAdoptReadsFileFlags(t *testing.T) {
	path := filepath.Join(t.TempDir(), "system.txt")
	if err := os.WriteFile(path, []byte("\uFEFFBe brief."), 0o600); err != nil {
		t.Fatal(err)
	}
	root := &cobra.Command{Use: "fleet"}
	runner := &cobra.Command{Use: "worker", Run: func(*cobra.Command, []string) {}}
	root.AddCommand(runner)
	options := Adopt(root, runner)
	root.SetArgs([]string{"worker", "--system-prompt-file", path})
	if err := root.Execute(); err != nil {
		t.Fatalf("expected no error, actual %v", err)
	}
	if expected := "Be brief."; options.SystemPrompt != expected {
		t.Errorf("SystemPrompt: expected %q, actual %q", expected, options.SystemPrompt)
	}
}

func TestUsageErrorsSuggestFix(t *testing.T) {
	for line, expected := range map[string]string{
		"--allowedTool Read":  "did you mean --allowedTools?",
		"--max-turn 3":        "did you mean --max-turns?",
		"--output-format jsn": "did you mean json?",
		"--max-turns 0":       "must be a positive integer",
		"--max-cost NaN":      "such as 0.50",
		"--max-time soon":     "90s",
		"--resume=":           "empty",
		"--model":             "needs an argument",
		"--plugin-dir x":      "--plugin-dir: errand does not support",
	} {
		t.Run(line, func(t *testing.T) {
			_, _, err := parseCommandLine(strings.Fields(line)...)
			assertErrorContains(t, err, expected)
		})
	}
}

func TestAgentSDKFlagsAreHiddenAndAcceptedOrRejected(t *testing.T) {
	acceptedFlags := `--thinking=adaptive --max-thinking-tokens=2048 --thinking-display=summarized --include-hook-events
		--permission-prompt-tool=stdio --permission-prompts=host --setting-sources= --strict-mcp-config --await-initialize
		--initialize-fields=a,b --allow-dangerously-skip-permissions --debug-file=log --managed-settings={}`
	rejectedFlags := `--betas=a --task-budget=9 --resume-session-at=a --resume-drops-turn=a --session-mirror --plugin-dir=a --project-config-root=a`
	flagSet := (&app{}).newRootCommand().Flags()
	for arg := range strings.FieldsSeq(acceptedFlags + " " + rejectedFlags) {
		name, _, _ := strings.Cut(arg, "=")
		// The TypeScript SDK passes --name=value, and the Python SDK passes two arguments.
		for _, args := range [][]string{{arg}, strings.Split(arg, "=")} {
			if strings.Contains(rejectedFlags, arg) {
				_, _, err := parseCommandLine(args...)
				assertErrorContains(t, err, name+": errand does not support")
			} else {
				parseFlagsOnly(t, args)
			}
		}
		if !flagSet.Lookup(name[2:]).Hidden {
			t.Errorf("%s: expected a hidden flag, actual visible", name)
		}
	}
}

func TestCompletionOmitsShellMetacharacters(t *testing.T) {
	actual := filterShellSafe([]string{"ollama/qwen3:8b", "ollama/$(date)", "a`b`", "a\nb", "3f9a\tcosts $2"})
	if expected := []string{"ollama/qwen3:8b", "3f9a\tcosts $2"}; !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
