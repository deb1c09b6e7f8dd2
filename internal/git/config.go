package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/process"
)

// Setting is one variable of git's configuration.
type Setting struct {
	// Key is in lower case, except for a subsection.
	Key string
	// Value is "true" for a key without a value.
	Value string
	// File is the config file that sets it.
	File string
	// Global is set if it comes from the user's own config files.
	Global bool
}

// Config is a list of settings, in order of increasing precedence.
type Config []Setting

// ListConfig runs git to list the configuration, which executes nothing that the
// repository configures. Use it where a safety decision needs git's exact view;
// [Repo.LoadConfig] starts no process. The result is empty if git fails, and its
// settings have no File or Global.
func (r Repo) ListConfig(ctx context.Context) Config { return r.runConfigList(ctx) }

// ListConfigFile is [Repo.ListConfig] for the one file at path. It does not follow includes.
func ListConfigFile(ctx context.Context, launcher process.Launcher, path string) Config {
	return Repo{Root: "/", Launcher: launcher}.runConfigList(ctx, "--file", path)
}

func (r Repo) runConfigList(ctx context.Context, options ...string) Config {
	var config Config
	records, _ := r.OutputFields(ctx, append([]string{"config", "--list", "-z"}, options...)...)
	for _, record := range records {
		config = append(config, parseListedSetting(record))
	}
	return config
}

// ListConfigWithOrigins is [Repo.ListConfig] with File and Global set. It requires git 2.26.
func (r Repo) ListConfigWithOrigins(ctx context.Context) Config {
	var config Config
	fields, _ := r.OutputFields(ctx, "config", "--list", "-z", "--show-scope", "--show-origin")
	for ; len(fields) >= 3; fields = fields[3:] {
		setting := parseListedSetting(fields[2])
		setting.Global = fields[0] == "global"
		setting.File = strings.TrimPrefix(fields[1], "file:")
		config = append(config, setting)
	}
	return config
}

func parseListedSetting(record string) Setting {
	key, value, hasValue := strings.Cut(record, "\n")
	if !hasValue {
		value = "true"
	}
	return Setting{Key: key, Value: value}
}

// Lookup returns the effective value of key, which must be in the form of [Setting.Key].
func (c Config) Lookup(key string) (value string, found bool) {
	for _, setting := range slices.Backward(c) {
		if setting.Key == key {
			return setting.Value, true
		}
	}
	return "", false
}

// Filter returns a copy of c with the settings that satisfy predicate.
func (c Config) Filter(predicate func(Setting) bool) Config {
	return slices.DeleteFunc(slices.Clone(c), func(setting Setting) bool { return !predicate(setting) })
}

// MatchesKey reports whether the setting's key is in keyList, which is separated
// by white space. In keyList, the subsection * matches any subsection.
func (s Setting) MatchesKey(keyList string) bool {
	keys := strings.Fields(keyList)
	section, subsection, name := s.splitKey()
	return slices.Contains(keys, s.Key) || subsection != nil && slices.Contains(keys, section+".*."+name)
}

// splitKey returns a nil subsection for a key that has none.
func (s Setting) splitKey() (section string, subsection *string, name string) {
	prefix, name, _ := strings.CutLast(s.Key, ".")
	section, rest, hasSubsection := strings.Cut(prefix, ".")
	if hasSubsection {
		subsection = &rest
	}
	return section, subsection, name
}

// String returns the settings in the syntax of a config file.
func (c Config) String() string {
	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, setting := range c {
		header, subsection, name := setting.splitKey()
		if subsection != nil {
			header += ` "` + escape(*subsection) + `"`
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = \"%s\"\n", header, name, escape(setting.Value))
	}
	return text.String()
}

// ResolveInclude returns the path that an include or includeIf setting names,
// whatever its condition, or "" for any other setting. A relative File is resolved against root.
func (s Setting) ResolveInclude(user User, root string) string {
	if !s.MatchesKey("include.path includeif.*.path") {
		return ""
	}
	return user.resolvePath(filepath.Dir(user.resolvePath(root, s.File)), s.Value)
}

// ListControlPaths returns the paths that c refers to and whose content can make
// git run a program: global config files, included files and core.hooksPath.
// Relative paths are resolved against root, the root of the work tree.
func (c Config) ListControlPaths(user User, root string) []string {
	var paths []string
	for _, setting := range c {
		if setting.Global {
			paths = append(paths, user.resolvePath(root, setting.File))
		}
		if setting.Key == "core.hookspath" && filepath.Clean(setting.Value) != "." && setting.Value != os.DevNull {
			paths = append(paths, user.resolvePath(root, setting.Value))
		} else if included := setting.ResolveInclude(user, root); included != "" {
			paths = append(paths, included)
		}
	}
	return paths
}

// ReadExcludesFile returns the content of the file that core.excludesFile names,
// or of git's default file if it is unset. A relative path is resolved against dir.
func (c Config) ReadExcludesFile(user User, dir string) []byte {
	path := user.getConfigDirPath("ignore")
	if value, found := c.Lookup("core.excludesfile"); found {
		path = user.resolvePath(dir, value)
	}
	return readPatternFile(path)
}

// ReadExcludes returns the ignore patterns that apply to the work tree besides
// its .gitignore files, in order of increasing precedence. It starts no process.
func (r Repo) ReadExcludes(user User) []byte {
	return slices.Concat(
		r.LoadConfig(user).ReadExcludesFile(user, r.Root), []byte("\n"),
		readPatternFile(filepath.Join(r.CommonDir(), "info", "exclude")))
}

// readPatternFile returns nil for a file that cannot be read, which git also ignores.
func readPatternFile(path string) []byte {
	patterns, _ := textfile.Read(path)
	return patterns
}
