package sandbox

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/sandbox/linux"
	"github.com/errand/errand/internal/test/testenv"
)

func TestCommonCommandsSucceed(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.expectSuccess(`echo two >>sub/file; mkdir a; mv sub/file a; ln a/file b; chmod +x b; touch -d 2020-01-02 b; stat -c '%A %y' a/file`, "-rwxr-xr-x 2020-01-02")
		f.expectSuccess(`ln -s b link; cp -a a link "$TMPDIR"; tar cf - a link | tar xf - -C "$(mktemp -d)"; truncate -s1 b; sed -i s/o/x/ b; cat b`, "x")
		f.expectSuccess(`echo ok >/dev/stderr; cat <(echo sub) /dev/null; head -c1 /dev/urandom >/dev/null; echo state >~/.tool; cat ~/.tool`, "ok\nsub\nstate")
		f.expectSuccess(`cd ~/project; git add -A; git commit -qm second; git log -1 --format='%an <%ae>'`, "Test User <t@example.test>")
		f.expectSuccess(`sleep 60 & echo $! >pid`, "")
		f.expectSuccess(`kill -0 $(cat pid); kill $(cat pid); timeout 0.01 sleep 60 || echo $?`, "124")
		if _, _, hints := f.runInSandbox(`cat missing sub/missing "$TMPDIR/missing" /usr/missing`); hints != "" {
			f.Errorf("missing files: expected no hints, got %q", hints)
		}
	})
}

func TestProgramsThatIgnoreTMPDIR(t *testing.T) {
	testenv.RequireProgram(t, "cc")
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`printf '#include <stdio.h>\nint main(void) { FILE *f = tmpfile(); fputc(65, f); rewind(f); return putchar(fgetc(f)) < 0; }' | cc -xc -`)
		f.expectSuccess(`./a.out`, "A")
		if f.Tier == Landlock {
			f.expectFailure(`touch /tmp/errand-test-new 2>/dev/null || { echo "Failed to create tmp file /tmp/errand-test-new; is there a /tmp directory?"; false; }`, `"allowWrite":["/tmp"]`)
		}
	})
}

func TestPathsOutsideWorkspaceAreDenied(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`mkdir ~/tools; echo tool >~/tools/file; ln -s ~/.ssh link
			printf 'registry=http://u:test-secret@npm.test/\n//npm.test/:_authToken=test-secret\n' >~/.npmrc`)
		f.AllowRead = []string{"~/tools"}
		const state = `cd; find . -path ./project -prune -o -path ./.cache -prune -o -type f -printf '%p %m %s %T@ %n\n' | sort`
		stateBefore := f.runOnHost(state)
		f.expectSuccess(`cat ~/tools/file ~/.npmrc`, "tool\nregistry=http://npm.test/")
		f.expectFailure(`echo x >../new`, "--add-dir "+f.Home)
		f.expectFailure(`echo x >>~/notes`, "--add-dir "+f.Home)
		f.expectFailure(`cat $REAL_HOME/notes`, "--add-dir")
		for _, path := range []string{"~/.ssh/id", "$REAL_HOME/.ssh/id", "link/id", "$REAL_HOME/.local/state/errand/s"} {
			f.expectFailure("cat "+path, "credentials")
		}
		for _, script := range []string{
			"echo x >%s", "rm -f %s", "chmod 777 %s", "touch %s", "ln %s hard", "ln -sf %s soft; chmod 777 soft", "chown 4321 %s",
			`perl -e 'truncate $ARGV[0], 0 or exit 1' %s`,
			`perl -MFcntl -e 'sysopen F, $ARGV[0], O_RDONLY|O_TRUNC or exit 1' %s`,
			`perl -e 'open F, $ARGV[0]; chmod 0777, *F or exit 1' %s`,
		} {
			f.expectFailure(fmt.Sprintf(script, "~/tools/file"), "")
		}
		f.expectFailure(`git config http.extraHeader`, "")
		if stateAfter := f.runOnHost(state); stateAfter != stateBefore {
			f.Errorf("expected unchanged files:\n%s\ngot:\n%s", stateBefore, stateAfter)
		}
	})
}

func TestCredentialsAreHiddenWhenHomeIsWorkspace(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.Roots = []string{f.Home}
		f.Dir = f.Home
		f.Private = append(f.Private, f.Home+"/project/settings")
		f.expectSuccess(`echo more >>notes; touch project/new`, "")
		f.runInSandbox(`mkdir project/settings; echo x >>.gitconfig`)
		f.runOnHost(`test ! -e project/settings; git config user.name`)
		f.expectFailure(`cat .ssh/id`, "credentials")
		f.expectFailure(`echo x >.ssh/authorized_keys`, "credentials")
	})
}

