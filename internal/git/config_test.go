package git

import (
	"slices"
	"strings"
	"testing"
)

// formatSettings returns the records that `git config --list -z` prints for config.
func formatSettings(config Config) []string {
	var records []string
	for _, setting := range config {
		records = append(records, setting.Key+"\n"+setting.Value)
	}
	return records
}

func TestParseConfigMatchesGit(t *testing.T) {
	f := newFixture(t)
	for name, content := range map[string]string{
		"letter case":         "[Core]\nExcludesFile = X\n[Remote \"Up\"]\nURL = y\n",
		"BOM and CRLF":        "\ufeff[core]\r\n\ta = b \r\n\r\n\tc\r\n",
		"key after header":    "[core] a = b\n[x][y] c = d",
		"comments":            "# [no]\n[core] ; text\na = b # text\nc = \"d # e\" ; text\n",
		"quotes and escapes":  `[core]` + "\n" + `a = " b "c\t\"d\\\n` + "\n",
		"line continuation":   "[core]\na = b\\\nc\\\r\nd\n",
		"empty and no value":  "[core]\na =\nb\nc = \"\"\nd",
		"subsections":         "[a \"b.c \\\" \\\\ \\n\"]\nd = 1\n[a \"\"]\nd = 2\n[A.B]\nd = 3\n",
		"bytes outside UTF-8": "# \xe9\n[user]\nname = Ren\xe9\n[core]\na = b\n",
	} {
		f.writeFiles(map[string]string{"config": content})
		expected := ListConfigFile(t.Context(), f.repo.Launcher, f.getPath("config"))
		if len(expected) == 0 {
			t.Fatalf("%s: git listed no settings for %q", name, content)
		}
		assertSlicesEqual(t, name, expected, parseConfig([]byte(content)))

		f.writeFiles(map[string]string{"config": expected.String()})
		assertSlicesEqual(t, name+", after Config.String", expected, ListConfigFile(t.Context(), f.repo.Launcher, f.getPath("config")))
	}
}

func TestParseConfigStopsAtSyntaxError(t *testing.T) {
	for _, suffix := range []string{"[b\nc = 2", "= 2", "?\nc = 2", "[\"", "]"} {
		assertSlicesEqual(t, suffix, Config{{Key: "a.b", Value: "1"}}, parseConfig([]byte("[a]\nb = 1\n"+suffix)))
	}
}

func TestLoadConfigEvaluatesConditionsLikeGit(t *testing.T) {
	f := newFixture(t)
	f.commitAll()
	f.runGit("repo", "remote", "add", "origin", "https://example.com/team/project.git")
	f.runGit("repo", "worktree", "add", "-q", "-b", "topic/one", "../linked")
	var globalConfig strings.Builder
	for _, condition := range []string{
		"gitdir:~/repo/", "gitdir:~/repo", "gitdir:~/repo/.git", "gitdir:~/repo/.git/", "gitdir:$HOME/", "gitdir:./repo/", "gitdir:repo/",
		"gitdir:epo/", "gitdir:r*o/.git", "gitdir:~/*/.git", "gitdir:~/REPO/", "gitdir/i:~/REPO/", "gitdir:~/{repo,x}/", "gitdir:~/linked/",
		"onbranch:main", "onbranch:main/", "onbranch:topic/", "onbranch:*", "onbranch:**/one", "unknown:x",
		"hasconfig:remote.*.url:https://example.com/**", "hasconfig:remote.*.url:https://example.com/*", "hasconfig:remote.*.url:**/project.git",
	} {
		globalConfig.WriteString("[includeIf \"" + condition + "\"]\npath = included\n")
	}
	f.writeFiles(map[string]string{".gitconfig": globalConfig.String(), "included": "[test]\nincluded = yes\n"})
	for _, dir := range []string{"repo", "linked"} {
		expected := strings.Split(strings.TrimSuffix(f.runGit(dir, "config", "--list", "-z"), "\x00"), "\x00")
		assertSlicesEqual(t, dir, expected, formatSettings(Repo{Root: f.getPath(dir)}.LoadConfig(f.getUser())))
	}
}

func TestLoadConfigOrdersScopesLikeGit(t *testing.T) {
	f := newFixture(t)
	f.runGit("repo", "config", "extensions.worktreeConfig", "true")
	f.runGit("repo", "config", "include.path", "../shared")
	f.writeFiles(map[string]string{
		"system":                    "[test]\nscope = system\n",
		".config/git/config":        "[test]\nscope = default XDG\n",
		"xdg/git/config":            "[test]\nscope = XDG\n",
		".gitconfig":                "[include]\npath = ~/nested/first\npath = missing\n[test]\nscope = global\n",
		"nested/first":              "[include]\npath = second\n",
		"nested/second":             "[test]\nscope = nested\n",
		"repo/shared":               "[test]\nscope = local\n",
		"repo/.git/config.worktree": "[test]\nscope = worktree\n",
	})
	baseEnv := f.env
	for _, variables := range [][]string{
		nil,
		{"XDG_CONFIG_HOME=" + f.getPath("xdg")},
		{"GIT_CONFIG_GLOBAL=" + f.getPath("nested/first")},
		{"GIT_CONFIG_NOSYSTEM=0", "GIT_CONFIG_SYSTEM=" + f.getPath("system")},
		{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=Test.Sub.Scope", "GIT_CONFIG_VALUE_0=environment"},
	} {
		f.env = slices.Concat(baseEnv, variables)
		expected := strings.Split(strings.TrimSuffix(f.runGit("repo", "config", "--list", "-z"), "\x00"), "\x00")
		assertSlicesEqual(t, strings.Join(variables, " "), expected, formatSettings(f.repo.LoadConfig(f.getUser())))
	}
}

func TestLoadConfigBoundsIncludeCycle(t *testing.T) {
	f := newFixture(t)
	f.writeFiles(map[string]string{".gitconfig": "[test]\nkey = value\n[include]\n" + strings.Repeat("path = .gitconfig\n", 20)})
	config := f.repo.LoadConfig(f.getUser())
	if limit := 21 * maxConfigFiles; len(config) > limit {
		t.Errorf("expected at most %d settings, actual %d", limit, len(config))
	}
	actual, _ := config.Lookup("test.key")
	assertEqual(t, "test.key", "value", actual)
}

func TestListControlPaths(t *testing.T) {
	f := newFixture(t)
	f.runGit("repo", "config", "core.hooksPath", ".husky")
	f.runGit("repo", "config", "includeIf.onbranch:other.path", "../shared")
	f.writeFiles(map[string]string{".gitconfig": "[user]\nname = Test\n"})
	expected := []string{f.getPath(".gitconfig"), f.getPath("repo/.husky"), f.getPath("repo/shared")}
	assertSlicesEqual(t, "paths", expected, f.repo.ListConfigWithOrigins(t.Context()).ListControlPaths(f.getUser(), f.repo.Root))
}

func TestListCredentialPathsFollowsIncludes(t *testing.T) {
	f := newFixture(t)
	f.writeFiles(map[string]string{".gitconfig": "[include]\npath = tokens\n", "tokens": "[github]\ntoken = dummy\n"})
	actual := f.getUser().ListCredentialPaths([]string{f.repo.Root})
	for _, name := range []string{"tokens", ".gitconfig", ".git-credentials", ".config/git/credentials", "repo/.git/config"} {
		if !slices.Contains(actual, f.getPath(name)) {
			t.Errorf("expected %s among the paths, actual %q", f.getPath(name), actual)
		}
	}
}
