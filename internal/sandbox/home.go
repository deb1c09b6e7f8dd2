package sandbox

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/base/pathutil"
)

// cacheVariables lists the variables that redirect build caches to directories that host builds do
// not read.
const cacheVariables = `GOCACHE GOLANGCI_LINT_CACHE npm_config_cache PIP_CACHE_DIR UV_CACHE_DIR CCACHE_DIR ZIG_GLOBAL_CACHE_DIR GRADLE_USER_HOME`

// hostVariables lists the variables that refer to resources that are inaccessible in the sandbox.
const hostVariables = `
	XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR TMP TEMP GOTMPDIR GOBIN GOENV GOCACHEPROG
	GIT_CONFIG_GLOBAL NPM_CONFIG_CACHE NPM_CONFIG_USERCONFIG SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS DISPLAY WAYLAND_DISPLAY`

// privateHome is a writable home directory for tools that store state there. It contains symbolic
// links to the user's toolchains.
type privateHome struct {
	dir  string
	errs []error
}

// getPrivateHomeDir returns the path of the private home directory. Its name starts with a dot, so
// that `rm -r $TMPDIR/*` does not delete it.
func (p *resolvedPaths) getPrivateHomeDir() string { return filepath.Join(p.tempDir, ".home") }

// populateHomeDir creates the private home directory and returns the environment for commands.
func populateHomeDir(p resolvedPaths, allowed allowList) ([]string, error) {
	h := &privateHome{dir: p.getPrivateHomeDir()}
	h.errs = append(h.errs, os.MkdirAll(p.cacheDir, 0o700))
	for name := range strings.FieldsSeq(settingsPaths) {
		h.copySettings(p.user.resolveHomePath(name), filepath.Join(h.dir, name))
	}
	h.writeFile(filepath.Join(h.dir, ".gitconfig"), formatPersonalGitConfig(p.gitConfig))
	h.writeFile(filepath.Join(h.dir, ".config/git/ignore"), p.formatGitIgnore())
	if len(p.readDenied) > 0 {
		h.writeFile(filepath.Join(h.dir, ".config/git/attributes"), p.formatGitAttributes())
	}
	h.writeFile(filepath.Join(h.dir, ".config/go/telemetry/mode"), "off") // otherwise go starts a telemetry uploader in each new home directory
	h.linkHostPaths(p)

	dropped := strings.Fields(hostVariables)
	env := slices.DeleteFunc(slices.Clone(p.user.env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(dropped, name) || !allowed.allowsAll && isProxyVariable(name)
	})
	env = append(env, "HOME="+h.dir, "TMPDIR="+p.tempDir)
	for name := range strings.FieldsSeq(cacheVariables) {
		env = append(env, name+"="+filepath.Join(p.cacheDir, strings.ToLower(name)))
	}
	// Use the toolchains' host paths, because build fingerprints include them.
	for _, variable := range [][2]string{{"RUSTUP_HOME", ".rustup"}, {"GRADLE_RO_DEP_CACHE", ".gradle/caches"}} {
		if path := p.user.resolveHomePath(variable[1]); p.user.getenv(variable[0]) == "" && pathExists(path) {
			env = append(env, variable[0]+"="+path)
		}
	}
	// Maven creates lock files in its local repository even for reads. A head repository receives
	// those writes; versions without that feature use in-memory locks. MAVEN_OPTS does not support
	// quoting.
	if head := filepath.Join(p.cacheDir, "maven"); !strings.ContainsAny(head, " \t\n,") {
		env = append(env, "MAVEN_OPTS=-Dmaven.repo.local.head="+head+" "+p.user.getenv("MAVEN_OPTS"))
	}
	downloads := allowed.allowsAll || allowed.registries
	env = append(append(env, buildGoEnv(p, downloads)...), h.setUpCargoHome(p, downloads)...)
	return env, errors.Join(h.errs...)
}

func isProxyVariable(name string) bool {
	return slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name))
}

