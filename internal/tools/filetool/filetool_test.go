package filetool

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/errand/errand/tool"
)

type (
	toolArgs map[string]any
	fileMap  map[string]string
)

// fixture is a temporary directory with its file tools, and a gate that hides and denies every
// path that contains "secret".
type fixture struct {
	testing.TB
	*Files
}

func (fixture) Hidden(path string) bool { return strings.Contains(path, "secret") }

func (w fixture) Permit(_ context.Context, a tool.Access) (bool, error) {
	if w.Hidden(a.Target) {
		return false, errors.New("denied")
	}
	return false, nil
}

func newFixture(t testing.TB, files fileMap) fixture {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	w := fixture{t, &Files{Dir: dir}}
	w.requireNoError(err)
	for name, text := range files {
		w.writeFile(name, text)
	}
	return w
}

func (w fixture) requireNoError(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w fixture) joinPath(name string) string { return filepath.Join(w.Dir, name) }

func (w fixture) writeFile(name, text string) {
	w.requireNoError(os.MkdirAll(filepath.Dir(w.joinPath(name)), 0o777))
	w.requireNoError(os.WriteFile(w.joinPath(name), []byte(text), 0o666))
}

func (w fixture) prepareTool(t tool.Tool, in toolArgs) (tool.Action, error) {
	encodedArgs, _ := json.Marshal(in)
	action, err := t.Prepare(encodedArgs)
	for _, access := range action.Needs {
		if err == nil {
			_, err = w.Permit(w.Context(), access)
		}
	}
	return action, err
}

func (w fixture) runTool(t tool.Tool, in toolArgs) (tool.Result, error) {
	action, err := w.prepareTool(t, in)
	if err != nil {
		return tool.Result{}, err
	}
	return action.Run(w.Context(), &tool.Call{Gate: w})
}

// callTool returns the result text, or "error: " and the error message.
func (w fixture) callTool(t tool.Tool, in toolArgs) string {
	w.Helper()
	result, err := w.runTool(t, in)
	if err != nil {
		result.Text = "error: " + err.Error()
	}
	if !utf8.ValidString(result.Text + result.Diff) {
		w.Errorf("expected valid UTF-8, actual %.200q", result.Text+result.Diff)
	}
	return result.Text
}

func (w fixture) assertResult(t tool.Tool, in toolArgs, expected string) {
	w.Helper()
	if actual := w.callTool(t, in); actual != expected {
		w.Errorf("%s %.80v:\nexpected %.400q\n  actual %.400q", t.Name, in, expected, actual)
	}
}

func (w fixture) assertResultContains(t tool.Tool, in toolArgs, expected string) {
	w.Helper()
	if actual := w.callTool(t, in); !strings.Contains(actual, expected) {
		w.Errorf("%s %.80v:\nexpected a result containing %q\nactual %.400q", t.Name, in, expected, actual)
	}
}

// assertFiles compares every regular file with expected, so it also detects leftover temporary files.
func (w fixture) assertFiles(expected fileMap) {
	w.Helper()
	actual := fileMap{}
	w.requireNoError(fs.WalkDir(os.DirFS(w.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(w.joinPath(name))
			actual[name] = string(data)
		}
		return err
	}))
	if !maps.Equal(actual, expected) {
		w.Errorf("files:\nexpected %.300q\n  actual %.300q", expected, actual)
	}
}

func newEditArgs(name, oldText, replacement string) toolArgs {
	return toolArgs{"file_path": name, "old_string": oldText, "new_string": replacement}
}

func newPatchArgs(body string) toolArgs {
	return toolArgs{"input": "*** Begin Patch\n" + body + "\n*** End Patch"}
}

func TestDefinitionsStayWithinSizeLimit(t *testing.T) {
	size := func(tools ...tool.Tool) (n int) {
		for _, t := range tools {
			n += len(t.Name) + len(t.Description) + len(t.Schema)
		}
		return n
	}
	var f Files
	coreSize := size(f.Read(), f.Write(), f.Edit(), f.Grep(), f.Glob())
	patchSize := size(f.ApplyPatch())
	t.Log(coreSize, patchSize)
	if coreSize > 1400 {
		t.Errorf("Read, Write, Edit, Grep and Glob: expected <= 1400 bytes, actual %d", coreSize)
	}
	if patchSize > 350 {
		t.Errorf("ApplyPatch: expected <= 350 bytes, actual %d", patchSize)
	}
}
