//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// fileTree maps relative paths to their modes and contents.
type fileTree map[string]string

func (f *fixture) readFileTree(dir string) fileTree {
	found := fileTree{}
	f.requireNoError(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return filepath.SkipDir
		case entry.IsDir():
			return nil
		}
		content, _ := os.Readlink(path)
		if content == "" {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		info, err := entry.Info()
		found[path[len(dir)+1:]] = fmt.Sprintf("%v %q", info.Mode(), content)
		return err
	}))
	return found
}

func (f fileTree) listDifferences(otherTree fileTree) (names []string) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(f)), slices.Collect(maps.Keys(otherTree))) {
		if f[name] != otherTree[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *fixture) runBash(script string) string {
	f.t.Helper()
	cmd := exec.Command("bash", "-ec", `umask 022; commit() { git add -A && git commit -qm x; }; `+script)
	cmd.Dir = f.workDir
	cmd.Env = f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// generateRandomSteps returns random Write and Bash calls, some of which fail, and a description of each.
func generateRandomSteps(rng *rand.Rand) (steps []llmtest.Step, descriptions []string) {
	names := []string{"a", "crlf", "tool", "link", "d", "d/e", "d/f g", "edited", "staged", "untracked", "new", "new/deep/er"}
	commands := []string{
		`echo N >>A`, `printf 'N\r\n' >A`, `rm -r A`, `mv A B`, `cp A B`, `test -f A && chmod +x A`, `rm -r A; ln -s a A`,
		`rm -r A; mkdir A; echo N >A/e`, `touch A`, `git add -A`, `git checkout -- A`, `git rm -rf A`, `git rm -r --cached A`, `git add A`,
	}
	edits := 1 + rng.IntN(3)
	for n := range 2 + rng.IntN(7) {
		a := names[rng.IntN(len(names))]
		b := names[rng.IntN(len(names))]
		if rng.IntN(4) < edits {
			steps = append(steps, llmtest.Call("Read", map[string]string{"file_path": a}).Call("Write", map[string]string{"file_path": a, "content": fmt.Sprintln(n)}))
			descriptions = append(descriptions, "Write "+a)
			continue
		}
		command := strings.NewReplacer("-A", "-A", "A", strconv.Quote(a), "B", strconv.Quote(b), "N", fmt.Sprint(n)).Replace(commands[rng.IntN(len(commands))])
		steps = append(steps, llmtest.Call("Bash", map[string]string{"command": "(" + command + ")"}))
		descriptions = append(descriptions, command)
	}
	return steps, descriptions
}

// The same calls run in place, in a killed run, in a worktree and in attempts. files_changed,
// undo, the branch and the patch must match an independent walk of the directory.
func TestTrackedChangesMatchFileTree(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "git")
	const (
		seeds = 2
		fill  = `mkdir d; echo 1 | tee a tool d/e 'd/f g' edited staged; printf 'x\r\ny\r\n' >crlf; chmod +x tool; ln -s d/e link; `
		dirty = `; echo 2 | tee edited staged untracked; git add staged`
	)
	for i, c := range []struct{ name, script string }{
		{"clean", `git init -q; ` + fill + `commit`},
		{"dirty", `git init -q; ` + fill + `commit` + dirty},
		{"no commit", `git init -q; ` + fill},
		{"autocrlf", `git init -q; git config core.autocrlf true; ` + fill + `commit`},
		{"text=auto", `git init -q; echo '* text=auto' >.gitattributes; ` + fill + `commit` + dirty},
		{"linked", `git init -q ~/main; (cd ~/main; ` + fill + `commit); git -C ~/main worktree add -q "$PWD"`},
		{"sparse", `git init -q; ` + fill + `mkdir far; echo 1 >far/f; commit; git sparse-checkout set --sparse-index d new`},
		{"index version 4", `git init -q; git config index.version 4; ` + fill + `commit`},
		{"split index", `git init -q; git config core.splitIndex true; ` + fill + `commit` + dirty},
		{"sha256", `git init -q --object-format=sha256; ` + fill + `commit`},
	} {
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprint(c.name, "/", seed), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				f.runBash(c.script)
				steps, descriptions := generateRandomSteps(rand.New(rand.NewPCG(seed, uint64(i))))
				t.Log(strings.Join(descriptions, "\n"))
				assertChangesMatchFileTree(f, steps)
			})
		}
	}
}