// buildGoEnv returns the Go variables. If downloads is false, commands use the host's module
// cache. Otherwise they use a separate cache, with the host's cache as the first GOPROXY entry.
func buildGoEnv(p resolvedPaths, downloads bool) []string {
	hostModCache := p.user.getGoModCache()
	sandboxGopath := filepath.Join(p.cacheDir, "gopath")
	if !downloads && pathExists(hostModCache) {
		return []string{"GOMODCACHE=" + hostModCache}
	}
	env := []string{"GOPATH=" + sandboxGopath, "GOMODCACHE=" + filepath.Join(sandboxGopath, "pkg", "mod")}
	if p.goProxy != "" && pathExists(hostModCache) && !strings.ContainsAny(hostModCache, ",|") {
		env = append(env, "GOPROXY=file://"+hostModCache+"/cache/download,"+stripCredentials(p.goProxy))
	}
	return env
}

// setUpCargoHome returns the Cargo variables. It uses the host's CARGO_HOME if possible, because a
// different path causes a rebuild of every dependency.
func (h *privateHome) setUpCargoHome(p resolvedPaths, downloads bool) []string {
	hostCargoHome := p.user.getCargoHome()
	var env []string
	if target := p.user.getenv("CARGO_TARGET_DIR"); filepath.IsAbs(target) && !p.traversesWorkspace(target) {
		env = append(env, "CARGO_TARGET_DIR="+filepath.Join(p.cacheDir, "cargo_target_dir"))
	}
	settings, credentialFree := p.user.findCargoConfig()
	if !downloads && credentialFree && pathExists(filepath.Join(hostCargoHome, "registry")) {
		return append(env, "CARGO_HOME="+hostCargoHome)
	}
	sandboxCargoHome := filepath.Join(h.dir, ".cargo-home")
	h.copySettings(settings, filepath.Join(sandboxCargoHome, "config.toml"))
	for _, name := range []string{"registry", "git"} {
		target := filepath.Join(hostCargoHome, name)
		if downloads {
			target = filepath.Join(p.cacheDir, "cargo_"+name)
			_ = os.Mkdir(target, 0o700) // it may exist from an earlier run
		}
		if pathExists(target) {
			h.createSymlink(target, filepath.Join(sandboxCargoHome, name))
		}
	}
	return append(env, "CARGO_HOME="+sandboxCargoHome)
}

func (h *privateHome) linkHostPaths(p resolvedPaths) {
	targets := map[string]string{}
	for _, path := range slices.Concat(p.homeLinkTargets, p.roots) {
		targets[p.user.getHomeRelativeName(path)] = path
	}
	// Link the user's files, so that a write to one fails instead of modifying a temporary file.
	entries, _ := os.ReadDir(p.user.home)
	for _, entry := range entries {
		if name := entry.Name(); isUserFile(name) {
			targets[name] = filepath.Join(p.user.home, name)
		}
	}
	delete(targets, "")
	// Create parents first and skip paths under a link, which would resolve into the real home
	// directory.
	var linked []string
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if path := filepath.Join(h.dir, name); !pathutil.IsWithinAny(path, linked) && !pathExists(path) {
			h.createSymlink(targets[name], path)
			linked = append(linked, path)
		}
	}
}

func (h *privateHome) createSymlink(target, path string) {
	h.errs = append(h.errs, os.MkdirAll(filepath.Dir(path), 0o700), os.Symlink(target, path))
}

func (h *privateHome) writeFile(path, text string) {
	h.errs = append(h.errs, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
}

func (h *privateHome) copySettings(source, destination string) {
	if text, err := os.ReadFile(source); err == nil {
		h.writeFile(destination, stripCredentials(string(text)))
	}
}

var (
	credentialLinePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?im)^.*(auth|token|passw|secret|credential|key)[\w-]*["']?[ \t]*[=: \t].*\n?`)
	})
	urlUserinfoPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/\s]*@`) })
)

// stripCredentials returns the configuration file text without the lines that set a credential and
// without the user name and password of each URL.
func stripCredentials(text string) string {
	if text == "" {
		return ""
	}
	return credentialLinePattern().ReplaceAllString(urlUserinfoPattern().ReplaceAllString(text, "://"), "")
}
