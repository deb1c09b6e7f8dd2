package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/config/jsonc"
	"github.com/errand/errand/internal/model/catalog"
)

// Options selects the settings to load.
type Options struct {
	// Cwd is absolute. Relative paths in the options are resolved against it.
	Cwd    string
	Getenv func(string) string
	// Settings and MCPConfigs are paths or inline JSON. They are never gated by trust.
	Settings, MCPConfigs []string
	// Bare skips the user's and the project's files, except for the project's deny rules.
	Bare bool
	// Sources is a subset of "user", "project" and "local". Nil selects all of them, and
	// an empty list is equivalent to Bare.
	Sources []string
	// NoMCP omits every MCP server, and StrictMCP every server that is not in MCPConfigs.
	NoMCP, StrictMCP bool
	// Tools lists the custom tools that rules may refer to.
	Tools []string
}

// Config holds the merged settings and their sources.
type Config struct {
	Settings
	Dirs Dirs
	// Root is the enclosing git work tree if InGit, and else the working directory.
	Root  string
	InGit bool
	// Trusted reports whether the project's settings may grant permissions, not only restrict them.
	Trusted bool
	// UseUser and UseProject report whether to load instructions, skills and agents from those sources.
	UseUser, UseProject bool
	// Files lists the sources that were read, in order.
	Files []File
	// Ignored lists the settings that require trust, for [FormatIgnoredNotice].
	Ignored []string
	// Warnings are single-line messages for the user.
	Warnings []string

	origins map[string]string
}

// File is a source of settings.
type File struct {
	// Name is a path, or the name of the flag for inline JSON.
	Name string `json:"name"`
	// Kind is user, project, local or flag.
	Kind string `json:"kind"`
	// Ignored lists the file's keys that require trust.
	Ignored []string `json:"ignored,omitempty"`
}

// Origin returns the file that last set key, such as "permissionMode", or "".
func (c *Config) Origin(key string) string { return c.origins[key] }

// FormatIgnoredNotice returns a one-line warning that lists the ignored settings of an
// untrusted project, or "" if there are none.
func FormatIgnoredNotice(ignoredGroups ...[]string) string {
	ignoredItems := slices.Concat(ignoredGroups...)
	if len(ignoredItems) == 0 {
		return ""
	}
	const maxListed = 12
	if len(ignoredItems) > maxListed {
		ignoredItems = append(ignoredItems[:maxListed], fmt.Sprintf("and %d more", len(ignoredItems)-maxListed))
	}
	return "this workspace is not trusted, so errand ignored " + strings.Join(ignoredItems, "; ") +
		". To use them, run `errand trust` or set " + TrustVariable + "=1"
}

// settingsLayer is one source of settings and the rules for decoding it.
type settingsLayer struct {
	name, kind string
	isInline   bool
	// root is the base directory for relative paths. projectDir equals root for a
	// project's file, and is otherwise empty.
	root, projectDir string
	scope            layerScope
	// isForeign marks a file that is shared with other agents and may contain unknown keys.
	isForeign bool
	// includesKey selects the top-level keys to decode. If it is nil, all are decoded.
	includesKey func(key string) bool
}

