package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/test/testenv"
)

// fixture is a temporary home directory that contains the repository "repo", on branch main.
type fixture struct {
	testing.TB
	home string
	env  []string
	repo Repo
}

func newFixture(t testing.TB, initOptions ...string) *fixture {
	t.Helper()
	testenv.RequireProgram(t, "git")
	home := pathutil.ResolveIfExists(t.TempDir())
	f := &fixture{TB: t, home: home, env: []string{
		"HOME=" + home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}}
	host := NewHost(f.env)
	t.Cleanup(func() { host.Close() })
	f.repo = Repo{Root: f.getPath("repo"), Launcher: host}
	f.runGit(".", slices.Concat([]string{"init", "-q", "-b", "main"}, initOptions, []string{"repo"})...)
	return f
}

func (f *fixture) getPath(name string) string { return filepath.Join(f.home, name) }

func (f *fixture) getUser() User {
	return User{Home: f.home, Getenv: func(name string) string { return process.Getenv(f.env, name) }}
}

// writeFiles writes files relative to the home directory. $HOME in their content is replaced by its path.
func (f *fixture) writeFiles(files map[string]string) {
	f.Helper()
	for name, content := range files {
		testenv.WriteFiles(f, f.home, map[string]string{name: strings.ReplaceAll(content, "$HOME", f.home)})
	}
}

// runGit runs git in dir, which is relative to the home directory, and returns its output without the final newline.
func (f *fixture) runGit(dir string, args ...string) string {
	f.Helper()
	var stderr strings.Builder
	cmd := exec.Command("git", args...)
	cmd.Dir = f.getPath(dir)
	cmd.Env = f.env
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		f.Fatalf("git %s: %v: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSuffix(string(output), "\n")
}

// commitAll commits every file of the repository and returns the commit ID.
func (f *fixture) commitAll() string {
	f.Helper()
	f.runGit("repo", "add", "-A")
	f.runGit("repo", "commit", "-q", "--allow-empty", "-m", "test")
	return f.runGit("repo", "rev-parse", "HEAD")
}

func assertEqual[T comparable](t testing.TB, label string, expected, actual T) {
	t.Helper()
	if expected != actual {
		t.Errorf("%s: expected %#v, actual %#v", label, expected, actual)
	}
}

func assertSlicesEqual[T comparable](t testing.TB, label string, expected, actual []T) {
	t.Helper()
	if !slices.Equal(expected, actual) {
		t.Errorf("%s:\nexpected %#v\n  actual %#v", label, expected, actual)
	}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("expected no error, actual %v", err)
	}
}
