package git

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RefListFormat makes `git for-each-ref` print the lines of a packed-refs file.
const RefListFormat = "--format=%(objectname) %(refname)"

// CloneSpec describes a git directory that [Repo.CloneGitDir] creates.
type CloneSpec struct {
	// Branch is the short name of the branch to check out. If it is empty, HEAD is detached at Commit.
	Branch string
	// Commit is the commit of HEAD. If it is empty, the branch is unborn.
	Commit string
	// Refs lists further refs in [RefListFormat], without the final newline.
	Refs string
	// ShareObjects adds the source's object database as an alternate.
	ShareObjects bool
	Config       Config
	Index        Index
}

// CloneGitDir creates the git directory dir without running git. Besides what
// spec describes, it copies the shallow boundary, the exclude and attributes
// files and the shared indexes of r.
func (r Repo) CloneGitDir(dir string, spec CloneSpec) error {
	// The index may be used from two git directories, so it must not be split between them.
	config := slices.Concat(Config{
		{Key: "core.repositoryformatversion", Value: "1"}, {Key: "core.splitindex", Value: "false"}, {Key: "gc.auto", Value: "0"},
	}, spec.Config)
	files := map[string]string{"config": config.String(), "HEAD": spec.Commit + "\n"}
	if spec.Branch != "" {
		files["HEAD"] = "ref: " + BranchRefPrefix + spec.Branch + "\n"
		if spec.Commit != "" {
			files[BranchRefPrefix+spec.Branch] = spec.Commit + "\n"
		}
	}
	if spec.Refs != "" {
		files["packed-refs"] = spec.Refs + "\n"
	}
	if spec.ShareObjects {
		files["objects/info/alternates"] = r.ObjectsDir() + "\n"
	}
	if spec.Index.Data != nil {
		files["index"] = string(spec.Index.Data)
	}
	commonDir := r.CommonDir()
	sourceDirs := map[string]string{"shallow": commonDir, "info/exclude": commonDir, "info/attributes": commonDir}
	sharedIndexes, _ := filepath.Glob(filepath.Join(r.GitDir(), "sharedindex.*"))
	for _, path := range sharedIndexes {
		sourceDirs[filepath.Base(path)] = filepath.Dir(path)
	}
	for name, sourceDir := range sourceDirs {
		if data, err := os.ReadFile(filepath.Join(sourceDir, name)); err == nil {
			files[name] = string(data)
		}
	}
	err := os.MkdirAll(filepath.Join(dir, "refs"), 0o777)
	for name, content := range files {
		path := filepath.Join(dir, name)
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666))
	}
	return err
}

// ListObjectDirs returns the repository's object directory, followed by its alternates.
func (r Repo) ListObjectDirs() []string {
	const maxAlternatesFiles = 6 // git's nesting limit
	dirs := []string{r.ObjectsDir()}
	for i := 0; i < min(len(dirs), maxAlternatesFiles); i++ {
		for line := range strings.Lines(string(readRegularFile(filepath.Join(dirs[i], "info", "alternates"), maxTextFileBytes))) {
			path := strings.TrimSpace(line)
			if !filepath.IsAbs(path) {
				path = filepath.Join(dirs[i], path)
			}
			// An untrusted checkout can list any path, and callers let commands read these directories.
			if _, err := os.Stat(filepath.Join(path, "..", "HEAD")); err == nil && filepath.Base(path) == "objects" {
				dirs = append(dirs, path)
			}
		}
	}
	return dirs
}
