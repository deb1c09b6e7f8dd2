package verification

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/tools/bashtool"
)

func TestTimedOutCheckIsNeverExitZero(t *testing.T) {
	run := newRun("make", bashtool.Outcome{ExitCode: 0, TimedOut: time.Minute})
	report := Failures{run}.FormatReport()
	if run.ExitCode != 124 {
		t.Errorf("exit code: expected 124, actual %d", run.ExitCode)
	}
	if expected := "timed out after 1m0s"; !strings.Contains(report, expected) {
		t.Errorf("expected a report containing %q, actual %q", expected, report)
	}
	if strings.Contains(report, "longer timeout") {
		t.Errorf("expected no timeout hint, actual %q", report)
	}
}

func TestUsageMatcher(t *testing.T) {
	root := filepath.Join(t.TempDir(), "[id]")
	for _, c := range []struct {
		command, file string
		expected      bool
	}{
		{"sh ./verify.sh", "verify.sh", true},
		{"sh verify.sh", "sub/verify.sh", false},
		{"sh ci/*.sh", "ci/lint.sh", true},
		{"node 'app/[slug].js'", "app/[slug].js", true},
		{"cd web && npm test", "web/package.json", true},
		{"make -C lib", "lib/Makefile", true},
		{"make -C lib", "app/Makefile", false},
		{"go test ./...", "main.go", false},
	} {
		if actual := newUsageMatcher(c.command, root)(filepath.Join(root, c.file)); actual != c.expected {
			t.Errorf("%q uses %s: expected %t, actual %t", c.command, c.file, c.expected, actual)
		}
	}
}

func TestIsTestFile(t *testing.T) {
	for name, expected := range map[string]bool{
		"a_test.go": true, "test_a.py": true, "src/a.spec.ts": true, "src/__tests__/a.js": true, "src/CartTest.java": true, "tests/it.rs": true, "conftest.py": true,
		"latest.go": false, "contest/a.py": false, "inspect.rb": false, "tests/__pycache__/a.pyc": false,
	} {
		if actual := IsTestFile(name); actual != expected {
			t.Errorf("IsTestFile(%q): expected %t, actual %t", name, expected, actual)
		}
	}
}
