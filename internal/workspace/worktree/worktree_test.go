//go:build unix

package worktree_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/internal/workspace/worktree"
)

type fixture struct {
	*testing.T
	worktree.Config
	env []string
}

func newFixture(t *testing.T, script string) *fixture {
	t.Parallel()
	testenv.RequireProgram(t, "git")
	base, _ := filepath.EvalSymlinks(t.TempDir())
	f := &fixture{T: t, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + base}}
	host := git.NewHost(f.env)
	t.Cleanup(func() { host.Close() })
	f.Config = worktree.Config{
		Source: git.Repo{Root: filepath.Join(base, "repo"), Launcher: host}, TreesDir: filepath.Join(base, "trees"), Branch: "work",
		Hidden: func(path string) bool { return filepath.Base(path) == ".env" },
	}
	f.runScript(base, "git init -q repo; cd repo\n"+script)
	return f
}

func (f *fixture) runScript(dir, script string) string {
	f.Helper()
	cmd := exec.Command("bash", "-ec", `commit() { git add -A && git -c user.name=a -c user.email=a@example.com commit -qm x; }; `+script)
	cmd.Dir = dir
	cmd.Env = f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Errorf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// runInNewTree runs script in a new tree, commits the files in names, and returns the script's output.
func (f *fixture) runInNewTree(config worktree.Config, script string, names ...string) string {
	f.Helper()
	tree, err := worktree.Create(f.Context(), config)
	if err != nil {
		f.Error(err)
		return ""
	}
	out := strings.ReplaceAll(f.runScript(tree.Root, script), tree.Root, "TREE")
	if _, err := tree.Commit(f.Context(), names, []string{"withheld"}, "work"); err != nil {
		f.Error(err)
	}
	if err := tree.Remove(); err != nil {
		f.Error(err)
	}
	return out
}

func (f *fixture) assertOutput(script, expected string) {
	f.Helper()
	if actual := f.runScript(f.Source.Root, script); actual != expected {
		f.Errorf("%s:\nexpected %q\n  actual %q", script, expected, actual)
	}
}

func TestConcurrentTrees(t *testing.T) {
	f := newFixture(t, `echo 1 >a; commit`)
	var group sync.WaitGroup
	for worker := range 16 {
		group.Go(func() {
			for round := range 2 {
				config := f.Config
				config.Branch = fmt.Sprintf("work/%d-%d", worker, round)
				f.runInNewTree(config, "echo "+config.Branch+" >a", "a")
			}
		})
	}
	group.Wait()
	f.assertOutput(`git fsck; for b in $(git branch --list 'work/*'); do test "$(git show $b:a)" = $b && echo; done; find ../trees -mindepth 2 -type d`, strings.Repeat("\n", 32))
}

func TestCommitInEachRepositoryState(t *testing.T) {
	for name, c := range map[string]struct{ before, expected string }{
		"clean":         {`echo 1 >a; commit`, "a new"},
		"no commit yet": {`echo 1 >a`, "a new"},
		"empty":         {``, "new"},
		"deleted":       {`echo 1 | tee a b; commit; rm b`, "a new"},
		"hidden":        {`echo 1 >a; commit; echo 1 >.env`, "a new"},
		"autocrlf":      {`git config core.autocrlf true; echo 1 >a; commit`, "a new"},
		"sha256":        {`rm -rf .git; git init -q --object-format=sha256; echo 1 >a; commit`, "a new"},
		"split index":   {`echo 1 >a; commit; git update-index --split-index; echo 2 >b`, "a b new"},
		"submodule":     {`mkdir s; (cd s; git init -q; echo 1 >f; commit); commit; echo 2 >s/f`, "new s"},
		"shallow":       {`echo 1 >a; commit; echo 2 >a; commit; cd ..; mv repo full; git clone -q --depth 1 file://$PWD/full repo`, "a new"},
		"linked":        {`echo 1 >a; commit; cd ..; mv repo main; git -C main worktree add -q ../repo`, "a new"},
		"sparse":        {`mkdir d e; echo 1 | tee d/f e/f; commit; git sparse-checkout set --sparse-index d`, "d/f e/f new"},
		"conflicted":    {`echo 1 >a; commit; echo 2 >a; git -c user.name=a -c user.email=a@b stash -q; echo 3 >a; commit; ! git stash pop`, "a new"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.before)
			f.runInNewTree(f.Config, `printf 'x\r\n' >new; git status --short`, "new")
			f.assertOutput(`git fsck --no-dangling 2>/dev/null; echo $(git ls-tree -r --name-only work)`, c.expected+"\n")
			if name == "autocrlf" {
				f.assertOutput(`git cat-file blob work:new`, "x\n")
			}
		})
	}
}

