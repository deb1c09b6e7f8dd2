package errand_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/tool"
)

// newRepositoryOptions is newIsolatedOptions with a git repository as the workspace.
func newRepositoryOptions(t *testing.T, steps ...llmtest.Step) errand.Options {
	testenv.RequireProgram(t, "git")
	options, _ := newIsolatedOptions(t, steps...)
	options.Dir, _ = filepath.EvalSymlinks(options.Dir)
	gitInit := exec.Command("git", "init", "-q", options.Dir)
	gitInit.Env = options.Env
	if err := gitInit.Run(); err != nil {
		t.Fatal(err)
	}
	return options
}

func TestApprovablePathIsRelocatedToWorktree(t *testing.T) {
	options := newRepositoryOptions(t, llmtest.Call("Write", `{"file_path":"a.md","content":"a"}`), llmtest.Say("done").Always())
	options.Worktree = true
	options.Approvable = []string{"Edit(/" + filepath.ToSlash(options.Dir) + "/a.md)"}
	options.CanUseTool = func(context.Context, errand.Question) (errand.Permit, error) { return errand.Permit{Allow: true}, nil }
	assertEqual(t, "FilesChanged", []string{"a.md"}, errand.Run(t.Context(), "task", options).FilesChanged)
}

func TestWorktreeDoesNotModifySetup(t *testing.T) {
	options := newRepositoryOptions(t)
	options.Worktree = true
	setup := prepareSetup(t, options)
	worktreeDirs := map[string]bool{}
	for range 2 {
		a, err := setup.Start(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = a.Close() })
		worktreeDirs[a.Info().Dir] = true
	}
	assertEqual(t, "distinct worktree count", 2, len(worktreeDirs))
	assertEqual(t, "an agent uses the original directory", false, worktreeDirs[options.Dir])
	assertEqual(t, "options after both starts", prepareSetup(t, options).Options(), setup.Options())
}

func TestFilesChangedIncludesUndeclaredWriteOfCustomTool(t *testing.T) {
	options := newRepositoryOptions(t, llmtest.Call("Generate", `{}`), llmtest.Say("done"))
	options.CustomTools = []tool.Tool{tool.New(tool.Def[struct{}]{
		Name: "Generate",
		Needs: func(struct{}) ([]tool.Access, error) {
			return []tool.Access{{Kind: tool.Write, Target: filepath.Join(options.Dir, "declared")}}, nil
		},
		Run: func(context.Context, *tool.Call, struct{}) (tool.Result, error) {
			return tool.Result{}, os.WriteFile(filepath.Join(options.Dir, "undeclared"), nil, 0o600)
		},
	})}
	assertEqual(t, "FilesChanged", []string{"undeclared"}, errand.Run(t.Context(), "task", options).FilesChanged)
}
