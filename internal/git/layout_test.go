package git

import (
	"strings"
	"testing"
)

func TestLayoutMatchesGit(t *testing.T) {
	f := newFixture(t)
	f.commitAll()
	f.runGit("repo", "worktree", "add", "-q", "../linked")
	f.runGit(".", "clone", "-q", "repo", "library")
	f.runGit("repo", "-c", "protocol.file.allow=always", "submodule", "add", "-q", f.getPath("library"), "sub#module")
	f.writeFiles(map[string]string{"repo/a/b/file": "", "repo/a/.git/unrelated": "", "linked/a/file": ""})
	for _, dir := range []string{"repo", "repo/a/b", "linked/a", "repo/sub#module"} {
		root, _ := FindRoot(f.getPath(dir))
		repo := Repo{Root: root}
		expected := f.runGit(dir, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "index")
		assertSlicesEqual(t, dir, strings.Split(expected, "\n"), []string{root, repo.GitDir(), repo.CommonDir(), repo.IndexPath()})
		assertEqual(t, "IsGitDir of "+dir, true, IsGitDir(repo.GitDir()))
	}

	// These point to another work tree's git directory, which does not point back.
	f.writeFiles(map[string]string{"copy/.git": "gitdir: ../repo/.git/worktrees/linked\n", "subcopy/.git": "gitdir: ../repo/.git/modules/sub#module\n"})
	for _, test := range []struct{ root, externalGitDir, mainWorkTree string }{
		{"repo", "", "repo"},
		{"linked", f.getPath("repo/.git"), "repo"},
		{"repo/sub#module", f.getPath("repo/.git/modules/sub#module"), "repo/sub#module"},
		{"copy", "", "copy"},
		{"subcopy", "", "subcopy"},
	} {
		assertEqual(t, "FindExternalGitDir of "+test.root, test.externalGitDir, FindExternalGitDir(f.getPath(test.root)))
		assertEqual(t, "FindMainWorkTree of "+test.root, f.getPath(test.mainWorkTree), FindMainWorkTree(f.getPath(test.root)))
	}
}

func TestFindRootOutsideWorkTree(t *testing.T) {
	dir := t.TempDir()
	root, found := FindRoot(dir)
	assertEqual(t, "root", dir, root)
	assertEqual(t, "found", false, found)
}

func TestListHookPathsOmitsSamples(t *testing.T) {
	f := newFixture(t)
	f.writeFiles(map[string]string{"repo/.git/hooks/pre-commit": "", "repo/.git/hooks/pre-push.sample": ""})
	assertSlicesEqual(t, "hooks", []string{f.getPath("repo/.git/hooks/pre-commit")}, ListHookPaths(f.repo.GitDir()))
}

func TestHead(t *testing.T) {
	f := newFixture(t)
	assertHead := func(label, expectedBranch, expectedCommit string) {
		t.Helper()
		branch, commit := f.repo.Head(t.Context())
		assertEqual(t, label+" branch", expectedBranch, branch)
		assertEqual(t, label+" commit", expectedCommit, commit)
	}
	assertHead("unborn", "refs/heads/main", "")
	commit := f.commitAll()
	assertHead("loose", "refs/heads/main", commit)
	f.runGit("repo", "pack-refs", "--all")
	assertHead("packed", "refs/heads/main", commit)
	f.runGit("repo", "checkout", "-q", "--detach")
	assertHead("detached", "", commit)
}

func TestCloneGitDirCreatesValidRepository(t *testing.T) {
	f := newFixture(t)
	f.writeFiles(map[string]string{"repo/file": "text", "clone/file": "text", "clone/excluded": "", "repo/.git/info/exclude": "excluded\n"})
	commit := f.commitAll()
	refs := f.runGit("repo", "for-each-ref", RefListFormat)
	clone := Repo{Root: f.getPath("clone")}
	requireNoError(t, f.repo.CloneGitDir(clone.GitDir(), CloneSpec{
		Branch: "topic", Commit: commit, Refs: refs, ShareObjects: true, Index: ReadIndex(f.repo.IndexPath(), Format{}),
	}))
	assertEqual(t, "status", "## topic", f.runGit("clone", "status", "--short", "--branch"))
	assertEqual(t, "main", commit, f.runGit("clone", "rev-parse", "main"))
	assertSlicesEqual(t, "object directories", []string{clone.ObjectsDir(), f.repo.ObjectsDir()}, clone.ListObjectDirs())
	assertEqual(t, "HasOnlyRefs", true, clone.HasOnlyRefs("topic", refs))
	f.runGit("clone", "branch", "other")
	assertEqual(t, "HasOnlyRefs after git branch", false, clone.HasOnlyRefs("topic", refs))
}

func TestNormalizeOrigin(t *testing.T) {
	for _, origin := range []string{
		"https://example.com/team/project", "https://user:dummy@Example.com/team/project.git/",
		"git@example.com:team/project.git", "ssh://git@example.com/team/project.git",
	} {
		assertEqual(t, origin, "example.com/team/project", normalizeOrigin(origin, "/root"))
	}
}

func TestListFilesAndIgnored(t *testing.T) {
	f := newFixture(t)
	f.writeFiles(map[string]string{"repo/.gitignore": "*.log\nbuild/\n", "repo/tracked": ""})
	f.commitAll()
	f.writeFiles(map[string]string{"repo/a.log": "", "repo/build/out": "", "repo/new/file": "", "repo/new/b.log": ""})
	names, ignored, err := f.repo.ListFilesAndIgnored(t.Context())
	requireNoError(t, err)
	assertSlicesEqual(t, "names", []string{".gitignore", "new/file", "tracked"}, names)
	assertSlicesEqual(t, "ignored", []string{"a.log", "build", "new/b.log"}, ignored)
}
