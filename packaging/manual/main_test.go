package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/cli"
	"github.com/errand/errand/internal/test/testenv"
)

func TestFlagPageIsUpToDate(t *testing.T) {
	expected, err := renderPage("flags")
	if err != nil {
		t.Fatal(err)
	}
	if actual, _ := os.ReadFile("../../docs/flags.md"); string(actual) != expected {
		t.Error("docs/flags.md is out of date; run: go generate ./packaging/manual")
	}
	assertContainsAllFlags(t, expected, true)
}

func TestManPageRenders(t *testing.T) {
	source, err := renderPage("man")
	if err != nil {
		t.Fatal(err)
	}
	var warnings strings.Builder
	groff := exec.Command(testenv.RequireProgram(t, "groff"), "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=1000n")
	groff.Stdin = strings.NewReader(source)
	groff.Stderr = &warnings
	page, err := groff.Output()
	if err != nil {
		t.Fatalf("groff: expected no error, actual %v\n%s", err, &warnings)
	}
	if warnings.Len() > 0 {
		t.Fatalf("groff: expected no warnings, actual:\n%s", &warnings)
	}
	assertContainsAllFlags(t, string(page), false)
	for _, text := range []string{`'Bash(git push *)'`, `--check "go test ./..."`, "errand sessions export", "75 rate limited"} {
		if !strings.Contains(string(page), text) {
			t.Errorf("expected the page to contain %q, but it is missing", text)
		}
	}
}

func assertContainsAllFlags(t *testing.T, page string, includeHidden bool) {
	t.Helper()
	words := strings.FieldsFunc(page, func(r rune) bool { return strings.ContainsRune(" \n`,.", r) })
	flagNames := []string{"-p", "--allowedTools", "--dangerously-skip-permissions"}
	for _, group := range cli.Describe().Groups {
		for _, flag := range group.Flags {
			if group.Title != "" || includeHidden {
				flagNames = slices.Concat(flagNames, flag.Names, flag.Aliases)
			}
		}
	}
	for _, flagName := range flagNames {
		if !slices.Contains(words, flagName) {
			t.Errorf("expected the page to contain %q, but it is missing", flagName)
		}
	}
}