func TestBranchContainsExactlyTheChanges(t *testing.T) {
	const (
		ignored   = `echo a >.gitignore; commit`
		submodule = `git init -q s; (cd s; echo 1 >f; commit; echo 2 >f; commit); commit`
		toLink    = `mv d real; ln -s real d`
	)
	for name, c := range map[string]struct{ before, run, names, expected string }{
		"a file untracked":                {ignored, `git rm -q --cached a`, "", "D a"},
		"a file untracked, and committed": {ignored, `git rm -q --cached a; commit`, "", "D a"},
		"a hidden file untracked":         {`echo 1 >.env; commit`, `echo .env >.gitignore; git rm -q --cached .env`, ".gitignore", "D .env A .gitignore"},
		"line endings renormalized":       {`printf '1\r\n' >a; commit`, `echo '* text=auto' >.git/info/attributes; git add --renormalize .; commit; echo '* text=auto' >.gitattributes`, ".gitattributes", "A .gitattributes M a"},
		"an index-only mode change":       {`git config core.filemode false`, `git update-index --chmod=+x a`, "", "M a"},
		"a submodule moved":               {submodule, `git -C s checkout -q HEAD~; commit`, "", "M s"},
		"a commit reverted in the tree":   {``, `echo 2 | tee a new; commit; echo 1 >a; rm new; echo 1 >b`, "b", "A b"},
		"the user's uncommitted edits":    {`echo 2 | tee a u; rm d/f`, `echo 1 >b; git add b`, "b", "M a A b D d/f A u"},
		"private files, staged": {
			`echo 'encrypted filter=x' >.gitattributes; echo 1 | tee .env encrypted; commit; echo 2 | tee .env encrypted`, `echo 1 | tee b withheld; git add -A`, "b", "A b",
		},
		"the run links a directory":  {``, toLink, "d d/f d/l real/f real/l", "A d D d/f D d/l A real/f A real/l"},
		"the user links a directory": {toLink, `echo 2 >a`, "a", "M a A d D d/f D d/l A real/f A real/l"},
		"an absolute link":           {`ln -s "$PWD/a" l; commit`, `echo 2 >l; git add -A`, "a", "M a"},
		"a split index, staged":      {`git config splitIndex.maxPercentChange 100; git update-index --split-index; touch b c; git add b c`, `touch e; git add e`, "e", "A b A c A e"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, `mkdir d; echo 1 | tee a d/f; ln -s f d/l; commit; `+c.before)
			f.runInNewTree(f.Config, c.run, strings.Fields(c.names)...)
			f.assertOutput(`git fsck --no-dangling 2>&1; echo $(git diff --name-status --no-renames HEAD work)`, c.expected+"\n")
		})
	}
}

func TestRunWithoutChangesCreatesNoBranch(t *testing.T) {
	f := newFixture(t, `echo 1 >a; commit; echo 2 | tee a u`)
	f.runInNewTree(f.Config, `git status; git add -A`)
	f.assertOutput(`git branch --list work`, "")
}

func TestConfiguredProgramsAreNotExecuted(t *testing.T) {
	const configurePrograms = `for hook in post-index-change reference-transaction post-checkout; do mkdir -p .git/hooks; cp ~/prog .git/hooks/$hook; done
		for key in core.fsmonitor filter.x.clean filter.x.smudge gpg.program; do git config $key ~/prog; done; git config commit.gpgsign true`
	f := newFixture(t, `echo 1 | tee a encrypted; echo 'encrypted filter=x' >.gitattributes; commit; echo clear >encrypted
		printf '#!/bin/sh\ntouch ~/ran; cat\n' >~/prog; chmod +x ~/prog; `+configurePrograms)
	f.runInNewTree(f.Config, `echo 2 >a; `+configurePrograms, "a")
	f.runInNewTree(f.Config, `grep -q 2 a; echo 3 >a`, "a")
	f.assertOutput(`test ! -e ~/ran; git cat-file blob work:encrypted; git cat-file blob work:a`, "1\n3\n")
}

