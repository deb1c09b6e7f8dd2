package batch

import (
	"os"
	"strings"
	"testing"

	"github.com/errand/errand"
)

func TestTruncatedRecordOpens(t *testing.T) {
	reopenRecord := func(path string, appendEntry ...recordEntry) *progressRecord {
		t.Helper()
		r, err := openRecord(path)
		if err != nil {
			t.Fatal(err)
		}
		defer r.close()
		for _, e := range appendEntry {
			if err := r.appendEntry(e); err != nil {
				t.Fatal(err)
			}
		}
		return r
	}
	path := writeTempFile(t, "")
	reopenRecord(path, recordEntry{Job: "a", Session: "1", Step: stepStarted}, recordEntry{Job: "a", Session: "1", Step: stepSucceeded, Result: &errand.Result{Text: "done"}})
	completeLines, _ := os.ReadFile(path)
	firstLine := strings.Index(string(completeLines), "\n") + 1
	for length := range len(completeLines) + 1 {
		if err := os.WriteFile(path, completeLines[:length], 0o600); err != nil {
			t.Fatal(err)
		}
		reopenRecord(path, recordEntry{Job: "b", Session: "2", Step: stepSucceeded, Result: &errand.Result{}})
		r := reopenRecord(path)
		if r.succeededJobs["b"] == nil {
			t.Fatalf("length %d: expected job b to have succeeded, got %v", length, r.succeededJobs)
		}
		if expected := length == len(completeLines); (r.succeededJobs["a"] != nil) != expected {
			t.Fatalf("length %d: expected job a succeeded=%v, got %v", length, expected, r.succeededJobs)
		}
		if expected := length >= firstLine; (len(r.abandonedTasks) == 1) != expected {
			t.Fatalf("length %d: expected one abandoned task=%v, got %v", length, expected, r.abandonedTasks)
		}
	}
}

func TestOpenRecordDoesNotModifyOtherFiles(t *testing.T) {
	for text, expected := range map[string]string{
		`{"version":2,"job":{"new":"shape"}}` + "\n": "has format version 2",
		`{"id":"a","prompt":"p"}`:                    "not a progress record",
		"notes\nand more":                            "not a progress record",
	} {
		path := writeTempFile(t, text)
		_, err := openRecord(path)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected an error containing %q, got %v", expected, err)
		}
		if actual, _ := os.ReadFile(path); string(actual) != text {
			t.Errorf("expected unchanged content %q, got %q", text, actual)
		}
	}
}
