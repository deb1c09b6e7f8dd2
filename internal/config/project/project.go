// Package project loads the instructions, skills and agent definitions of the user and the repository.
package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/secret"
)

// maxFileSize is about 64,000 tokens, which is too large for one file in any prompt.
const maxFileSize = 256 << 10

// Options selects the directories to load from. Paths are absolute.
type Options struct {
	// Root is Cwd or an ancestor of it.
	Root, Cwd string
	// Home and ConfigDir hold the user's files. Either may be empty.
	Home, ConfigDir string
	// UseUser and UseProject enable those sources. Built-in agents are always loaded.
	UseUser, UseProject bool
	NoInstructions      bool
	// Trusted allows the project's files to grant permissions, select models and be symlinks to any path.
	Trusted bool
	// Hidden reports whether a project file must be excluded from prompts. It may be nil.
	Hidden func(path string) bool
	// Tools lists the custom tools that definitions may refer to.
	Tools []string
	// Warn is called with the reason for each skipped file. It may be nil.
	Warn func(text string)
}

// Project holds the loaded instructions and definitions. It is safe for concurrent use.
type Project struct {
	// Instructions is the text for the first message: the user's, then the
	// repository's from its root down to the working directory.
	Instructions string
	// Skills and Agents are sorted by name.
	Skills []*Skill
	Agents []*Agent
	// Files lists the instruction files that were read.
	Files []string
	// Ignored lists the settings that require trust.
	Ignored []string

	opts Options
	// rules are loaded into a conversation when a matching path is accessed.
	rules []pathRule
}

// Load reads the project. It reports each invalid file to opts.Warn and loads the others.
func Load(opts Options) *Project {
	p := &Project{opts: opts, Agents: newBuiltInAgents()}
	p.loadInstructions()
	for _, source := range p.listSourceDirs() {
		p.loadSkills(source)
		p.loadAgents(source)
	}
	slices.SortFunc(p.Skills, func(a, b *Skill) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(p.Agents, func(a, b *Agent) int { return strings.Compare(a.Name, b.Name) })
	return p
}

// UserSkillDirs returns the directories of the user's skills, which the model must be able to read.
func UserSkillDirs(home, configDir string) (dirs []string) {
	for _, dir := range listUserDirs(home, configDir) {
		dirs = append(dirs, filepath.Join(dir, "skills"))
	}
	return dirs
}

// listUserDirs returns the user's directories in order of increasing precedence.
func listUserDirs(home, configDir string) (dirs []string) {
	if home != "" {
		dirs = append(dirs, filepath.Join(home, ".claude"))
	}
	if configDir != "" {
		dirs = append(dirs, configDir)
	}
	return dirs
}

// sourceDir is a directory that may contain skills/, commands/, agents/ and rules/.
type sourceDir struct {
	dir       string
	inProject bool
}

func (p *Project) listSourceDirs() (sources []sourceDir) {
	if p.opts.UseUser {
		for _, dir := range listUserDirs(p.opts.Home, p.opts.ConfigDir) {
			sources = append(sources, sourceDir{dir: dir})
		}
	}
	if p.opts.UseProject {
		for _, base := range slices.Compact([]string{p.opts.Root, p.opts.Cwd}) {
			for _, name := range [...]string{".claude", ".errand"} {
				// If base is the home directory, .claude is already listed as a user directory.
				if dir := filepath.Join(base, name); !slices.Contains(sources, sourceDir{dir: dir}) {
					sources = append(sources, sourceDir{dir, true})
				}
			}
		}
	}
	return sources
}

func (p *Project) warn(format string, args ...any) {
	if p.opts.Warn != nil {
		p.opts.Warn(fmt.Sprintf(format, args...))
	}
}

// readFile returns the text at path with LF line endings. It warns of any error except a missing file.
func (p *Project) readFile(path string, inProject bool) (text string, ok bool) {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		return "", false
	}
	var data []byte
	if inProject {
		err = p.checkReadable(path)
	}
	if err == nil && info.Size() > maxFileSize {
		err = fmt.Errorf("the file exceeds the size limit of %d KiB; move details to other files and refer to them", maxFileSize>>10)
	}
	if err == nil {
		data, err = textfile.Read(path)
	}
	if err != nil {
		p.warn("skipped %s: %v", path, err)
		return "", false
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), true
}

// checkReadable returns an error if the project must not include the file at path in a prompt.
func (p *Project) checkReadable(path string) error {
	root, rootErr := filepath.EvalSymlinks(p.opts.Root)
	target, err := filepath.EvalSymlinks(path)
	if err := errors.Join(rootErr, err); err != nil {
		return err
	}
	relativeTarget, isWithin := pathutil.RelativeTo(root, target)
	if isHidden := p.opts.Hidden; isHidden != nil && (isHidden(path) || isHidden(target) || isWithin && isHidden(filepath.Join(p.opts.Root, relativeTarget))) {
		return errors.New("the permission rules deny read access to the file")
	}
	isPrivate := slices.ContainsFunc(strings.Split(strings.ToLower(relativeTarget), string(filepath.Separator)), func(name string) bool {
		return name == ".git" || secret.IsDotEnv(name)
	})
	if !p.opts.Trusted && (!isWithin || isPrivate) {
		return errors.New("it resolves outside the workspace or to a private file, which requires `errand trust`")
	}
	return nil
}

// getDisplayPath returns path relative to the root if it is inside the root, and otherwise unchanged.
func (p *Project) getDisplayPath(path string) string {
	if relativePath, isWithin := pathutil.RelativeTo(p.opts.Root, path); isWithin {
		return filepath.ToSlash(relativePath)
	}
	return path
}

func (p *Project) listDir(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir) // The directory usually does not exist.
	return entries
}

// markdownFile is a result of findMarkdownFiles. name is its slash-separated relative
// path, without the extension.
type markdownFile struct{ name, path string }

// findMarkdownFiles returns the Markdown files under subdir of source. It follows
// symlinks, but in an untrusted project only those that stay inside the workspace.
func (p *Project) findMarkdownFiles(source sourceDir, subdir string) (files []markdownFile) {
	var visitedDirs []fs.FileInfo
	var visitDir func(path, name string)
	visitDir = func(path, name string) {
		info, err := os.Stat(path)
		switch ext := filepath.Ext(name); {
		case err != nil:
		case !info.IsDir():
			if strings.EqualFold(ext, ".md") && !strings.EqualFold(info.Name(), "README.md") {
				files = append(files, markdownFile{strings.TrimSuffix(name[1:], ext), path})
			}
		case !slices.ContainsFunc(visitedDirs, func(visitedDir fs.FileInfo) bool { return os.SameFile(visitedDir, info) }):
			visitedDirs = append(visitedDirs, info)
			if source.inProject {
				if err := p.checkReadable(path); err != nil {
					p.warn("skipped %s: %v", path, err)
					return
				}
			}
			for _, entry := range p.listDir(path) {
				if !strings.HasPrefix(entry.Name(), ".") {
					visitDir(filepath.Join(path, entry.Name()), name+"/"+entry.Name())
				}
			}
		}
	}
	visitDir(filepath.Join(source.dir, subdir), "")
	return files
}