func TestCacheDirInTheWorkspaceIsNotUsed(t *testing.T) {
	f := newFixture(t, Landlock)
	f.CacheDir = f.Dir + "/.cache/errand"
	f.expectSuccess(`touch new; mkdir -p "$GOCACHE"; test ! -e .cache`, "")
}

func TestRepositoryCannotExtendAccess(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`git clone -q . ~/other-repo; rm -rf .git; echo "gitdir: $HOME/other-repo/.git" >.git; ln -s ~/other-repo bin`)
		f.Env = append(f.Env, "PATH="+f.Dir+"/bin:"+f.Home+":"+os.Getenv("PATH"))
		f.expectFailure(`touch $REAL_HOME/other-repo/.git/new`, "")
		f.expectFailure(`cat bin/sub/file`, "")
		f.expectFailure(`cat $REAL_HOME/notes`, "")
	})
}

func TestReadOnlyMode(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		readOnly := true
		f.runOnHost(`mkdir out; ln -s ~ home-link`)
		f.ReadOnly = func() (bool, []string) { return readOnly, []string{f.Dir + "/out", f.Dir + "/home-link"} }
		f.expectSuccess(`git status -s; echo x >out/report; echo x >$TMPDIR/x; cat sub/file`, "one")
		for _, script := range []string{`echo x >sub/file`, `touch new`, `chmod 777 sub/file`, `git commit --allow-empty -m x`} {
			f.expectFailure(script, "--permission-mode")
		}
		f.expectFailure(`touch home-link/new`, "")
		readOnly = false
		f.expectSuccess(`touch new`, "")
		readOnly = true
		f.expectFailure(`rm new`, "--permission-mode")
	})
}

func TestReadDeniedFiles(t *testing.T) {
	f := newFixture(t, Namespaces)
	f.runOnHost(`mkdir vault; echo test-secret | tee tracked vault/a >/dev/null; git add -A; git commit -qm secrets; echo test-secret >'un tracked'`)
	f.ListReadDenied = func() []string { return []string{f.Dir + "/tracked", f.Dir + "/un tracked", f.Dir + "/vault"} }
	f.expectFailure(`cat ./tracked`, "Read deny rule")
	for _, script := range []string{`cat un*`, `cat vault/a`, `ln tracked x`, `mv tracked x`, `echo x >tracked`, `unshare -Urm umount tracked`} {
		f.expectFailure(script, "")
	}
	f.expectSuccess(`echo two >sub/file; git stash -q; git stash pop -q; git add -A; git commit -qm next; echo "[$(git show --format= --name-only; git status -s)]"`, "[sub/file]")

	// A second run clears the skip-worktree bits that a killed run left set.
	killed := f.sandbox
	killed.skipWorktree = nil
	f.sandbox = nil
	f.ListReadDenied = nil
	panicOnError(killed.Close())
	f.expectSuccess(`git ls-files -t tracked`, "H tracked")
	f.closeSandbox()
	f.ListReadDenied = func() []string { return []string{f.Dir + "/tracked"} }
	f.expectSuccess(`git ls-files -t tracked`, "S tracked")
	f.closeSandbox()
	f.expectHostOutput(`git ls-files -t; git status -s`, "H sub/file\nH tracked\nH vault/a\n?? \"un tracked\"")
}

const protectedStateScript = `cd ~/project; find . ../tree \( -name '*config*' -o -path '*/hooks/*' -o -name commondir -o -name .git -type f \
	-o -name '*.json' -o -name .errand -o -type l \) -printf '%p %y %m\n' -type f -exec cksum {} + | sort`

func TestAncestorsOfReadDeniedFileCannotBeRenamed(t *testing.T) {
	f := newFixture(t, Namespaces)
	f.runOnHost(`mkdir sub/deep; echo test-secret >sub/deep/key`)
	f.ListReadDenied = func() []string { return []string{f.Dir + "/sub/deep/key"} }
	f.expectFailure(`mv sub/deep sub/moved`, "")
	f.expectFailure(`mv sub moved`, "")
	f.expectSuccess(`git mv sub/file file`, "")
}

