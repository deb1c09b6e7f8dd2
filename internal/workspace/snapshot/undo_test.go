//go:build unix

package snapshot_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/workspace/snapshot"
)

func (f *fixture) requireBirthTimes() {
	if _, known := fileutil.BirthTime(f.Root); !known {
		f.T.Skip("this file system does not report birth times")
	}
}

func TestUndoKeepsFilesMovedFromOutsideSnapshot(t *testing.T) {
	for name, c := range map[string]struct{ run, file string }{
		"an ignored file":             {`mv x.db moved`, "moved"},
		"an ignored directory":        {`mv data moved`, "moved/f"},
		"out of an ignored directory": {`mv data/f moved; echo more >>moved`, "moved"},
		"over a tracked file":         {`mv x.db a`, "a"},
		"from outside":                {`mv ../outside moved`, "moved"},
		"as between file systems":     {`cp -p x.db moved; rm x.db`, "moved"},
		"a nested repository":         {`mv nested moved; echo more >>moved/f`, "moved/f"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, `printf '*.db\ndata\n' >.gitignore; echo 1 >a; commit; mkdir data; git init -q nested
				echo original | tee x.db data/f nested/f ../outside; advance_clock; (cd nested; commit); advance_clock`)
			f.requireBirthTimes()
			f.recordScript(c.run + `; echo 1 >made`)
			for _, force := range []bool{false, true} {
				undoResult, err := snapshot.Undo(t.Context(), f.Store, f.Git, force)
				f.requireNoError(err)
				if !undoResult.Incomplete {
					t.Error("Incomplete: expected true, actual false")
				}
				if expected := "they are kept: " + c.file; !strings.Contains(strings.Join(undoResult.Notes, "\n"), expected) {
					t.Errorf("expected a note containing %q, actual %q", expected, undoResult.Notes)
				}
				f.runScript(`grep original ` + c.file + `; test ! -e made`)
			}
		})
	}
}

func TestUndoRemovesCopiesWithPreservedTimestamps(t *testing.T) {
	f := newFixture(t, `echo 1 >a; echo 2 >b; commit; advance_clock`)
	treeBefore := f.readTree()
	f.recordScript(`cp -p a copy; mv b c; echo 3 >>c; echo 4 >unpacked; touch -t 200001010000 unpacked`)
	f.undoSnapshot()
	f.assertTree(treeBefore)
}

func TestUndoKeepsPreexistingDirectories(t *testing.T) {
	f := newFixture(t, `mkdir -m 700 d empty; echo 1 >d/f; commit; advance_clock`)
	f.requireBirthTimes()
	const dirs = `ls -di d empty; ls -ld d | cut -c-10; test ! -e made`
	treeBefore := f.runScript(dirs)
	f.recordScript(`mv d/f d/g; mkdir made; echo 2 | tee empty/f made/f`)
	f.undoSnapshot()
	f.assertOutput(dirs, treeBefore)
}

func TestUndoAndSuggestedCommandsRestoreGitState(t *testing.T) {
	const (
		branches = `echo 1 >a; commit; git checkout -qB main; git checkout -qb other; echo 2 | tee a b; commit; git checkout -q main; echo 3 >a; commit; `
		conflict = `git merge other || true; `
		state    = `git status --porcelain=v2 --branch; git rev-parse main other; cat .git/MERGE_HEAD || true`
	)
	for name, c := range map[string]struct{ before, run string }{
		"commit":                        {``, `echo 4 >a; commit`},
		"switch":                        {``, `git checkout -q other`},
		"commit, then switch":           {``, `echo 4 >a; commit; git checkout -q other`},
		"commit on new branch":          {``, `git checkout -qb new; echo 4 >a; commit`},
		"switch from detached":          {`git checkout -q --detach`, `git checkout -q other`},
		"commit in a nested repository": {`git init -q s; (cd s; echo 1 >f; commit); commit`, `cd s; git checkout -qb new; echo 2 >f; commit`},
		"merge started":                 {``, conflict},
		"merge aborted":                 {conflict, `git merge --abort`},
		"merge resolved":                {conflict, `echo 4 >a; commit`},
		"merge only committed":          {conflict + `echo 4 >a; git add a`, `commit`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, branches+c.before)
			before := f.runScript(state)
			f.recordScript(c.run)
			for _, advice := range regexp.MustCompile("`(.*)`").FindAllStringSubmatch(strings.Join(f.undoSnapshot().Notes, "\n"), -1) {
				f.runScript(advice[1])
			}
			f.assertOutput(state, before)
		})
	}
}

func TestUndoKilledRunAfterResumedRun(t *testing.T) {
	f := newFixture(t, `echo 1 | tee a b; commit`)
	treeBefore := f.readTree()
	f.runSteps(`echo 2 | tee a b`)
	f.runScript(`advance_clock`)
	f.finishSnapshot(f.runSteps(`a: echo 3 >a`, `b: rm b`))
	f.undoSnapshot()
	f.undoSnapshot()
	f.assertTree(treeBefore)
}

func TestUndoPreservesUserEditAfterKill(t *testing.T) {
	f := newFixture(t, `echo 1 >a; commit`)
	f.runSteps(`echo 2 >a`)
	f.runScript(`advance_clock; echo mine >a`)
	f.finishSnapshot(f.runSteps(`a: echo 3 >a`))
	f.undoSnapshot()
	undoResult, err := snapshot.Undo(t.Context(), f.Store, f.Git, false)
	f.requireNoError(err)
	if !undoResult.Incomplete {
		t.Error("Incomplete: expected true, actual false")
	}
	f.assertOutput(`cat a`, "mine\n")
}

func TestUndoDoesNotAdviseDroppingLaterCommits(t *testing.T) {
	f := newFixture(t, `echo 1 >a; commit`)
	f.recordScript(`echo 2 >a; commit`)
	f.runScript(`git commit -q --allow-empty -m mine`)
	if notes := f.undoSnapshot().Notes; len(notes) != 1 || strings.Contains(notes[0], "`git") {
		t.Errorf("expected one note without a git command, actual %q", notes)
	}
}
