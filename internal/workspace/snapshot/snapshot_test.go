//go:build unix

package snapshot_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/internal/workspace/snapshot"
)

type fixture struct {
	*testing.T
	snapshot.Config
	env []string
}

// newFixture creates a repository and runs script in it.
func newFixture(t *testing.T, script string) *fixture {
	t.Parallel()
	testenv.RequireProgram(t, "git")
	base, _ := filepath.EvalSymlinks(t.TempDir())
	f := &fixture{T: t, Root: filepath.Join(base, "repo"), Store: filepath.Join(base, "store")}
	f.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + base, "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com"}
	host := git.NewHost(f.env)
	t.Cleanup(func() { host.Close() })
	f.Git = host
	f.Env = f.env
	f.Skip = func() []string { return nil }
	f.requireNoError(os.Mkdir(f.Root, 0o777))
	f.runScript("git init -q\n" + script)
	return f
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) runScript(script string) string {
	f.Helper()
	// Git and snapshots ignore the stat data of files that are not older than the index. advance_clock
	// waits for the next timestamp and then touches the index.
	const helpers = `commit() { git add -A && git commit -qm x; }; advance_clock() { touch ../a; until touch ../b; [ ../b -nt ../a ]; do :; done; touch .git/index; }; `
	cmd := exec.Command("bash", "-ec", helpers+script)
	cmd.Dir = f.Root
	cmd.Env = f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (f *fixture) assertOutput(script, expected string) {
	f.Helper()
	if actual := f.runScript(script); actual != expected {
		f.Errorf("%s:\nexpected %q\n  actual %q", script, expected, actual)
	}
}

func (f *fixture) readTree() map[string]string {
	files := map[string]string{}
	f.requireNoError(filepath.WalkDir(f.Root, func(path string, entry fs.DirEntry, err error) error {
		if entry.Name() == ".git" && entry.IsDir() {
			return filepath.SkipDir
		}
		if info, _ := entry.Info(); !entry.IsDir() {
			link, _ := os.Readlink(path)
			if link == "" {
				data, _ := os.ReadFile(path)
				link = string(data)
			}
			files[path[len(f.Root):]] = fmt.Sprintf("%v %q", info.Mode(), link)
		}
		return err
	}))
	return files
}

func (f *fixture) assertTree(expected map[string]string) {
	f.Helper()
	if !maps.Equal(f.readTree(), expected) {
		f.Fatalf("tree:\nexpected %v\n  actual %v", expected, f.readTree())
	}
}

func (f *fixture) recordScript(script string) snapshot.Changes {
	f.Helper()
	s := f.takeSnapshot()
	f.runScript(script)
	return f.finishSnapshot(s)
}

func (f *fixture) takeSnapshot() *snapshot.Snapshot {
	f.Helper()
	s := snapshot.New(f.Config)
	s.BeginChange(f.Context())()
	f.requireNoError(s.FullTreeErr())
	return s
}

func (f *fixture) finishSnapshot(s *snapshot.Snapshot) snapshot.Changes {
	f.Helper()
	changes, err := s.Finish(f.Context())
	f.requireNoError(err)
	return changes
}

func (f *fixture) undoSnapshot() snapshot.UndoResult {
	f.Helper()
	undoResult, err := snapshot.Undo(f.Context(), f.Store, f.Git, false)
	f.requireNoError(err)
	if undoResult.Incomplete {
		f.Fatalf("expected a complete undo, actual notes %q", undoResult.Notes)
	}
	return undoResult
}

func TestUndoRestoresEveryByteAndTheIndex(t *testing.T) {
	for name, c := range map[string]struct{ setupScript, run string }{
		"staged and unstaged":     {`echo 1 >a; echo 1 >b; echo 1 >c; commit; echo 2 >a; git add a; echo 3 >a; echo u >u; echo n >n; git add -N n`, `echo 4 >a; rm b u; mkdir d; mv c d/; git add -A`},
		"no commit yet":           {`echo 1 >a; git add a; echo 2 >a`, `echo 3 >a; git add a`},
		"no index yet":            {`echo 1 >a`, `echo 3 >a; git add a`},
		"modes":                   {`echo 1 >a; echo 2 >b; chmod 600 a; commit`, `rm a; chmod +x b`},
		"types":                   {`echo 1 >a; mkdir d; echo 2 >d/f; ln -s a l; commit`, `rm -r a d l; mkdir -p a/e; echo 1 >a/e/f; ln -s a d; echo 3 >l`},
		"autocrlf":                {`git config core.autocrlf true; printf 'a\r\nb\r\n' >crlf; printf 'a\r\nb\n' >mixed; printf 'a\nb\n' >lf; commit`, `rm crlf mixed lf`},
		"autocrlf disabled later": {`printf 'a\r\nb\r\n' >crlf; git -c core.autocrlf=true add -A; git commit -qm x`, `rm crlf`},
		"attributes":              {`echo '* text=auto' >.gitattributes; printf 'a\r\nb\n' >mixed; commit`, `rm mixed`},
		"global attributes":       {`mkdir -p ../.config/git; echo '* text' >../.config/git/attributes; printf 'a\r\nb\n' >mixed; commit`, `rm mixed`},
		"untracked attributes":    {`mkdir d; echo .gitattributes >.gitignore; echo 'mixed text' >d/.gitattributes; printf 'a\r\nb\n' >d/mixed; commit`, `rm d/mixed`},
		"attributes in a macro":   {`printf '[attr]m eol=lf\nmixed m\n' >.git/info/attributes; printf 'a\r\nb\n' >mixed; commit`, `rm mixed`},
		"attributes, deleted":     {`echo '* text' >.gitattributes; printf 'a\r\nb\n' >mixed; commit; rm .gitattributes`, `rm mixed`},
		"packed refs":             {`echo 1 >a; commit; git gc -q; echo 2 >a; git add a`, `echo 3 >a; git add a`},
		"filter":                  {`git config filter.r.clean 'tr a-z n-za-m'; echo 'a filter=r' >.gitattributes; echo plain >a; commit`, `echo other >a`},
		"assume-unchanged":        {`echo 1 >a; echo 1 >b; commit; git update-index --assume-unchanged a; git update-index --skip-worktree b; echo 22 | tee a b`, `echo 3 | tee a b`},
		"no longer ignored":       {`mkdir deps logs; echo 1 | tee deps/x logs/a.log; printf 'deps\n*.log\n' >.gitignore; commit; mkdir new; echo 1 | tee new/kept new/a.log`, `rm .gitignore; echo 1 >logs/made`},
		"complex ignore rules":    {`printf '*.log\n!k.log\nl/*\n!l/k\n' >.gitignore; commit; mkdir -p l e/f/g v/b; echo '*' >v/.gitignore; echo 1 | tee k.log l/k l/x :x e/f/g/a.log v/b/x`, `rm .gitignore k.log l/k :x; echo 1 >e/f/g/made`},
		"newly ignored":           {`echo 1 >u`, `echo u >.gitignore; echo 2 >u`},
		"nested":                  {`mkdir s n; (cd s; git init -q; echo 1 >f; commit); commit 2>&1; (cd n; git init -q; echo 1 >f)`, `echo 2 | tee s/f s/g n/f`},
		"index version 4":         {`git config index.version 4; mkdir d; echo 1 >d/aa; echo 2 >d/ab; commit`, `rm -r d`},
		"split index":             {`echo 1 >a; echo 2 >b; commit; git update-index --split-index; echo 3 >a; git add a`, `rm a b`},
		"sha256":                  {`rm -rf .git; git init -q --object-format=sha256; echo 1 >a; commit`, `echo 2 | tee a b`},
		"committed":               {`echo 1 >a; commit; echo 2 >a; git add a`, `echo 3 >a; commit`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.setupScript+"\nif [ -e .git/index ]; then advance_clock; fi")
			const index = `git ls-files -s -v; git cat-file --batch < <(git ls-files -s | grep -v ^160000 | cut -d' ' -f2)`
			treeBefore := f.readTree()
			staged := f.runScript(index)
			if len(f.recordScript(c.run)) == 0 {
				t.Fatal("expected changes, actual none")
			}
			f.runScript(`git reflog expire --expire=now --all; git gc -q --prune=now`)
			f.undoSnapshot()
			f.assertTree(treeBefore)
			if f.runScript(index) != staged {
				t.Errorf("index:\nexpected %s\n  actual %s", staged, f.runScript(index))
			}
			if _, err := snapshot.Undo(t.Context(), f.Store, f.Git, false); !errors.Is(err, snapshot.ErrNothingToUndo) {
				t.Errorf("second undo: expected ErrNothingToUndo, actual %v", err)
			}
		})
	}
}