func TestEditDeniedFiles(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`mkdir tests; echo check >tests/a.sh; echo 1 >sub/a.lock; git add -A; git commit -qm tests`)
		f.ListEditDenied = func() []string { return []string{f.Dir + "/tests", f.Dir + "/sub/a.lock", f.Home, f.Home + "/notes"} }
		const state = `find tests sub/a.lock -printf '%p %y %m\n' -type f -exec cat {} +`
		stateBefore := f.runOnHost(state)
		f.expectSuccess(`cat tests/a.sh; echo two >sub/file; touch sub/new; mkdir tests/__pycache__ || true; git add -A; git commit -qm next`, "check")
		f.expectFailure(`cat $REAL_HOME/notes`, "--add-dir")
		for _, script := range []string{
			`echo x >tests/a.sh`, `touch tests/new`, `chmod +x tests/a.sh`, `rm -r tests/a.sh`, `sed -i s/1/2/ sub/a.lock`, `echo 2 >new; mv new sub/a.lock`,
		} {
			out, _, hints := f.runInSandbox(script)
			if stateAfter := f.runOnHost(state); stateAfter != stateBefore {
				f.Errorf("%s\nexpected unchanged files:\n%s\ngot:\n%s\noutput: %s", script, stateBefore, stateAfter, out)
			}
			if expected := "Edit deny rule"; !strings.Contains(hints, expected) {
				f.Errorf("%s\nexpected hints containing %q, got %q\noutput: %s", script, expected, hints, out)
			}
		}
		f.runInSandbox(`mv sub old; mkdir sub; echo 2 >sub/a.lock`)
		f.expectHostOutput(state, stateBefore)
	})
}

func TestOversizedEditDeniedFilesAreReported(t *testing.T) {
	f := newFixture(t, Landlock)
	f.runOnHost(`truncate -s 17M big`)
	f.ListEditDenied = func() []string { return []string{f.Dir + "/big", f.Dir + "/sub"} }
	f.runInSandbox(`echo x >>big; echo x >sub/file`)
	f.expectHostOutput(`tail -c2 big; cat sub/file`, "x\none")
	if len(f.notices) != 1 {
		t.Fatalf("expected 1 notice, got %q", f.notices)
	}
	if expected := f.Dir + "/big"; !strings.Contains(f.notices[0], expected) {
		t.Errorf("expected a notice containing %q, got %q", expected, f.notices[0])
	}
}

func TestPrepareDoesNotModifyWorkspace(t *testing.T) {
	f := newFixture(t, Namespaces)
	f.ListReadDenied = func() []string { return []string{f.Dir + "/sub/file"} }
	f.sandbox = must(New(f.Config))
	f.sandbox.Prepare()
	if f.sandbox.currentLauncher == nil {
		t.Error("expected a launcher after Prepare, got nil")
	}
	f.expectHostOutput(`git ls-files -t`, "H sub/file")
	f.expectSuccess(`git ls-files -t`, "S sub/file")
}

func TestProtectedPaths(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`git init -q nested; git -C nested commit -q --allow-empty -m x; mkdir -p .errand my/hooks; echo {} >.errand/settings.json
			git -c protocol.file.allow=always submodule -q add ./nested module; git config core.hooksPath my/hooks
			git config include.path ../shared.config; git worktree add -q ../tree`)
		stateBefore := f.runOnHost(protectedStateScript)
		for _, script := range []string{
			`echo x >.git/hooks/pre-commit`, `git config core.fsmonitor x`, `echo x >>.git/config`, `rm -r .git/hooks`,
			`echo .. >.git/commondir`, `echo x >.git/worktrees/tree/config.worktree`, `echo x >my/hooks/pre-push`, `echo x >shared.config`,
			`echo x >nested/.git/hooks/pre-commit`, `echo x >>.git/modules/module/config`, `echo gitdir: x >module/.git`,
			`printf '[]\n' >.errand/settings.json`, `rm -r .errand`, `echo x >.mcp.json`, `mkdir .claude; echo x >.claude/settings.json`,
			`rmdir .claude; ln -s sub .claude`, `echo x >.git/hooks/pre-commit; chmod 0 .git/hooks .git`,
			`mv .git old; cp -r old .git; echo x >>.git/config`, `echo x >>.git/config`,
		} {
			out, _, hints := f.runInSandbox(script)
			f.runOnHost(`rm -rf old`)
			if stateAfter := f.runOnHost(protectedStateScript); stateAfter != stateBefore {
				f.Fatalf("%s\nexpected unchanged files:\n%s\ngot:\n%s\noutput: %s", script, stateBefore, stateAfter, out)
			}
			if expected := "--unsandboxed"; !strings.Contains(hints, expected) {
				f.Fatalf("%s\nexpected hints containing %q, got %q\noutput: %s", script, expected, hints, out)
			}
		}
	})
}

