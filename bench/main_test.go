//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/bench/internal/harness"
	"github.com/errand/errand/internal/test/testenv"
)

// Each trial verifies its own result, so a measurement in a row shows that the feature works.
func TestCommandMeasuresEveryFeatureAndPublishesComparison(t *testing.T) {
	testenv.RequireProgram(t, "git")
	testenv.RequireProgram(t, "curl")
	probe := harness.NewIsolatedCommand(t.TempDir(), nil)
	probe.Args = []string{probe.Path, "-test.list=^$"}
	if err := probe.Run(); err != nil {
		testenv.SkipUnavailable(t, fmt.Sprint("user namespaces are required: ", err))
	}
	original, err := os.ReadFile("../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{"page.md": string(original)})
	page := filepath.Join(dir, "page.md")

	bench := exec.Command("go", "run", "./bench", "-publish", page, "-n=1", "-usual", "-peers", dir,
		"-agents=errand,two-way,server,go-sdk", "-scenarios=one-turn,features,others,-fleet")
	bench.Dir = ".."
	var stderr strings.Builder
	bench.Stderr = &stderr
	stdout, err := bench.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", bench, err, &stderr)
	}

	published, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range listRunFeatures() {
		row := `\| ` + regexp.QuoteMeta(f.formatTitle()) + `, ms \|`
		for _, column := range []frontendSet{frontendCLI, frontendTwoWay, frontendServer, frontendSDK} {
			if f.frontends&column != 0 {
				row += ` [\d.]+`
			}
			row += ` +\|`
		}
		if !regexp.MustCompile(row).Match(stdout) {
			t.Errorf("expected a row that matches %s, got:\n%s", row, stdout)
		}
		if strings.Contains(string(published), "| "+f.formatTitle()+", ms |") {
			t.Errorf("expected no feature rows on the page, got %q", f.formatTitle())
		}
	}
	// Only errand was measured, so its row has a single value and no ratio.
	if expected := regexp.MustCompile(`(?m)^\| One-turn run, ms \| [\d.]+ \|`); !expected.Match(published) {
		t.Errorf("expected a row that matches %s, got:\n%s", expected, published)
	}
	_, method, _ := strings.Cut(string(original), "<!-- /limits -->")
	if !strings.HasSuffix(string(published), "<!-- limits -->\n<!-- /limits -->"+method) {
		t.Errorf("expected an empty limits block followed by the original text, got:\n%s", published)
	}
	if _, err := os.Stat(filepath.Join(dir, "page.svg")); err != nil {
		t.Error(err)
	}
}

func TestSelectScenarios(t *testing.T) {
	for list, expected := range map[string]string{
		"ripgrep,flood,grep":              "[flood grep]",
		"-race,-features,-others,-limits": "[grep]",
	} {
		actual, err := selectScenarios(list)
		if err != nil {
			t.Fatalf("%s: %v", list, err)
		}
		if fmt.Sprint(actual) != expected {
			t.Errorf("%s: expected %s, got %v", list, expected, actual)
		}
	}
}

func TestRenderPageRejectsMissingMarker(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{"page.md": "<!-- environment -->\n<!-- /environment -->\n<!-- race -->\nProse that must not be lost.\n"})
	if _, err := renderPage(filepath.Join(dir, "page.md"), nil); err == nil || !strings.Contains(err.Error(), "<!-- /race -->") {
		t.Errorf("expected an error that names <!-- /race -->, got %v", err)
	}
}
