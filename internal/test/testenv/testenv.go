// Package testenv provides test helpers that check for prerequisites and create files.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// RequireProgram returns the path of program. If it is not on PATH, the test is skipped, or fails under ERRAND_TEST_ALL=1.
func RequireProgram(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		SkipUnavailable(t, program+" is not on PATH")
	}
	return path
}

// SkipUnavailable skips the test with reason because a prerequisite is unavailable. With ERRAND_TEST_ALL=1,
// as in CI, it fails the test instead, so that a missing dependency is not reported as success.
func SkipUnavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("ERRAND_TEST_ALL") == "1" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
