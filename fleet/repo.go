package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/frontend/batch"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/process/tail"
)

// validateTask rejects a repo or ref that git could interpret as an option, refspec or remote
// helper. Submit calls it to report errors early, and the worker again because tasks are
// untrusted.
func validateTask(task batch.Task) error {
	if _, err := parseRepoLocation(task.Repo); err != nil {
		return err
	}
	switch ref := task.Ref; {
	case strings.HasPrefix(ref, "-"), strings.HasPrefix(ref, "+"), strings.Contains(ref, ".."), strings.Contains(ref, "@{"),
		strings.ContainsAny(ref, ` :~^?*[\`), strings.ContainsFunc(ref, unicode.IsControl):
		return fmt.Errorf("ref must be a branch, a tag or a full commit ID, got %q", ref)
	case task.Cwd != "" && !filepath.IsLocal(task.Cwd):
		return fmt.Errorf("cwd must be a relative path inside the repository, got %q", task.Cwd)
	}
	return task.Validate()
}

// repoLocation is a repository URL normalized to scheme://host/path for comparison.
type repoLocation string

// parseRepoLocation parses a URL, an scp-style user@host:path or an absolute path. Its errors omit
// repo, which may contain a password.
func parseRepoLocation(repo string) (repoLocation, error) {
	errInvalidRepo := errors.New(`"repo" must be an https, http, ssh, git or file URL, user@host:path, or an absolute path`)
	if repo == "" {
		return "", errors.New(`"repo" is required; set it in the task, or pass --repo`)
	}
	address, err := url.Parse(repo)
	if scp := regexp.MustCompile(`^(\w[\w.-]*@)?(\w[\w.-]+):(/?[^:/-][^:@]*)?$`).FindStringSubmatch(repo); scp != nil {
		address = &url.URL{Scheme: "ssh", Host: scp[2], Path: scp[3]}
		err = nil
	} else if filepath.IsAbs(repo) {
		address = &url.URL{Scheme: "file", Path: filepath.ToSlash(repo)}
		err = nil
	}
	if err != nil || !slices.Contains([]string{"https", "http", "ssh", "git", "file"}, address.Scheme) {
		return "", errInvalidRepo
	}
	_, hasPassword := address.User.Password()
	switch {
	case hasPassword || address.User != nil && address.Scheme != "ssh" || strings.ContainsAny(repo, "?#"):
		return "", errors.New(`"repo" must not contain credentials, a query or a fragment, because Temporal's history would store them; configure a git credential helper or an SSH key on the workers`)
	case address.Opaque != "", (address.Host == "") != (address.Scheme == "file"),
		strings.HasPrefix(address.Host, "-"), strings.HasPrefix(address.User.Username(), "-"),
		strings.ContainsFunc(address.Path, unicode.IsControl), strings.Contains(address.Path, `\`), slices.Contains(strings.Split(address.Path, "/"), ".."):
		return "", errInvalidRepo
	}
	if resolvedPath, err := filepath.EvalSymlinks(address.Path); err == nil && address.Scheme == "file" {
		address.Path = filepath.ToSlash(resolvedPath)
	}
	return repoLocation(address.Scheme + "://" + strings.ToLower(address.Host) + path.Join("/", address.Path)), nil
}

func (l repoLocation) scheme() string {
	scheme, _, _ := strings.Cut(string(l), ":")
	return scheme
}

// isWithin reports whether l is other or is below it.
func (l repoLocation) isWithin(otherLocation repoLocation) bool {
	normalizePath := func(l repoLocation) string {
		return strings.TrimSuffix(strings.TrimSuffix(string(l), ".git"), "/") + "/"
	}
	return strings.HasPrefix(normalizePath(l), normalizePath(otherLocation))
}

// checkOutTask makes a shallow checkout of task's ref in dir and returns the commit ID.
func checkOutTask(ctx context.Context, env []string, task batch.Task, source repoLocation, dir string) (commit string, err error) {
	host := process.NewHost(slices.Concat(env, []string{"GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=" + source.scheme()}))
	defer func() { err = cmp.Or(err, host.Close()) }()
	var stdout strings.Builder
	for _, args := range [][]string{
		{"init", "--quiet", "--template="},
		{"fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--", task.Repo, cmp.Or(task.Ref, "HEAD")},
		{"checkout", "--quiet", "-b", "errand", "FETCH_HEAD"},
		{"rev-parse", "HEAD"},
	} {
		var stderr tail.Buffer
		stdout.Reset()
		exit, err := process.Run(ctx, host, process.Spec{Argv: append([]string{"git"}, args...), Dir: dir, Stdout: &stdout, Stderr: &stderr})
		if err != nil {
			return "", err
		}
		if exit != 0 {
			return "", fmt.Errorf("git %s exited with code %d%s", args[0], exit, stderr.FormatErrorSuffix())
		}
	}
	return strings.TrimSpace(stdout.String()), nil
}