// Load merges the user's, the project's and the caller's settings, in that order.
// Invalid settings return a [*jsonc.Error].
func Load(opts Options) (*Config, error) {
	for _, source := range opts.Sources {
		if source != "user" && source != "project" && source != "local" {
			return nil, &jsonc.Error{File: "--setting-sources", Err: fmt.Errorf("unknown source %q; expected user, project or local", source)}
		}
	}
	c := &Config{
		Settings: newDefaultSettings(), Dirs: UserDirs(opts.Getenv), origins: map[string]string{},
		UseUser: opts.includesSource("user"), UseProject: opts.includesSource("project"),
	}
	c.Root, c.InGit = c.Dirs.FindWorkspace(opts.Cwd)
	c.Trusted = isTrustedByEnv(opts.Getenv) || c.Dirs.IsTrusted(c.Root)
	for _, l := range c.listLayers(opts) {
		if err := c.applyLayer(l, opts); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (o Options) includesSource(source string) bool {
	return !o.Bare && (o.Sources == nil || slices.Contains(o.Sources, source))
}

func (c *Config) listLayers(opts Options) (layers []settingsLayer) {
	ownKeys := func(key string) bool { return key != "mcpServers" || !opts.NoMCP && !opts.StrictMCP }
	claudeKeys := func(key string) bool { return key == "permissions" || key == "hooks" }
	mcpKeys := func(key string) bool { return key == "mcpServers" }

	// The user's deny and ask rules for Claude Code also apply to errand.
	if claudeDir := filepath.Join(c.Dirs.Home, ".claude"); c.UseUser && c.Dirs.Home != "" {
		layers = append(layers, settingsLayer{name: filepath.Join(claudeDir, "settings.json"), kind: "user", root: claudeDir, scope: scopeDenyAndAsk, isForeign: true, includesKey: claudeKeys})
	}
	if c.UseUser && c.Dirs.Config != "" {
		layers = append(layers, settingsLayer{name: c.Dirs.SettingsFile(), kind: "user", root: c.Dirs.Config, includesKey: ownKeys})
	}
	// A package of a larger repository may have settings of its own.
	for _, dir := range slices.Compact([]string{c.Root, filepath.Clean(opts.Cwd)}) {
		addLayer := func(path, kind string, isForeign bool, includesKey func(string) bool) {
			l := settingsLayer{name: filepath.Join(dir, path), kind: kind, root: dir, projectDir: dir, isForeign: isForeign, includesKey: includesKey}
			if !opts.includesSource(kind) {
				l.scope = scopeDenyOnly
			} else if !c.Trusted {
				l.scope = scopeRestrictions
			}
			layers = append(layers, l)
		}
		addLayer(".claude/settings.json", "project", true, claudeKeys)
		addLayer(".claude/settings.local.json", "local", true, claudeKeys)
		if c.UseProject && ownKeys("mcpServers") {
			addLayer(".mcp.json", "project", true, mcpKeys)
			addLayer(".errand/mcp.json", "project", false, mcpKeys)
		}
		addLayer(".errand/settings.json", "project", false, ownKeys)
	}
	for _, value := range opts.Settings {
		layers = append(layers, c.newFlagLayer(value, opts.Cwd, false, ownKeys))
	}
	if !opts.NoMCP {
		for _, value := range opts.MCPConfigs {
			layers = append(layers, c.newFlagLayer(value, opts.Cwd, true, mcpKeys))
		}
	}
	return layers
}

func (c *Config) newFlagLayer(value, cwd string, isForeign bool, includesKey func(string) bool) settingsLayer {
	l := settingsLayer{name: value, kind: "flag", root: cwd, isForeign: isForeign, includesKey: includesKey}
	l.isInline = IsInline(value)
	if !l.isInline {
		l.name = c.resolvePath(value, cwd)
	}
	return l
}

// IsInline reports whether a flag's value is inline JSON rather than a path.
func IsInline(value string) bool { return strings.HasPrefix(strings.TrimSpace(value), "{") }

// MapPaths returns a copy of values, each a path or inline JSON, with convertPath
// applied to the paths.
func MapPaths(values []string, convertPath func(path string) string) []string {
	values = slices.Clone(values)
	for i, value := range values {
		if !IsInline(value) {
			values[i] = convertPath(value)
		}
	}
	return values
}

// ReadInline returns the settings file at path as inline JSON for [Options].
func ReadInline(path string) (string, error) {
	text, err := textfile.ReadFileOrPipe(path)
	if err != nil {
		return "", err
	}
	root, err := jsonc.ParseNonEmpty(path, text)
	if err != nil {
		return "", err
	}
	if root.Value.Kind() != '{' {
		return "", &jsonc.Error{File: path, Err: jsonc.ErrNotObject}
	}
	return string(text[root.StartOffset:]), nil
}

// readText returns the layer's content, or nil for an optional file that does not exist.
func (l *settingsLayer) readText() (text []byte, err error) {
	switch {
	case l.isInline:
		text = []byte(l.name)
		l.name = "--settings"
		if l.isForeign {
			l.name = "--mcp-config"
		}
	case l.kind == "flag":
		text, err = textfile.ReadFileOrPipe(l.name)
	default:
		text, err = textfile.ReadStrict(l.name)
		// In a container, HOME often belongs to another user.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || l.kind == "user" && isInaccessible(l.name) {
			return nil, nil
		}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, &jsonc.Error{File: l.name, Err: err}
	}
	return text, nil
}

func (c *Config) applyLayer(l settingsLayer, opts Options) error {
	d := layerDecoder{settingsLayer: l, tools: opts.Tools}
	err := d.readAndDecode(&c.Settings)
	// An untrusted MCP file is ignored entirely, so its errors are irrelevant.
	if err != nil && l.scope == scopeRestrictions && !l.includesKey("permissions") {
		err = nil
		d.ignoredKeys = []string{"mcpServers"}
	}
	if err != nil || d.text == nil {
		return err
	}
	if l.kind == "flag" && l.isForeign && !slices.Contains(d.appliedKeys, "mcpServers") {
		return &jsonc.Error{File: d.name, Err: errors.New(`the servers must be nested under a key "mcpServers"`)}
	}

	for _, key := range d.appliedKeys {
		c.origins[key] = d.name
	}
	if mode := c.Permissions.DefaultMode; mode != "" && !slices.Contains(d.appliedKeys, "permissionMode") {
		c.PermissionMode = mode
		c.origins["permissionMode"] = d.name
	}
	c.Permissions.DefaultMode = ""
	for _, paths := range [...][]string{c.Permissions.AdditionalDirectories, c.Sandbox.AllowRead, c.Sandbox.AllowWrite} {
		for i, path := range paths {
			paths[i] = c.resolvePath(path, cmp.Or(l.projectDir, opts.Cwd))
		}
	}

	c.Files = append(c.Files, File{Name: d.name, Kind: l.kind, Ignored: d.ignoredKeys})
	c.Warnings = append(c.Warnings, d.Warnings...)
	if len(d.ignoredKeys) > 0 {
		relativePath, _ := filepath.Rel(c.Root, d.name)
		c.Ignored = append(c.Ignored, strings.Join(d.ignoredKeys, ", ")+" in "+filepath.ToSlash(relativePath))
	}
	return nil
}

func (d *layerDecoder) readAndDecode(target *Settings) (err error) {
	d.text, err = d.readText()
	if d.text == nil {
		return err
	}
	parseFile := jsonc.Parse
	if d.kind == "flag" {
		parseFile = jsonc.ParseNonEmpty
	}
	root, err := parseFile(d.name, d.text)
	if err != nil {
		return err
	}
	// Errors in errand's own file are reported even if the project is untrusted.
	if d.scope == scopeRestrictions && !d.isForeign {
		checker := *d
		checker.scope = scopeAll
		if err := checker.decodeAll(&root, new(Settings)); err != nil {
			return err
		}
	}
	return d.decodeAll(&root, target)
}

func (d *layerDecoder) decodeAll(root *hujson.Value, target *Settings) error {
	d.configureDecoder()
	if err := d.Decode(root, reflect.ValueOf(target).Elem(), ""); err != nil {
		return err
	}
	models := target.Catalog()
	err := models.Validate()
	if settingErr, ok := errors.AsType[*catalog.SettingError](err); ok {
		return d.WrapError(jsonc.Locate(root, settingErr.Key), settingErr.Key, settingErr.Err)
	}
	return err
}

func (c *Config) resolvePath(path, base string) string {
	return filepath.Clean(pathutil.Base{Dir: base, Home: c.Dirs.Home}.Expand(path))
}
