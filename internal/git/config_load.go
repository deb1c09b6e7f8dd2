package git

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/base/pathutil"
)

const (
	maxIncludeDepth = 10 // the same as git's
	// maxConfigFiles bounds the work for files that include each other many times.
	maxConfigFiles = 200
)

// configLoader accumulates the settings of config files and of the files that they include.
type configLoader struct {
	repo      Repo
	user      User
	config    Config
	fileCount int
	// remoteURLs is what hasconfig conditions are matched against.
	remoteURLs []string
	// usesRemoteURLs is set once such a condition has been evaluated.
	usesRemoteURLs bool
}

// LoadConfig reads the system, global, local and worktree configuration and the
// GIT_CONFIG_COUNT variables, following include and includeIf as git-config(1)
// describes. It starts no process, and skips files that it cannot read.
func (r Repo) LoadConfig(user User) Config {
	firstPass := configLoader{repo: r, user: user}
	firstPass.loadAllScopes()
	if !firstPass.usesRemoteURLs {
		return firstPass.config
	}
	// A hasconfig condition also sees the remotes that are defined after it.
	secondPass := configLoader{repo: r, user: user}
	for _, setting := range firstPass.config {
		if setting.MatchesKey("remote.*.url") {
			secondPass.remoteURLs = append(secondPass.remoteURLs, setting.Value)
		}
	}
	secondPass.loadAllScopes()
	return secondPass.config
}

func (l *configLoader) loadAllScopes() {
	if !parseBool(l.user.getenv("GIT_CONFIG_NOSYSTEM")) {
		l.loadFile(cmp.Or(l.user.getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"), false, 0)
	}
	for _, path := range l.user.listGlobalConfigPaths() {
		l.loadFile(path, true, 0)
	}
	localStart := len(l.config)
	l.loadFile(filepath.Join(l.repo.CommonDir(), "config"), false, 0)
	if value, _ := l.config[localStart:].Lookup("extensions.worktreeconfig"); parseBool(value) {
		l.loadFile(filepath.Join(l.repo.GitDir(), "config.worktree"), false, 0)
	}
	count, _ := strconv.Atoi(l.user.getenv("GIT_CONFIG_COUNT")) // 0 if unset
	for i := range count {
		key := l.user.getenv("GIT_CONFIG_KEY_" + strconv.Itoa(i))
		if !strings.Contains(key, ".") {
			break
		}
		l.addSetting(Setting{Key: normalizeKey(key), Value: l.user.getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i))}, 0)
	}
}

func (l *configLoader) loadFile(path string, isGlobal bool, depth int) {
	if depth > maxIncludeDepth || l.fileCount >= maxConfigFiles {
		return
	}
	l.fileCount++
	for _, setting := range parseConfig(readRegularFile(path, maxTextFileBytes)) {
		setting.File = path
		setting.Global = isGlobal
		l.addSetting(setting, depth)
	}
}

// addSetting appends setting, followed by the settings of the file that it includes, if any.
func (l *configLoader) addSetting(setting Setting, depth int) {
	l.config = append(l.config, setting)
	section, condition, name := setting.splitKey()
	if setting.Key == "include.path" || section == "includeif" && name == "path" && condition != nil && l.evaluateCondition(*condition, setting.File) {
		// The directory is not cleaned, so that ".." applies after symlinks.
		dir, _ := filepath.Split(setting.File)
		path := dir + setting.Value
		if filepath.IsAbs(setting.Value) || pathutil.HasHomePrefix(setting.Value) {
			path = l.user.resolvePath(dir, setting.Value)
		}
		l.loadFile(path, setting.Global, depth+1)
	}
}

// evaluateCondition evaluates the condition of an includeIf section in configFile.
func (l *configLoader) evaluateCondition(condition, configFile string) bool {
	keyword, pattern, _ := strings.Cut(condition, ":")
	switch keyword {
	case "gitdir", "gitdir/i":
		return l.matchGitDir(pattern, configFile, keyword == "gitdir/i")
	case "onbranch":
		branch := l.repo.Branch()
		return branch != "" && matchGlob(expandTrailingSlash(pattern), branch)
	case "hasconfig":
		urlPattern, isRemoteURL := strings.CutPrefix(pattern, "remote.*.url:")
		l.usesRemoteURLs = true
		return isRemoteURL && slices.ContainsFunc(l.remoteURLs, func(url string) bool { return matchGlob(urlPattern, url) })
	}
	return false
}

func (l *configLoader) matchGitDir(pattern, configFile string, ignoreCase bool) bool {
	pattern = expandTrailingSlash(pattern)
	switch {
	case pathutil.HasHomePrefix(pattern):
		pattern = filepath.ToSlash(pathutil.ResolveIfExists(l.user.Home)) + pattern[1:]
	case strings.HasPrefix(pattern, "./"):
		escape := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`).Replace
		pattern = escape(filepath.ToSlash(filepath.Dir(pathutil.ResolveIfExists(configFile)))) + pattern[1:]
	case !filepath.IsAbs(pattern):
		pattern = "**/" + pattern
	}
	gitDir := l.repo.GitDir()
	return slices.ContainsFunc([]string{pathutil.ResolveIfExists(gitDir), gitDir}, func(path string) bool {
		if ignoreCase {
			return matchGlob(strings.ToLower(pattern), strings.ToLower(filepath.ToSlash(path)))
		}
		return matchGlob(pattern, filepath.ToSlash(path))
	})
}

func expandTrailingSlash(pattern string) string {
	if strings.HasSuffix(pattern, "/") {
		return pattern + "**"
	}
	return pattern
}

// matchGlob matches like git's wildmatch, in which braces are literal and dir/** does not match dir itself.
func matchGlob(pattern, text string) bool {
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	isMatch, _ := doublestar.Match(strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern), text) // an invalid pattern matches nothing
	return isMatch
}

// normalizeKey converts the section and the name in key to lower case.
func normalizeKey(key string) string {
	sectionEnd := strings.IndexByte(key, '.')
	nameStart := strings.LastIndexByte(key, '.')
	return strings.ToLower(key[:sectionEnd]) + key[sectionEnd:nameStart] + strings.ToLower(key[nameStart:])
}

func parseBool(value string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(value))
}
