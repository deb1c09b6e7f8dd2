package filetool

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
)

func TestGrepAppliesExcludesFileLikeGit(t *testing.T) {
	testenv.RequireProgram(t, "git")
	for name, test := range map[string]struct{ config, expected string }{
		"default file":        {"", "a.txt b.included"},
		"include":             {"[include]\npath = conf/included\n", "a.txt c.default"},
		"overridden include":  {"[include]\npath = conf/included\n[core]\nexcludesFile =\n", "a.txt b.included c.default"},
		"true includeIf":      {"[includeIf \"onbranch:main\"]\npath = ~/conf/included\n", "a.txt c.default"},
		"false includeIf":     {"[includeIf \"gitdir:/elsewhere/\"]\npath = ~/conf/included\n", "a.txt b.included"},
		"similar section key": {"[core \"sub\"]\nexcludesFile = ~/conf/patterns\n", "a.txt b.included"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, fileMap{"a.txt": "needle", "b.included": "needle", "c.default": "needle"})
			w.Home = pathutil.ResolveIfExists(t.TempDir())
			env := []string{"HOME=" + w.Home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
			w.Getenv = func(name string) string { return process.Getenv(env, name) }
			testenv.WriteFiles(t, w.Home, map[string]string{
				".gitconfig": test.config, ".config/git/ignore": "*.default\n",
				"conf/included": "[core]\nexcludesFile = ~/conf/patterns\n", "conf/patterns": "*.included\n",
			})
			cmd := exec.Command("sh", "-c", "git init -q -b main && git grep --untracked -l needle")
			cmd.Dir = w.Dir
			cmd.Env = env
			gitOutput, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			for program, output := range map[string]string{"git grep": string(gitOutput), "Grep": w.callTool(w.Grep(), toolArgs{"pattern": "needle"})} {
				if actual := strings.Join(slices.Sorted(strings.FieldsSeq(output)), " "); actual != test.expected {
					t.Errorf("%s: expected %q, actual %q", program, test.expected, actual)
				}
			}
		})
	}
}