func TestDependencyPathsAreRelocated(t *testing.T) {
	f := newFixture(t, `printf 'env\nnode_modules\ngen\nout\n' >.gitignore; printf '\xef\xbb\xbfgen/\r\n\r\n' >.worktreeinclude; commit
		mkdir -p env/bin env/lib/site-packages pkg/node_modules gen out; touch env/pyvenv.cfg gen/f out/f pkg/node_modules/.env
		echo "#!$PWD/env/bin/python" >env/bin/tool; echo "$PWD/src:$PWD-other" >env/lib/site-packages/p.pth; ln -s "$PWD/gen" pkg/node_modules/l`)
	actual := f.runInNewTree(f.Config, `cat env/bin/tool env/lib/site-packages/p.pth; readlink pkg/node_modules/l; ls -A pkg/node_modules; ls`)
	if expected := "#!TREE/env/bin/python\nTREE/src:" + f.Source.Root + "-other\nTREE/gen\nl\nenv\ngen\npkg\n"; actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestCopyHasSameStatusAsSource(t *testing.T) {
	for name, edit := range map[string]string{
		"nothing": ``, "content": `echo 2 >a`, "content, with the old time": `cp -p a ../a; echo 2 >a; touch -r ../a a`, "mode": `chmod +x a`,
		"staged": `echo 2 >a; git add a`, "intent to add": `touch n; git add -N n`, "only the time": `touch -t 200001010000 a`,
		"version 4": `git update-index --index-version 4; echo 2 >d/b`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, `mkdir d; echo 1 | tee a d/b x; chmod +x x; commit; touch -t 200101010000 .git/index; `+edit)
			const changes = `git diff-files --name-status; git diff --cached --name-status`
			actual := f.runInNewTree(f.Config, changes+`; echo 3 >new`, "new")
			f.assertOutput(`git update-index -q --refresh; `+changes, actual)
			f.assertOutput(`git fsck --no-dangling 2>&1; git diff --name-status work~ work; git diff --name-status work~`, "A\tnew\n")
		})
	}
}

func TestRepeatedCommitsMatchWorkTree(t *testing.T) {
	f := newFixture(t, `echo 1 >a; commit`)
	tree, err := worktree.Create(t.Context(), f.Config)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ script, changed string }{{`echo 2 | tee a b`, "a b"}, {`echo 1 >a; echo 3 >b`, "b"}, {`rm b`, ""}} {
		f.runScript(tree.Root, step.script)
		if _, err := tree.Commit(t.Context(), strings.Fields(step.changed), nil, "work"); err != nil {
			t.Fatal(err)
		}
		f.assertOutput(`git fsck --no-dangling 2>&1; echo $(git diff --name-only HEAD work)`, step.changed+"\n")
	}
}

func TestSweepRemovesOnlySelectedUnlockedTrees(t *testing.T) {
	f := newFixture(t, `echo 1 >a; commit`)
	for _, branch := range []string{"locked", "retained", "expired"} {
		f.Branch = branch
		tree, err := worktree.Create(t.Context(), f.Config)
		if err != nil {
			t.Fatal(err)
		}
		defer tree.Keep()
		if branch != "locked" {
			tree.Keep()
		}
	}
	worktree.RemoveUnlocked(f.TreesDir, func(branch string) bool { return branch != "retained" })
	f.assertOutput(`for tree in ../trees/*/*/tree/repo; do git -C $tree branch --show-current; done`, "locked\nretained\n")
}

func TestCommitReportsUnmergedRefs(t *testing.T) {
	const side = `git checkout -qb side; echo 2 >a; commit; git checkout -q work; `
	for name, c := range map[string]struct{ run, expected string }{
		"none":            {`echo 2 >a; commit`, ""},
		"a branch":        {side, "refs/heads/side"},
		"a packed branch": {side + `git pack-refs --all`, "refs/heads/side"},
		"a merged branch": {side + `git merge -q side`, ""},
		"its own branch":  {`echo 2 >a; commit; git checkout -q --detach HEAD~`, "refs/heads/work"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, `echo 1 >a; commit`)
			tree, err := worktree.Create(t.Context(), f.Config)
			if err != nil {
				t.Fatal(err)
			}
			defer tree.Keep()
			f.runScript(tree.Root, c.run)
			omitted, err := tree.Commit(t.Context(), nil, nil, "work")
			if err != nil {
				t.Fatal(err)
			}
			if actual := strings.Join(omitted, " "); actual != c.expected {
				t.Errorf("omitted refs: expected %q, actual %q", c.expected, actual)
			}
		})
	}
}
