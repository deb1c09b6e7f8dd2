package shellanalysis

import (
	"strings"
	"testing"
)

// The analysis of a pathological script terminates, and reports a danger if it is truncated.
func TestAnalysisCostIsBounded(t *testing.T) {
	env := Env{Dir: t.TempDir()}
	for script, expectedDanger := range map[string]bool{
		"echo {1..999999999} " + strings.Repeat("{a,b}", 40):   false,
		"x=ab; " + strings.Repeat("x=$x$x; ", 200) + "echo $x": false,
		":() { : | : & }; :":                  false,
		`x='eval "$x"; eval "$x"'; eval "$x"`: true,
		strings.Repeat("for i in 1 2 3 4; do ", 30) + "ls; " + strings.Repeat("done; ", 30): false,
		strings.Repeat("$(", 100_000):                                                          false,
		"cat " + strings.Repeat("a/", 100_000):                                                 false,
		"find . " + strings.Repeat("-name a -o ", 20_000) + "-print":                           false,
		"f() { ls " + strings.Repeat("{1..999} ", 99) + "; }; " + strings.Repeat("f; ", 9_000): true,
	} {
		actualDanger := false
		for _, cmd := range Analyze(script, env).Commands {
			actualDanger = actualDanger || cmd.Danger != ""
		}
		if actualDanger != expectedDanger {
			t.Errorf("%.40q: expected dangerous %v, actual %v", script, expectedDanger, actualDanger)
		}
	}
}

func FuzzAnalyze(f *testing.F) {
	for _, seed := range []string{
		`f() { local a=$1; shift; "$@" "${a:-x}"; }; f {a,b} *`, "find . -name a -exec sh -c 'rm $0' {} + | xargs -I_ sed -i 's/[a]/b/' _",
		"git -C a -c alias.b=c checkout -- d <<E >f\n$(x)\nE", "for ((i=0;i<1;i++)); do [[ -v a ]] && env -C a mv b c; done",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		for _, cmd := range Analyze(script, Env{Dir: "/no/such/dir"}).Commands {
			if len(cmd.Args) == 0 {
				t.Fatalf("expected non-empty Args, actual %+v", cmd)
			}
			if len(cmd.NormalizedArgs) == 0 {
				t.Fatalf("expected non-empty NormalizedArgs, actual %+v", cmd)
			}
		}
	})
}
