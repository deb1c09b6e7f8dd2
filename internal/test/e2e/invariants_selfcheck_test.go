package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
)

// A shell script simulates each invariant violation, to verify that the check detects it.
func TestInvariantCheckDetectsViolations(t *testing.T) {
	sh := testenv.RequireProgram(t, "sh")
	const ok = `{"type":"result","subtype":"success","is_error":false,"exit_code":0}`
	for _, test := range []struct{ program, format, expected string }{
		{`echo '` + ok + `'`, "json", ""},
		{`echo '` + ok + `'; echo '` + ok + `'`, "stream-json", "actual 2 results"},
		{`echo '` + ok + `'; echo '{"type":"notice"}'`, "events", "as its last line"},
		{`echo '{"type":"init"}'; echo '` + ok + `'`, "json", "expected only the result"},
		{`echo hello; echo '` + ok + `'`, "events", "not a JSON object with a type"},
		{`echo '` + ok + `'; exit 1`, "json", "does not match exit code 1"},
		{`echo 'errand: oops'`, "text", "stdout contains a diagnostic"},
		{`echo '{"type":"fatal","reason":"a","message":"b"}' >&2; echo bye >&2; exit 2`, "text", "fatal line"},
		{`echo planted >&2`, "text", "leaked to stderr"},
		{`d=$HOME/.local/state/errand; mkdir -p $d; echo planted >$d/a.jsonl`, "text", "a.jsonl"},
		{`echo 'WARNING: DATA RACE' >&2`, "text", "race detector"},
		{`echo 'WARNING: DATA RACE' >"${GORACE#log_path=}.1"`, "text", "race detector report"},
		{`(env -i setsid sleep 600 >/dev/null 2>&1 &)`, "text", "leaked processes"},
	} {
		t.Run(test.expected, func(t *testing.T) {
			if test.expected == "leaked processes" && runtime.GOOS != "linux" {
				t.Skip("descendants are traced on Linux only")
			}
			t.Parallel()
			var actual string
			f := &fixture{t: t, binary: sh, secrets: []string{"planted"}, workDir: t.TempDir()}
			f.env = []string{"HOME=" + f.workDir, "PATH=/usr/bin:/bin", "GORACE=log_path=" + f.resolvePath("race")}
			f.fatalf = func(format string, args ...any) { actual = fmt.Sprintf(format, args...) }
			r := f.newProcess("-c", test.program, "--output-format", test.format).start()
			r.waitForExit()
			r.killDescendants()
			if !strings.Contains(actual, test.expected) || (actual == "") != (test.expected == "") {
				t.Errorf("invariant error: expected %q, actual %q", test.expected, actual)
			}
		})
	}
}
