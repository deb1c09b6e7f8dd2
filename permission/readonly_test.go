package permission_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/permission"
)

const readOnlyScripts = `
	ls -la; cat main.go | head -n 1; tail -c 3 main.go; wc -l src/*.go
	sort -k2 -t' ' -r main.go | uniq -c | cut -d' ' -f1 | tr a-z A-Z
	sed -n '1,2p;/one/{s/[ab]/w/gp}' main.go; sed -e '$d' -e 's|a|>w|' main.go
	awk -F'|' 'NR > 1 || $1 == "b" { print $2 }' main.go
	grep -rnE 'a|b' src; find . -name '*.go' -type f -exec wc -l {} +; find src -type f | xargs grep -l one
	diff main.go README.md; stat main.go; du -sh .; date +%s; echo '>' x \> y # > z
	git status --short; git log --oneline -n 3; git diff HEAD; git show HEAD:main.go; git blame main.go
	git branch -a; git branch --list 'm*'; git tag; git stash list; git remote -v; git config --get user.name; git -C src ls-files
	for f in src/*.go; do echo "$f"; cat "$f"; done > /dev/null 2>&1
	x=main.go; if [ -f "$x" ]; then cat <<< "$x"; fi; cd src && pwd; echo $((1 + 2))`

// Each of these scripts modifies the directory tree, which the test verifies by running it.
const writingScripts = `
	echo x > new
	echo x >> main.go
	echo x >| main.go
	echo x &> new
	echo x >& new
	: <> new
	> main.go
	{ ls; } 2> new
	exec 3> new
	echo x 3< main.go > /dev/fd/3
	cat <<EOF > new⏎EOF
	ls | tee new
	sort -o new main.go
	sort -ro new main.go
	sort --out=new main.go
	sort main.go $(printf %s -o new)
	uniq main.go new
	sed -i s/a/b/ main.go
	sed -ni 1p src/a.go
	sed --in-pl s/a/b/ main.go
	sed 'w new' main.go
	sed 's/a/b/ iw new' main.go
	sed ':1i;w new' main.go
	git config user.name -l
	sed -n 's/a/b/gw new' main.go
	sed 's/[/]/p;/w new' main.go
	sed -e p -e '1e touch new' main.go
	sed 's/.*/touch new/e' main.go
	awk '{ print > "new" }' main.go
	awk 'BEGIN { system("touch new") }'
	awk 'BEGIN { "touch new" | getline }'
	find . -name main.go -delete
	find . -fprint new
	find . -name main.go -exec rm {} \;
	echo new | xargs touch
	env touch new
	git diff --output=new
	sort --random-source -- -o new main.go
	git branch topic
	git branch -m other
	git tag v1
	git config user.name x
	git remote add origin x
	git -c core.fsmonitor='touch new' status
	git grep -O'touch new' one
	GIT_EXTERNAL_DIFF='touch new' git diff 4b825dc642cb6eb9a060e54bf8d69288fbee4904 -- main.go
	cat() { touch new; }; cat
	PATH=tools:$PATH; cat
	for PATH in tools; do cat; done
	tools/cat
	a=$(cat tools/subscript); echo $((a))
	a=$(cat tools/subscript); [[ $a -eq 1 ]]
	test $(echo -v) "$(cat tools/subscript)"`

func TestPlanModeLeavesTheTreeUnchanged(t *testing.T) {
	testenv.RequireProgram(t, "bash")
	testenv.RequireProgram(t, "git")
	f := newFixture(t)
	runScript := func(dir, script string) {
		cmd := exec.Command("bash", "-c", script)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.homeDir, "GIT_OPTIONAL_LOCKS=0", "GIT_CONFIG_NOSYSTEM=1"}
		_ = cmd.Run() // the test checks only the resulting files
	}
	runScript(f.workDir, `rm -r .git to-* docs/to-src dangling loop; mkdir tools
		printf '#!/bin/sh\n: > new\n' > tools/cat; chmod +x tools/cat; echo 'x[$(touch new)]' > tools/subscript
		git init -q --template= && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first`)
	gate := permission.New(f.newConfig(permission.Plan))

	initialHash := hashTree(t, f.workDir)
	for _, script := range splitCalls(readOnlyScripts) {
		d := gate.Evaluate(f.parseCall(script))
		assertEqual(t, "verdict on "+script, permission.Allow, d.Verdict)
		assertEqual(t, "ReadOnly for "+script, true, d.ReadOnly)
		runScript(f.workDir, script)
		if finalHash := hashTree(t, f.workDir); finalHash != initialHash {
			t.Fatalf("%q modified the tree: expected hash %x, actual %x", script, initialHash, finalHash)
		}
	}
	f.assertGateVerdict(gate, permission.Deny, splitCalls(writingScripts)...)
	if exec.Command("sed", "--version").Run() != nil {
		return // the scripts require GNU utilities
	}
	for _, script := range splitCalls(writingScripts) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(f.workDir)); err != nil {
			t.Fatal(err)
		}
		initialHash := hashTree(t, dir)
		runScript(dir, script)
		if hashTree(t, dir) == initialHash {
			t.Errorf("%q: expected the tree hash to change, actual hash is still %x", script, initialHash)
		}
	}
}

func hashTree(t *testing.T, dir string) string {
	hash := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		fmt.Fprintf(hash, "%s %v %q\n", path, entry.Type(), content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(hash.Sum(nil))
}