func TestUndoRefusesToOverwriteLaterChanges(t *testing.T) {
	for name, later := range map[string]string{
		"edit": `echo 3 >a`, "edit of a new file": `echo 3 >new`, "recreated file": `echo 3 >d/f || { mkdir d; echo 3 >d/f; }`,
		"directory replaced by a file": `echo 3 >d`, "staging": `echo 3 >other; git add other`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, `echo 1 >a; mkdir d; echo 1 >d/f; commit`)
			f.recordScript(`echo 2 | tee a new; rm -r d; git add a`)
			f.runScript(later)
			expected := f.readTree()
			_, err := snapshot.Undo(t.Context(), f.Store, f.Git, false)
			if _, ok := errors.AsType[*snapshot.ConflictError](err); !ok {
				t.Fatalf("expected a ConflictError, actual %v", err)
			}
			f.assertTree(expected)
		})
	}
}

func TestConfiguredProgramsAreNotExecuted(t *testing.T) {
	f := newFixture(t, `echo 1 >a; echo 1 >b; echo '* filter=x diff=x' >.gitattributes; commit; echo 2 >b; git add b; echo 3 >b
		printf '#!/bin/sh\ntouch %s/../ran; cat\n' "$PWD" >../prog; chmod +x ../prog
		for hook in post-index-change reference-transaction; do cp ../prog .git/hooks/$hook; done
		for key in core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean filter.x.smudge; do git config $key "$PWD/../prog"; done`)
	const state = `cat .git/index .git/HEAD | cksum; find .git -type f | sort; test ! -e ../ran`
	before := f.runScript(state)
	f.recordScript(`echo 2 >a; rm b`)
	f.undoSnapshot()
	if f.runScript(state) != before {
		t.Errorf("repository state:\nexpected %s\n  actual %s", before, f.runScript(state))
	}
}

