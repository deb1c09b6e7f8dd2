//go:build unix

package snapshot_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/workspace/snapshot"
)

// runSteps runs steps under a new snapshot. A step such as "a: echo 1 >a" is an edit of the file
// a; any other step is a command.
func (f *fixture) runSteps(steps ...string) *snapshot.Snapshot {
	s := snapshot.New(f.Config)
	for _, step := range steps {
		var done func()
		if name, script, isEdit := strings.Cut(step, ": "); isEdit {
			done = s.BeginEdit(f.Context(), filepath.Join(f.Root, name))
			step = script
		} else {
			done = s.BeginChange(f.Context())
		}
		f.runScript(step)
		done()
	}
	return s
}

func TestEditsAndCommandsInAnyOrder(t *testing.T) {
	for name, c := range map[string]struct {
		before  string
		steps   []string
		changed string
	}{
		"edits only":                     {``, []string{`a: echo 2 >a`, `d/new: mkdir d; echo 1 >d/new`, `a: echo 3 >a`, `x.log: echo 2 >x.log`}, "a d/new x.log"},
		"an edit, then a command":        {``, []string{`a: echo 2 >a`, `new: echo 1 >new`, `echo 3 | tee a b`}, "a b new"},
		"a command reverts an edit":      {``, []string{`a: echo 2 >a`, `new: echo 1 >new`, `git checkout a; rm new b`}, "b"},
		"an edit is committed":           {``, []string{`a: echo 2 >a`, `commit`}, "a"},
		"a deleted file is recreated":    {`echo mine >u`, []string{`u: rm u`, `echo 2 >u`}, "u"},
		"an ignored file, edited first":  {``, []string{`x.log: echo 2 >x.log`, `echo 3 >x.log`}, "x.log"},
		"an edit ignores a file":         {`echo mine >u`, []string{`.gitignore: echo u >>.gitignore`, `rm u`}, ".gitignore u"},
		"an edit disables conversion":    {`echo '* text' >.gitattributes; printf 'a\r\nb\n' >m; commit`, []string{`.gitattributes: echo >.gitattributes`, `rm m`}, ".gitattributes m"},
		"an edit of a hard link":         {`ln a twin`, []string{`a: echo 2 >a`}, "a twin"},
		"sha256, an edit and a command":  {`rm -rf .git; git init -q --object-format=sha256; commit`, []string{`a: echo 2 >a`, `b: echo 2 >b`, `git checkout b`}, "a"},
		"an edit in a nested repository": {`mkdir s; (cd s; git init -q; echo 1 >f; commit)`, []string{`s/f: echo 2 >s/f`, `echo 1 >s/g`}, "s/f s/g"},
	} {
		for _, end := range []string{"finished", "killed"} {
			t.Run(name+", "+end, func(t *testing.T) {
				f := newFixture(t, `echo '*.log' >.gitignore; echo 1 | tee a b x.log; commit; `+c.before+"\nadvance_clock")
				before := f.readTree()
				if s := f.runSteps(c.steps...); end == "finished" {
					f.finishSnapshot(s)
				}
				if actual := f.undoSnapshot().Changes.Names(); !slices.Equal(actual, strings.Fields(c.changed)) {
					t.Errorf("reverted files: expected %q, actual %q", c.changed, actual)
				}
				f.assertTree(before)
			})
		}
	}
}

type countingLauncher struct {
	process.Launcher
	started chan string
}

func (l countingLauncher) Start(spec process.Spec) (process.Process, error) {
	l.started <- strings.Join(spec.Argv, " ")
	return l.Launcher.Start(spec)
}

func TestGitProcessCount(t *testing.T) {
	for step, maxProcesses := range map[string]int{`a: echo 2 >a`: 0, `echo 1 >new`: 4} {
		t.Run(step, func(t *testing.T) {
			f := newFixture(t, `echo 1 >a; echo '* -text diff=x' >.gitattributes; commit; advance_clock`)
			started := make(chan string, 100)
			f.Git = countingLauncher{f.Git, started}
			if changes := f.finishSnapshot(f.runSteps(step)); len(changes) != 1 {
				t.Errorf("expected 1 changed file, actual %q", changes.Names())
			}
			if actual := len(started); actual > maxProcesses {
				close(started)
				for command := range started {
					t.Log(command)
				}
				t.Errorf("expected at most %d git processes, actual %d", maxProcesses, actual)
			}
		})
	}
}

func TestUndoOfEditsPreservesUserChanges(t *testing.T) {
	f := newFixture(t, `echo 1 | tee a b; commit`)
	s := f.runSteps(`a: echo 2 >a`)
	f.runScript(`echo mine >b`)
	f.finishSnapshot(s)
	f.undoSnapshot()
	f.assertOutput(`cat a b`, "1\nmine\n")
}