func assertChangesMatchFileTree(f *fixture, steps []llmtest.Step) {
	var shouldStall, hasStalled atomic.Bool
	f.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		switch {
		case r.Turn() < len(steps):
			return steps[r.Turn()]
		case shouldStall.Swap(false):
			hasStalled.Store(true)
			return llmtest.Say("never").Break(llmtest.StallBefore)
		}
		return llmtest.Say("done")
	}).Always())
	buildArgs := func(extraArgs ...string) []string {
		return append([]string{"-p", "work", "--json", "--permission-mode", "bypassPermissions"}, extraArgs...)
	}
	const index = `git ls-files --stage -t`
	treeBefore := f.readFileTree(f.workDir)
	stagedIndex := f.runBash(index)
	assertTree := func(stage string, expected fileTree) {
		if actual := f.readFileTree(f.workDir); !maps.Equal(actual, expected) {
			f.fatalf("%s, %q differ: expected\n%v\nactual\n%v", stage, actual.listDifferences(expected), expected, actual)
		}
	}
	runUndo := func(stage string) {
		if !maps.Equal(f.readFileTree(f.workDir), treeBefore) || f.runBash(index) != stagedIndex {
			f.runErrand(0, "undo")
		}
		assertTree("after undoing "+stage, treeBefore)
		if actual := f.runBash(index); actual != stagedIndex {
			f.fatalf("index after undoing %s: expected\n%s\nactual\n%s", stage, stagedIndex, actual)
		}
	}
	assertFilesChanged := func(stage string, r *errandProcess, treeAfter fileTree) {
		var reportedPaths []string
		for _, name := range r.parseResult().Get("files_changed").Array() {
			reportedPaths = append(reportedPaths, name.String())
		}
		if expected := treeBefore.listDifferences(treeAfter); !slices.Equal(reportedPaths, expected) {
			f.fatalf("files_changed %s: expected %q, actual %q", stage, expected, reportedPaths)
		}
	}

	patch := f.resolvePath("~/work.patch")
	worktreeRun := f.runErrand(0, buildArgs("--worktree", "--patch", patch)...)
	assertTree("after a worktree", treeBefore)

	r := f.runErrand(0, buildArgs()...)
	treeAfter := f.readFileTree(f.workDir)
	assertFilesChanged("in place", r, treeAfter)
	assertFilesChanged("in a worktree", worktreeRun, treeAfter)
	const tree = `cp -p "$(git rev-parse --git-path index)" ~/index 2>/dev/null || true
		export GIT_INDEX_FILE=~/index; git add -A --sparse 2>/dev/null; git ls-tree -r $(git write-tree)`
	if branch := worktreeRun.parseResult().Get("branch").String(); branch != "" || !maps.Equal(treeBefore, treeAfter) {
		actual := f.runBash(`git fsck --no-dangling 2>/dev/null; git ls-tree -r ` + branch)
		if expected := f.runBash(tree); actual != expected {
			f.fatalf("tree of the branch: expected\n%s\nactual\n%s", expected, actual)
		}
	}
	runUndo("a run")

	shouldStall.Store(true)
	r = f.newProcess(buildArgs()...).start()
	r.waitFor("the last tool call to finish", hasStalled.Load)
	r.sendSignal(os.Kill)
	r.expectExit(killedExitCode)
	runUndo("a killed run")

	r = f.runErrand(0, buildArgs("--attempts", "2", "--check", "true")...)
	assertTree("after attempts", treeAfter)
	assertFilesChanged("after attempts", r, treeAfter)
	runUndo("attempts")

	f.runBash(`git -c core.autocrlf=false apply --allow-empty --whitespace=nowarn ` + patch)
	assertTree("after the patch", treeAfter)
}
