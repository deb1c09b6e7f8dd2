package e2e

import (
	"strings"
	"testing"
)

// assertEqual reports an error that identifies the value by name unless actual equals expected.
func assertEqual[T comparable](t testing.TB, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %#v, actual %#v", name, expected, actual)
	}
}

func assertAtMost(t testing.TB, name string, actual, limit int) {
	t.Helper()
	if actual > limit {
		t.Errorf("%s: expected at most %d, actual %d", name, limit, actual)
	}
}

func assertContains(t testing.TB, name, actual string, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		if !strings.Contains(actual, expected) {
			t.Errorf("%s: expected to contain %q, actual:\n%s", name, expected, truncateMiddle(actual))
		}
	}
}

func assertNotContains(t testing.TB, name, actual, substring string) {
	t.Helper()
	if strings.Contains(actual, substring) {
		t.Errorf("%s: expected not to contain %q, actual:\n%s", name, substring, truncateMiddle(actual))
	}
}
