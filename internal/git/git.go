// Package git reads git's files (repository layout, configuration and index) and runs errand's own
// git commands. Those commands run outside the sandbox on an untrusted repository, so they must
// not start a program that it configures. Hooks, fsmonitor and transports are disabled, and
// callers must not run a command that applies filters or diff drivers unless errand created the
// git directory.
package git

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/process"
)

// Repo is a work tree and its git directory.
type Repo struct {
	Root string
	// Dir is the git directory. Empty means Root/.git.
	Dir      string
	Launcher process.Launcher
	Env      []string
}

// NewHost returns a launcher with only the variables of env that git needs. This excludes API
// keys, and variables such as GIT_DIR that are set when a git hook runs errand.
func NewHost(env []string) *process.Host {
	allowedPrefixes := strings.Fields(`PATH= PATHEXT= HOME= XDG_CONFIG_HOME= TMPDIR= TZ= EMAIL= LD_LIBRARY_PATH= DEVELOPER_DIR=
		SYSTEMROOT= USERPROFILE= GIT_CONFIG_ GIT_AUTHOR_ GIT_COMMITTER_ GIT_EXEC_PATH=`)
	return process.NewHost(slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return !slices.ContainsFunc(allowedPrefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(entry), prefix) })
	}))
}

// Path returns the absolute path of name, which is slash-separated and relative to r.Root.
func (r Repo) Path(name string) string { return filepath.Join(r.Root, filepath.FromSlash(name)) }

// Nested returns the repository in the subdirectory name.
func (r Repo) Nested(name string) Repo { return Repo{Root: r.Path(name), Launcher: r.Launcher} }

// WithEnv returns a copy of r with env appended to its environment.
func (r Repo) WithEnv(env ...string) Repo {
	r.Env = slices.Concat(r.Env, env)
	return r
}

// Run runs git with args. stdin and stdout may be nil. A nonzero exit status is an error that includes stderr.
func (r Repo) Run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr strings.Builder
	// Explicit directories also disable the safe.directory check. Checkouts owned by another user are
	// common in containers, and the features that the check protects against are disabled here.
	argv := []string{
		"git", "--git-dir=" + r.GitDir(), "--work-tree=" + r.Root,
		"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=", "-c", "core.untrackedCache=false",
	}
	exitCode, err := process.Run(ctx, r.Launcher, process.Spec{
		Argv: append(argv, args...), Dir: r.Root, Stdin: stdin, Stdout: stdout, Stderr: &stderr, Unsupervised: true,
		Env: append([]string{"GIT_OPTIONAL_LOCKS=0", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1"}, r.Env...),
	})
	if err == nil && exitCode != 0 {
		err = fmt.Errorf("git %s exited %d: %s", args[0], exitCode, strings.TrimSpace(stderr.String()))
	}
	return err
}

// Output runs git with args and returns its stdout without the final newline.
func (r Repo) Output(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	err := r.Run(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// OutputFields runs git with args and returns the NUL-terminated fields of its stdout.
func (r Repo) OutputFields(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Output(ctx, args...)
	fields := strings.Split(out, "\x00")
	return fields[:len(fields)-1], err
}