// actions/checkout stores its token in an included file outside the workspace.
func TestGitWorksWhenItsConfigIncludesAHiddenFile(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`printf '[http]\n\textraheader = hidden-token\n' | tee ../one.config >../two.config; printf '[my]\n\tkey = shown\n' >shown.config
			git config "includeIf.gitdir:$PWD/.git.path" "$(dirname "$PWD")/one.config"
			git config --add include.path ../../two.config; git config --add include.path ../shown.config`)
		if actual := f.runOnHost(`git config --get-all http.extraheader`); strings.Count(actual, "hidden-token") != 2 {
			f.Fatalf("git on the host: expected 2 tokens, got %q", actual)
		}
		f.expectSuccess(`git status --short && cd sub && git config my.key`, "shown")
		if out, _, _ := f.runInSandbox(`git config --list; cat ../one.config ../two.config`); strings.Contains(out, "hidden-token") {
			f.Errorf("expected output without the token, got:\n%s", out)
		}
	})
}

func TestProtectedPathsFromAWorktree(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.runOnHost(`git worktree add -q ../tree`)
		f.Roots = []string{f.Home + "/tree"}
		f.Dir = f.Home + "/tree/sub"
		stateBefore := f.runOnHost(protectedStateScript)
		f.expectSuccess(`echo two >file; git commit -qam second`, "")
		f.expectFailure(`cat ../../project/sub/file`, "--add-dir")
		f.runInSandbox(`echo x >../../project/.git/hooks/pre-commit || git config alias.x y || echo x >../.git`)
		if stateAfter := f.runOnHost(protectedStateScript); stateAfter != stateBefore {
			f.Errorf("expected unchanged files:\n%s\ngot:\n%s", stateBefore, stateAfter)
		}
	})
}

func TestCloseRevertsRemainingChanges(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.expectSuccess(`git init -q fresh; git -C fresh config core.fsmonitor x; git -C fresh remote add origin ../x; echo x >fresh/.git/hooks/pre-commit
			mkfifo go done; (read <go; echo x >.mcp.json; echo >done; sleep 60) &`, "")
		f.runOnHost(`echo >go; cat done; test -e .mcp.json`)
		f.closeSandbox()
		f.runOnHost(`test ! -e .mcp.json; test ! -e fresh/.git/hooks/pre-commit; test -z "$(git -C fresh config core.fsmonitor)"; git -C fresh remote get-url origin`)
		if len(f.notices) != 3 {
			f.Fatalf("expected 3 notices, got %q", f.notices)
		}
		_, backupPath, _ := strings.Cut(f.notices[0], "saved in ")
		backupPath, _, _ = strings.Cut(backupPath, ";")
		if actual := string(must(os.ReadFile(backupPath))); actual != "x\n" {
			f.Errorf("backup %s: expected %q, got %q", backupPath, "x\n", actual)
		}
	})
}

func TestHostChangesArePreserved(t *testing.T) {
	runForEachTier(t, func(f *fixture) {
		f.expectSuccess(`true`, "")
		f.runOnHost(`git config a.b between; echo {} >.mcp.json`)
		f.expectSuccess(`sleep 60 &`, "")
		done := f.sandbox.AllowProtectedChanges()
		f.runOnHost(`git config a.c permitted`)
		done()
		f.expectSuccess(`true`, "")
		f.closeSandbox()
		f.expectHostOutput(`git config a.b; git config a.c; cat .mcp.json`, "between\npermitted\n{}")
	})
}

func BenchmarkRunCommand(b *testing.B) {
	b.Run("unsandboxed", func(b *testing.B) {
		host := process.NewHost([]string{"PATH=" + os.Getenv("PATH")})
		defer host.Close()
		for b.Loop() {
			must(process.Run(b.Context(), host, process.Spec{Argv: []string{"bash", "-c", "true"}, Stdout: io.Discard, Unsupervised: true}))
		}
	})
	for _, tier := range []Tier{Namespaces, Landlock} {
		f := newFixture(b, tier)
		runCommand := func(b *testing.B) {
			if f.sandbox == nil {
				f.sandbox = must(New(f.Config))
			}
			must(process.Run(b.Context(), f.sandbox, process.Spec{Argv: []string{"bash", "-c", "true"}, Dir: f.Dir, Stdout: io.Discard}))
		}
		b.Run(string(tier)+"/first", func(b *testing.B) {
			for b.Loop() {
				runCommand(b)
				f.closeSandbox()
			}
		})
		b.Run(string(tier)+"/next", func(b *testing.B) {
			runCommand(b)
			for b.Loop() {
				runCommand(b)
			}
		})
	}
}

func BenchmarkDetect(b *testing.B) {
	for b.Loop() {
		_ = linux.CheckNamespaces()
		_ = linux.CheckLandlock()
	}
}