func TestOnlyModifiedFilesAreCopied(t *testing.T) {
	f := newFixture(t, `echo clean >a; echo 1 >b; commit; echo dirty >b; advance_clock`)
	s := f.takeSnapshot()
	if actual := f.runScript(`cat ../store/*/????????????????????????????????????????`); actual != "dirty\n" {
		t.Errorf("stored content: expected %q, actual %q", "dirty\n", actual)
	}
	if changes := f.finishSnapshot(s); len(changes) > 0 {
		t.Errorf("expected no changes, actual %q", changes.Names())
	}
	if snapshot.Exists(f.Store) {
		t.Error("snapshot.Exists: expected false, actual true")
	}
}

func TestTimestampOnlyChangeIsIgnored(t *testing.T) {
	f := newFixture(t, `printf 'a\r\nb\r\n' >crlf; touch -t 200001010000 crlf; git -c core.autocrlf=true add -A; git commit -qm x; advance_clock`)
	if changes := f.recordScript(`touch crlf`); len(changes) > 0 {
		t.Errorf("expected no changes, actual %q", changes.Names())
	}
}

func TestLinkedDirectoryIsNotFollowed(t *testing.T) {
	f := newFixture(t, `mkdir d ../outside; echo 1 >d/f; echo private >../outside/f; commit`)
	patch, _, err := f.recordScript(`rm -r d; ln -s ../outside d`).FormatPatch(snapshot.PatchOptions{})
	f.requireNoError(err)
	f.undoSnapshot()
	if strings.Contains(string(patch), "private") {
		t.Errorf("expected a patch without the symlink target's content, actual:\n%s", patch)
	}
	f.assertOutput(`cat d/f ../outside/f`, "1\nprivate\n")
}

func TestPatchApplies(t *testing.T) {
	names := []string{"a", "b c", "d/e", "d/f/g", "é\"\\\t", "-x", "line\nbreak", "trailing "}
	contents := []string{"", "x", "x\n", "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "0\n1\n2\n3\n4\n5\n6\n7\n8\nnine", "1\r\n2\r\n", "1\r\n3\r", "\x00\x01", "caf\xe9\n", "-- a\n\n\\ b\n", strings.Repeat("\x00\xfe\x17abc", 999)}
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFixture(t, "")
			random := rand.New(rand.NewPCG(seed, 1))
			randomizeFiles := func() {
				for _, name := range names {
					path := filepath.Join(f.Root, name)
					_ = os.Remove(path)
					_ = os.MkdirAll(filepath.Dir(path), 0o777)
					switch kind := random.IntN(6); kind {
					case 0:
					case 1:
						f.requireNoError(os.Symlink(names[random.IntN(2)], path))
					default:
						lines := make([]string, random.IntN(3)*40)
						for i := range lines {
							lines[i] = fmt.Sprintln(i * min(random.IntN(9), 1))
						}
						f.requireNoError(os.WriteFile(path, []byte(strings.Join(lines, "")+contents[random.IntN(len(contents))]), []fs.FileMode{0o644, 0o755}[kind/5]))
					}
				}
			}
			randomizeFiles()
			before := f.readTree()
			s := f.takeSnapshot()
			randomizeFiles()
			after := f.readTree()
			patch, _, err := f.finishSnapshot(s).FormatPatch(snapshot.PatchOptions{})
			f.requireNoError(errors.Join(err, os.WriteFile(filepath.Join(f.Root, "../patch"), patch, 0o600)))
			f.undoSnapshot()
			f.assertTree(before)
			f.runScript(`umask 022; git apply --whitespace=nowarn ../patch || { cat -v ../patch; false; }`)
			f.assertTree(after)
		})
	}
}

func TestPatchShowsRenamesAndWithholdsHiddenFiles(t *testing.T) {
	f := newFixture(t, `echo 1 >old; echo private >key; commit`)
	sharedChanges, withheldPaths := f.recordScript(`mv old new; mv key copy`).PartitionShareable(func(name string) bool { return name == "key" })
	patch, _, err := sharedChanges.FormatPatch(snapshot.PatchOptions{})
	f.requireNoError(err)
	if expected := "diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n"; string(patch) != expected {
		t.Errorf("patch: expected %q, actual %q", expected, patch)
	}
	if expected := []string{"copy", "key"}; !slices.Equal(withheldPaths, expected) {
		t.Errorf("withheld: expected %q, actual %q", expected, withheldPaths)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	f := newFixture(t, "")
	f.recordScript(`echo 1 >a`)
	f.runScript(`echo '{"version":2,"root":[]}' >../store/*/about.json`)
	if _, err := snapshot.Undo(t.Context(), f.Store, f.Git, false); err == nil || !strings.Contains(err.Error(), "upgrade errand") {
		t.Errorf("expected an error containing %q, actual %v", "upgrade errand", err)
	}
}
