package secret

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/tools/search"
)

// Limits of the breadth-first search for secret files.
const (
	maxEntries   = 20_000
	maxFileSize  = 256 << 10
	maxTotalSize = 4 << 20
)

// HomeCredentials is a space-separated list of the credential paths in a home directory.
const HomeCredentials = ".ssh .aws .azure .gnupg .kube .docker .netrc .git-credentials .npmrc .yarnrc.yml .pypirc .pgpass .my.cnf " +
	".vault-token .password-store .terraform.d .terraformrc .bash_history .zsh_history .claude .claude.json .codex .gemini " +
	".config/gcloud .config/gh .config/hub .config/glab-cli .config/op .config/rclone .config/git/credentials " +
	".cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties " +
	".cache/huggingface/token .local/share/keyrings .local/share/opencode Library/Keychains"

// Files lists the locations that a [Masker] scans for secrets.
type Files struct {
	// Home is the home directory, for git's credential files. It may be empty.
	Home string
	// Roots are searched for .env files.
	Roots []string
	// Denied lists the files and directories under Read deny rules. It may be nil.
	Denied func() []string
}

// ReadFiles scans the configured files for secrets on its first call. Call it before running a
// tool that could move or copy them; runs without such calls skip the scan.
func (m *Masker) ReadFiles() {
	if m != nil {
		m.readFiles.Do(func() { m.Add(m.files.scanSecrets()...) })
	}
}

// ReadFile adds the secrets in path if it is a .env file, which may be new or outside the limits
// of the scan. Call it before a tool reads path.
func (m *Masker) ReadFile(path string) {
	if IsDotEnv(filepath.Base(path)) {
		m.Add(findSecrets(readSmallTextFile(path))...)
	}
}

func (f Files) scanSecrets() (found []string) {
	for _, path := range (git.User{Home: f.Home}).ListCredentialPaths(f.Roots) {
		found = append(found, findLabeledSecrets(readSmallTextFile(path))...)
	}
	paths := findFiles(f.Roots, IsDotEnv)
	if f.Denied != nil {
		paths = append(paths, findFiles(f.Denied(), func(string) bool { return true })...)
	}
	totalBytes := 0
	for _, path := range paths {
		text := readSmallTextFile(path)
		totalBytes += len(text)
		if totalBytes > maxTotalSize {
			break
		}
		found = append(found, findSecrets(text)...)
		if trimmedText := strings.TrimSpace(text); !strings.ContainsAny(strings.TrimRight(trimmedText, "="), "=:") {
			found = append(found, extractSecrets(trimmedText)...)
		}
	}
	return found
}

// findFiles returns the files under roots whose base name satisfies matchName. A root that is a
// file is always included.
func findFiles(roots []string, matchName func(name string) bool) (files []string) {
	var dirs []string
	for _, root := range roots {
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			dirs = append(dirs, root)
		} else if err == nil {
			files = append(files, root)
		}
	}
	entryCount := 0
	// Unreadable directories are skipped: child processes cannot list them either.
	search.WalkBreadthFirst(dirs, func(dir string, entries []fs.DirEntry) (subdirs []string, _ bool) {
		for _, entry := range entries {
			switch name := entry.Name(); {
			case entry.IsDir() && !isSkippedDir(name):
				subdirs = append(subdirs, filepath.Join(dir, name))
			case !entry.IsDir() && matchName(name):
				files = append(files, filepath.Join(dir, name))
			}
		}
		entryCount += len(entries)
		return subdirs, entryCount < maxEntries
	})
	return files
}

func isSkippedDir(dir string) bool {
	switch dir {
	case ".git", "node_modules", "vendor", "target", ".venv", "venv", "__pycache__", ".cache":
		return true
	}
	return false
}

// IsDotEnv reports whether name is the base name of a .env file, excluding templates such as .env.example.
func IsDotEnv(name string) bool {
	name = strings.ToLower(name)
	if !strings.HasSuffix(name, ".env") && !strings.HasPrefix(name, ".env.") && name != ".envrc" {
		return false
	}
	for part := range strings.SplitSeq(name, ".") {
		switch part {
		case "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults", "schema", "md":
			return false
		}
	}
	return true
}

// readSmallTextFile returns the text of path, or "" if it is unreadable, binary or larger than maxFileSize.
func readSmallTextFile(path string) string {
	if info, err := os.Stat(path); err != nil || info.Size() > maxFileSize {
		return ""
	}
	text, err := textfile.Read(path)
	if err != nil || slices.Contains(text, 0) {
		return ""
	}
	return string(text)
}
