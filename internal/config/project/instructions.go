package project

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/llm"
)

// maxImports limits the files that one instruction file may import.
const maxImports = 50

func (p *Project) loadInstructions() {
	if p.opts.NoInstructions {
		return
	}
	text := instructionBuilder{project: p}
	if p.opts.UseUser {
		for _, dir := range slices.Backward(listUserDirs(p.opts.Home, p.opts.ConfigDir)) {
			if text.addFirstExisting(dir, false, "AGENTS.md", "CLAUDE.md") {
				break
			}
		}
	}
	if p.opts.UseProject {
		for _, dir := range p.listPathsFromRoot(p.opts.Cwd) {
			text.addDir(dir)
		}
	}
	for _, source := range p.listSourceDirs() {
		p.loadRules(source, &text)
	}
	p.Instructions = text.String()
	p.Files = text.files
}

// listPathsFromRoot returns each path from the root down to path, or nil if path is outside the root.
func (p *Project) listPathsFromRoot(path string) []string {
	relativePath, isWithin := pathutil.RelativeTo(p.opts.Root, path)
	if !isWithin {
		return nil
	}
	dirs := []string{p.opts.Root}
	for name := range strings.SplitSeq(relativePath, string(filepath.Separator)) {
		if name != "." {
			dirs = append(dirs, filepath.Join(dirs[len(dirs)-1], name))
		}
	}
	return dirs
}

// NestedInstructions loads the instructions of subdirectories for one conversation, and returns
// each only once until it is evicted. It is safe for concurrent use.
type NestedInstructions struct {
	project *Project
	mu      sync.Mutex
	// loadedFiles maps each visited directory and rule file to the instruction files that it contributed.
	loadedFiles map[string][]string
}

// NewNestedInstructions returns the state for a new conversation. The caller must send [Project.Instructions] itself.
func (p *Project) NewNestedInstructions() *NestedInstructions {
	n := &NestedInstructions{project: p, loadedFiles: map[string][]string{}}
	for _, dir := range p.listPathsFromRoot(p.opts.Cwd) {
		n.loadedFiles[dir] = nil
	}
	return n
}

// LoadForPath returns the instructions that apply to the absolute path and that it has not
// returned before, or "".
func (n *NestedInstructions) LoadForPath(path string) string {
	p := n.project
	if p.opts.NoInstructions || !p.opts.UseProject {
		return ""
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	text := instructionBuilder{project: p, files: slices.Clone(p.Files)}
	for _, dir := range p.listPathsFromRoot(path) {
		if _, isLoaded := n.loadedFiles[dir]; isLoaded {
			continue
		}
		if name := filepath.Base(dir); name == "node_modules" || name == "vendor" || name == "site-packages" {
			break // Instructions in third-party dependencies are not trusted.
		}
		fileCount := len(text.files)
		text.addDir(dir)
		n.loadedFiles[dir] = slices.Clone(text.files[fileCount:])
	}
	for _, rule := range p.rules {
		if _, isLoaded := n.loadedFiles[rule.file]; !isLoaded && rule.matchesPath(path) {
			n.loadedFiles[rule.file] = []string{rule.file}
			text.appendSection(rule.file, rule.text)
		}
	}
	return text.String()
}

// IsEvictable reports whether message contains a result of [NestedInstructions.LoadForPath], from
// this run or an earlier one, as opposed to [Project.Instructions].
func (n *NestedInstructions) IsEvictable(message *llm.Message) bool {
	if !message.Note {
		return false
	}
	text := message.Text()
	return strings.HasPrefix(text, openingTagPrefix) && !slices.ContainsFunc(n.project.Files, func(path string) bool {
		return strings.HasPrefix(text, n.project.formatOpeningTag(path))
	})
}

// OnEvicted makes [NestedInstructions.LoadForPath] return the instructions in message again.
func (n *NestedInstructions) OnEvicted(message *llm.Message) {
	text := message.Text()
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.loadedFiles, func(_ string, files []string) bool {
		return len(files) > 0 && strings.Contains(text, n.project.formatOpeningTag(files[0]))
	})
}

const openingTagPrefix = "<instructions file="

func (p *Project) formatOpeningTag(path string) string {
	return fmt.Sprintf("%s%q>", openingTagPrefix, p.getDisplayPath(path))
}

// instructionBuilder concatenates instruction files.
type instructionBuilder struct {
	project      *Project
	files, parts []string
	importCount  int
}

func (in *instructionBuilder) String() string { return strings.Join(in.parts, "\n\n") }

func (in *instructionBuilder) addDir(dir string) {
	in.addFirstExisting(dir, true, "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
	in.addFirstExisting(dir, true, "CLAUDE.local.md")
}

func (in *instructionBuilder) addFirstExisting(dir string, inProject bool, names ...string) bool {
	in.importCount = 0
	return slices.ContainsFunc(names, func(name string) bool {
		return in.addFile(filepath.Join(dir, name), inProject, name != "AGENTS.md")
	})
}

func (in *instructionBuilder) appendSection(path, text string) {
	in.files = append(in.files, path)
	in.parts = append(in.parts, in.project.formatOpeningTag(path)+"\n"+text+"\n</instructions>")
}

// addFile appends the file at path and, if withImports is set, its imports. It reports
// whether the file is included.
func (in *instructionBuilder) addFile(path string, inProject, withImports bool) bool {
	if slices.Contains(in.files, path) {
		return true
	}
	text, _ := in.project.readFile(path, inProject)
	text = strings.TrimSpace(text)
	if text == "" {
		return false
	}
	in.appendSection(path, text)
	if !withImports {
		return true
	}
	for _, name := range findImports(text) {
		name = pathutil.Base{Dir: filepath.Dir(path), Home: in.project.opts.Home}.Expand(name)
		in.importCount++
		if in.importCount == maxImports+1 {
			in.project.warn("skipped the imports of %s starting at %s: the limit is %d", path, name, maxImports)
		} else if in.importCount <= maxImports {
			in.addFile(name, inProject, strings.EqualFold(filepath.Ext(name), ".md"))
		}
	}
	return true
}

// findImports returns the @path imports in text, outside code spans and code blocks.
func findImports(text string) (names []string) {
	isInCodeFence := false
	for line := range strings.Lines(text) {
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "```") || strings.HasPrefix(start, "~~~") {
			isInCodeFence = !isInCodeFence
		}
		for i, part := range strings.Split(line, "`") {
			for word := range strings.FieldsSeq(part) {
				if name, ok := strings.CutPrefix(word, "@"); ok && !isInCodeFence && i%2 == 0 {
					names = append(names, strings.TrimRight(name, ".,;:)"))
				}
			}
		}
	}
	return names
}
