package syntax

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
)

func TestWatchReportsIntroducedErrors(t *testing.T) {
	for name, test := range map[string]struct{ file, program, before, after, expected string }{
		"Go":                   {file: "a.go", before: "package a\n", after: "package a\nfunc f( {\n", expected: "a.go now has a syntax error; fix it: 2:9"},
		"Go with BOM and CRLF": {file: "a.go", after: "\ufeffpackage a\r\n"},
		"new JSON file":        {file: "a.JSON", after: `{"a": 1,}`, expected: "invalid character"},
		"JSON with comments":   {file: "a.json", before: "// c\n{}", after: "// c\n{\"a\": 1}"},
		"shell":                {file: "a.sh", before: "true\n", after: "if true; then\n", expected: "1:"},
		"unknown language":     {file: "a.txt", after: "{"},
		"Python":               {file: "a.py", program: "python3", before: "a = 1\n", after: "a = 1\ndef f()\n", expected: "line 2: expected ':'"},
		"Python is not run":    {file: "a.py", program: "python3", after: "raise SystemExit(3)\n"},
		"JavaScript":           {file: "a.js", program: "node", after: "f();\nlet = = 1;\n", expected: "line 2: Unexpected token"},
		"CommonJS is not run":  {file: "a.js", program: "node", after: "#!/usr/bin/env node\nprocess.exit(3);\nreturn;\n"},
		"ES module":            {file: "a.js", program: "node", after: "import a from 'a';\nawait a();\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.program != "" {
				testenv.RequireProgram(t, test.program)
			}
			dir := pathutil.Resolve(t.TempDir())
			path := filepath.Join(dir, test.file)
			writeFile := func(content string) {
				if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if test.before != "" {
				writeFile(test.before)
			}
			host := process.NewHost(os.Environ())
			defer host.Close()
			reportErrors := Checker{Launcher: host, Dir: dir}.Watch([]string{path})
			writeFile(test.after)
			actual := reportErrors(t.Context())
			if !strings.Contains(actual, test.expected) || test.expected == "" && actual != "" {
				t.Errorf("report: expected %q, got %q", test.expected, actual)
			}
		})
	}
}
