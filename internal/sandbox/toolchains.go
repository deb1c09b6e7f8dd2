package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/secret"
)

// These lists contain paths relative to the home directory.
const (
	// Programs and installed packages. None of these paths contains credentials.
	toolchainPaths = `
	bin .local/bin .local/lib .local/pipx .local/share/pipx .asdf .tool-versions .local/share/mise .config/mise/config.toml
	.nix-profile .local/state/nix .linuxbrew
	sdk .gvm .goenv .rustup
	.nvm .fnm .local/share/fnm .volta .nodenv .npm-global .node_modules .bun/bin .bun/install .deno/bin .cache/deno
	.local/share/pnpm .pnpm-store .yarn/bin .yarn/berry/cache .cache/node/corepack .cache/node-gyp
	.cache/ms-playwright .cache/Cypress .cache/puppeteer
	.pyenv .virtualenvs .local/share/virtualenvs .local/share/uv/python .local/share/uv/tools .local/share/pypoetry/venv
	.local/share/hatch .cache/pypoetry/virtualenvs .cache/huggingface/hub .conda/envs
	miniconda3 anaconda3 miniforge3 mambaforge micromamba .pixi/bin .pixi/envs
	.rbenv .rvm .rubies .gem/ruby .local/share/gem/ruby
	.sdkman .jdks .m2/repository .m2/wrapper .gradle/caches .gradle/jdks .ivy2/cache .cache/coursier
	.dotnet/sdk .dotnet/shared .dotnet/host .dotnet/packs .nuget/packages
	.ghcup .cabal/store .cabal/packages .stack/programs .stack/snapshots .opam .mix/archives .hex/packages
	.pub-cache/hosted .julia/packages .julia/artifacts .julia/juliaup .platformio/packages .platformio/platforms .platformio/penv
	Library/Python Library/pnpm Library/Java Library/Developer/Toolchains Library/Caches/ms-playwright Library/Caches/pypoetry/virtualenvs`

	// Package manager configuration files. Commands receive copies without credentials.
	settingsPaths = `
	.npmrc .yarnrc .yarnrc.yml .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .config/go/env .gemrc .condarc`
)

// toolchainVariables lists the variables that contain paths of toolchains, installed packages or
// CA certificates.
const toolchainVariables = `
	GOROOT RUSTUP_HOME JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR VOLTA_HOME PNPM_HOME ASDF_DATA_DIR MISE_DATA_DIR
	GEM_HOME ANDROID_HOME DOTNET_ROOT RUNNER_TOOL_CACHE PLAYWRIGHT_BROWSERS_PATH NODE_PATH PYTHONPATH LD_LIBRARY_PATH
	SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT`

// hostUser resolves paths from the user's home directory and environment.
type hostUser struct {
	home string
	env  []string
}

func (u hostUser) getenv(name string) string { return process.Getenv(u.env, name) }

func listXDGDirs() [][2]string {
	return [][2]string{
		{"XDG_CONFIG_HOME", ".config"}, {"XDG_CACHE_HOME", ".cache"}, {"XDG_DATA_HOME", ".local/share"}, {"XDG_STATE_HOME", ".local/state"},
	}
}

// resolveHomePath returns the absolute path for the home-relative name, applying XDG overrides. It
// returns "" if no override applies and the home directory is unknown.
func (u hostUser) resolveHomePath(name string) string {
	for _, xdg := range listXDGDirs() {
		if rest, ok := strings.CutPrefix(name, xdg[1]+"/"); ok && filepath.IsAbs(u.getenv(xdg[0])) {
			return filepath.Join(u.getenv(xdg[0]), rest)
		}
	}
	if u.home == "" {
		return ""
	}
	return filepath.Join(u.home, name)
}

// getHomeRelativeName is the inverse of resolveHomePath. It returns "" if path is outside the home
// and XDG directories.
func (u hostUser) getHomeRelativeName(path string) string {
	for _, xdg := range listXDGDirs() {
		if rest, ok := strings.CutPrefix(path, u.getenv(xdg[0])+"/"); ok && u.getenv(xdg[0]) != "" {
			return filepath.Join(xdg[1], rest)
		}
	}
	if rest, ok := strings.CutPrefix(path, u.home+"/"); ok && u.home != "" {
		return rest
	}
	return ""
}

func (u hostUser) resolveHomePaths(list string) (paths []string) {
	for name := range strings.FieldsSeq(list) {
		paths = append(paths, u.resolveHomePath(name))
	}
	return paths
}

// listCredentialPaths returns the paths that are hidden even if the home directory is in the
// workspace.
func (u hostUser) listCredentialPaths() []string { return u.resolveHomePaths(secret.HomeCredentials) }

// listToolchainPaths returns the paths that builds need to read. Some may not exist.
func (u hostUser) listToolchainPaths() []string {
	paths := append(u.resolveHomePaths(toolchainPaths), u.getGoModCache(), "/run/current-system", "/run/opengl-driver")
	for name := range strings.FieldsSeq(toolchainVariables) {
		paths = append(paths, filepath.SplitList(u.getenv(name))...)
	}
	if cargo := u.getCargoHome(); cargo != "" {
		for _, name := range []string{"bin", "env", "registry", "git"} {
			paths = append(paths, filepath.Join(cargo, name))
		}
		if settings, credentialFree := u.findCargoConfig(); credentialFree {
			paths = append(paths, settings)
		}
	}
	for _, dir := range filepath.SplitList(u.getenv("PATH")) {
		paths = append(paths, dir)
		if prefix := filepath.Dir(dir); filepath.Base(dir) == "bin" && prefix != "/" && prefix != "/usr" {
			paths = append(paths, u.listInstallationPaths(prefix)...)
		} else if filepath.Base(dir) == "shims" {
			paths = append(paths, prefix) // the root directory of a version manager
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

// listInstallationPaths returns the directories that the programs in prefix/bin require. It
// usually excludes prefix itself, which may be a project or the home directory.
func (u hostUser) listInstallationPaths(prefix string) (paths []string) {
	if pathExists(filepath.Join(prefix, "pkg", "tool")) || pathExists(filepath.Join(prefix, "pyvenv.cfg")) {
		return []string{prefix} // a Go installation or a Python virtual environment
	}
	for _, name := range []string{"lib", "lib64", "libexec", "include", "share"} {
		if name != "share" || prefix != u.home && filepath.Base(prefix) != ".local" {
			paths = append(paths, filepath.Join(prefix, name))
		}
	}
	return paths
}

func (u hostUser) getGoSetting(name string) string {
	saved, _ := os.ReadFile(u.resolveHomePath(".config/go/env"))
	return cmp.Or(u.getenv(name), process.Getenv(strings.Split(string(saved), "\n"), name))
}

func (u hostUser) getGoModCache() string {
	gopath, _, _ := strings.Cut(cmp.Or(u.getGoSetting("GOPATH"), u.resolveHomePath("go")), string(filepath.ListSeparator))
	return cmp.Or(u.getGoSetting("GOMODCACHE"), filepath.Join(gopath, "pkg", "mod"))
}

func (u hostUser) getCargoHome() string {
	return cmp.Or(u.getenv("CARGO_HOME"), u.resolveHomePath(".cargo"))
}

// findCargoConfig returns the path of Cargo's configuration file, and whether it contains no
// credentials.
func (u hostUser) findCargoConfig() (path string, credentialFree bool) {
	path = filepath.Join(u.getCargoHome(), "config")
	if !pathExists(path) {
		path += ".toml"
	}
	text, _ := os.ReadFile(path)
	return path, stripCredentials(string(text)) == string(text)
}
