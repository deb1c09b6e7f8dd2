package shellanalysis

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
)

// regressionSeeds generate scripts with rare constructs: a readonly variable in
// a loop, and a break from an unrolled loop.
var regressionSeeds = []int{297, 444}

// Runs random scripts in bash, with stub programs that log their arguments. The analysis
// must predict every executed command and every created file.
// SHELL_SCRIPTS sets the number of scripts.
func TestAnalysisPredictsBashExecution(t *testing.T) {
	testenv.RequireProgram(t, "bash")
	testenv.RequireProgram(t, "timeout")
	shimDir := t.TempDir()
	for name, status := range map[string]int{"pa": 0, "pb": 0, "pf": 1} {
		shim := fmt.Sprintf("#!/bin/sh\nl=%s; for a; do l=\"$l|$a\"; done; printf '%%s\\0' \"$l\" >> \"$LOG\"; exit %d\n", name, status)
		if err := os.WriteFile(filepath.Join(shimDir, name), []byte(shim), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	scriptCount, _ := strconv.Atoi(cmp.Or(os.Getenv("SHELL_SCRIPTS"), "100"))
	var executedCount, exactCount, opaqueCount int
	for seed := range scriptCount {
		if seed < len(regressionSeeds) {
			seed = regressionSeeds[seed]
		}
		g := scriptGenerator{rand.New(rand.NewPCG(uint64(seed), 1)), shimDir, new(int)}
		script := "x=one; y='pa two'; p=pb\n" + g.generateStatement(3) + "\n" + g.generateStatement(2) + "\nwait"
		dir := createFixtureDir(t)
		log := filepath.Join(t.TempDir(), "log")
		analysis := Analyze(script, Env{Dir: dir, Home: dir})

		bash := exec.Command("bash", "-c", script)
		bash.Dir = dir
		bash.Env = []string{"PATH=" + shimDir + ":" + os.Getenv("PATH"), "HOME=" + dir, "LOG=" + log, "LC_ALL=C"}
		_, _ = bash.CombinedOutput() // many generated scripts are expected to fail
		if slices.ContainsFunc(analysis.Commands, func(c Command) bool { return c.Effect == Opaque }) {
			opaqueCount++
			continue
		}
		logContent, _ := os.ReadFile(log)
		for line := range strings.FieldsFuncSeq(string(logContent), func(r rune) bool { return r == 0 }) {
			var predictedCommands []string
			for _, cmd := range analysis.Commands {
				predictedCommands = append(predictedCommands, strings.Join(cmd.NormalizedArgs, "|"))
			}
			executedCount++
			if slices.Contains(predictedCommands, line) {
				exactCount++
			} else if !slices.ContainsFunc(predictedCommands, func(prediction string) bool { return matchesPrediction(prediction, line) }) {
				t.Errorf("seed %d: expected one of the commands %q, actual %q\n%s", seed, predictedCommands, line, script)
			}
		}
		topLevelFiles, _ := filepath.Glob(dir + "/out*")
		nestedFiles, _ := filepath.Glob(dir + "/sub/out*")
		for _, path := range append(topLevelFiles, nestedFiles...) {
			if !slices.ContainsFunc(analysis.Redirects, func(f File) bool { return f.Use == Write && matchesPrediction(filepath.Clean(f.Path), path) }) {
				t.Errorf("seed %d: expected a write to one of %+v, actual %s\n%s", seed, analysis.Redirects, path, script)
			}
		}
	}
	// An analysis that returns only opaque commands or unknown words would pass the checks above.
	t.Logf("%d scripts, %d opaque; %d commands executed, %d predicted exactly", scriptCount, opaqueCount, executedCount, exactCount)
	if opaqueCount > scriptCount/3 {
		t.Errorf("opaque scripts: expected at most %d, actual %d", scriptCount/3, opaqueCount)
	}
	if exactCount < executedCount/2 {
		t.Errorf("exactly predicted commands: expected at least %d, actual %d", executedCount/2, exactCount)
	}
	if executedCount < scriptCount {
		t.Errorf("executed commands: expected at least %d, actual %d", scriptCount, executedCount)
	}
}

func createFixtureDir(t *testing.T) string {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := os.Mkdir(dir+"/sub", 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a.txt", "b.txt", ".c.txt", "sub/d.txt"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// matchesPrediction reports whether text matches prediction, treating its unknown parts as wildcards.
func matchesPrediction(prediction, text string) bool {
	pattern := regexp.MustCompile(`(\\\|)?\x00\x00+`).ReplaceAllString(regexp.QuoteMeta(prediction), ".*")
	return regexp.MustCompile("(?s)^" + strings.ReplaceAll(pattern, Unknown, ".*") + "$").MatchString(text)
}

type scriptGenerator struct {
	*rand.Rand
	shimDir string
	counter *int
}

func (g scriptGenerator) pickRandom(alternatives ...string) string {
	return alternatives[g.IntN(len(alternatives))]
}

func (g scriptGenerator) generateWord() string {
	return g.pickRandom("w", "'a b'", `"a;b"`, `a\ b`, `"#"`, `a#b`, `\>`, `''`, "$x", `"$x"`, "$y", `"$y"`, "${x}z", `"<$y>"`, "${x:-d}", "${u:-d e}",
		"$u", "{a,b}c", "{1..3}", "*.txt", "'*.txt'", "[!a].txt", "s*/?.txt", "~/f", `"$PWD"`, "$(echo s t)", `"$(pwd)"`, "`echo b`", `$'a\tb'`,
		`"\$x\q"`, "$((1+1))", `"$@"`, "$1", "a\\\nb", "${#x}", "${x%e}", `$(pa sub)`)
}

// generateCommand returns a random command with a unique argument, so that it matches only its own prediction.
func (g scriptGenerator) generateCommand() string {
	*g.counter++
	return fmt.Sprintf("%s n%d %s %s", g.pickRandom("pa", "pb", "pf", "pf", `"p"a`, `\pb`, "$p", g.shimDir+"/pa"), *g.counter, g.generateWord(), g.generateWord())
}

func (g scriptGenerator) generateStatement(depth int) string {
	if depth == 0 {
		if g.IntN(3) > 0 {
			return g.pickRandom("", "", "", "env A=1 ", "x=pre ", "timeout 9 ", "command ", "nice -n 1 ", "echo i j | xargs ", "! ") + g.generateCommand() +
				g.pickRandom("", "", "", " 2>&1", " > out1", ` >> "out$x"`, " # ; pa no")
		}
		return g.pickRandom("x=two", "x='t u'", "x=$y", "x+=more", "y=", "p=pf", "export x=ex", "unset x", "read x <<< r", "cd sub", "cd ~", "cd nowhere",
			"local x=loc", "shift", "break", "continue", "return", "readonly x", "printf -v x v", ": ${u:=set}", "((x=4))", "set -- q", "pushd sub", "popd")
	}
	template := g.pickRandom("A\nB", "A\nB", "{ A\n} && { B\n}", "{ A\n} || { B\n}", "{ A\n} | { B\n}", "( A\n)\nB", "{ A\n} &\nwait\nB", "{ A\n} < nowhere\nB",
		"if A\nthen B\nfi", "if pf; then A\nelse B\nfi", "for x in l 'm n'; do A\nB\ndone", "for i in $(seq 2); do A\nB\ndone",
		"while read i; do A\nB\ndone <<< $'1\\n2'", "case $x in one) A\n;& *) B\n;; esac", "F() { A\n}\nF arg1 arg2\nB", "F() { A\n}\nB\nx=call F",
		": \"$( A\n)\"\nB", "cat <( A\n)", "cat <<END\n$( A\n)\nEND", "eval Q\nB", "bash -c Q name arg\nB", "trap Q EXIT\nB", "bash <<< Q", "echo Q | bash")
	*g.counter++
	name := fmt.Sprint(*g.counter)
	a := g.generateStatement(depth - 1)
	b := g.generateStatement(depth - 1)
	return strings.NewReplacer("A", a, "B", b, "Q", "'"+strings.ReplaceAll(a, "'", `'\''`)+"'", "F", "f"+name, "END", "END"+name).Replace(template)
}
