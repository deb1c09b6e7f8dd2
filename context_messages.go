package errand

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// buildSystemPrompt depends only on the configuration, so that runs share the provider's prompt cache.
func (c *conversation) buildSystemPrompt(specs []llm.ToolSpec) string {
	o := &c.services.config.options
	var promptSections []string
	switch {
	case o.SystemPrompt != "" && c.isMain():
		promptSections = append(promptSections, o.SystemPrompt)
	case len(specs) > 0:
		promptSections = append(promptSections, c.getProfile().getSystemPrompt())
	}
	promptSections = append(promptSections, c.definition.Prompt)
	if containsTool(specs, tools.GiveUp) && (o.CanUseTool == nil || !c.isMain()) {
		promptSections = append(promptSections, "Nobody can answer questions, so decide for yourself. If you cannot do the task, call GiveUp.")
	}
	if containsTool(specs, tools.Advisor) {
		promptSections = append(promptSections, "Ask the Advisor before you commit to an approach.")
	}
	promptSections = append(promptSections, o.AppendSystemPrompt)
	for i, promptSection := range promptSections {
		promptSections[i] = strings.TrimRight(promptSection, "\r\n")
	}
	return strings.Join(slices.DeleteFunc(promptSections, isBlank), "\n")
}

// buildContextMessages returns the notes that precede a prompt: the environment, the project's
// instructions, team memory and newly approved calls. It omits the notes that the history
// already contains. userPrompt is the main conversation's prompt.
func (c *conversation) buildContextMessages(userPrompt *llm.Message, hasTools bool) (notes []*llm.Message) {
	s := c.services
	profile := c.getProfile()
	location := profile.adaptLocation(describeLocation(s.config.options.Dir, s.config.settings))
	if additionalDirs := s.environment.Roots[1:]; len(additionalDirs) > 0 {
		location += "Additional workspace directories: " + strings.Join(additionalDirs, ", ") + "\n"
	}
	if hasTools && !c.hasPinnedNote(location) {
		listFiles := func() string { return s.tools.files.FormatListing(c.gate.IsHidden) }
		notes = append(notes, s.newPinnedNote(location+profile.formatFileListing(userPrompt, listFiles)))
	}
	for _, text := range []string{s.project.Instructions, c.loadTeamMemory()} {
		note := s.newPinnedNote(text)
		if text != "" && !c.hasPinnedNote(note.Text()) {
			notes = append(notes, note)
		}
	}
	if c.isMain() && len(c.history.Messages()) > 0 {
		for _, text := range s.enforcer.DescribeApprovedCalls(s.config.options.Fork) {
			notes = append(notes, s.newNote(text))
		}
	}
	return notes
}

func describeLocation(dir string, settings *config.Config) string {
	return fmt.Sprintf("Working directory: %s\nSystem: %s. Date: %s. %s\n", dir, runtime.GOOS, time.Now().Format(time.DateOnly), describeGitState(settings))
}

// describeGitState reads the branch without running git, which would take longer than the rest of start-up.
func describeGitState(settings *config.Config) string {
	const maxBranchLength = 100
	if !settings.InGit {
		return "Not a git repository."
	}
	if branch := (git.Repo{Root: settings.Root}).Branch(); branch != "" {
		return "Git branch: " + sanitize.Line(branch, maxBranchLength) + "."
	}
	return "Git: detached HEAD."
}

func (c *conversation) loadTeamMemory() string {
	s := c.services
	if !s.config.settings.UseProject {
		return ""
	}
	text, err := s.enforcer.LoadMemory(c.gate)
	if err != nil && c.isMain() {
		s.events.emitWarning("team memory: " + err.Error())
	}
	return text
}

func (s *agentServices) maskText(text string) string { return s.environment.Masker.MaskText(text) }

// newNote returns a message from errand to the model, with secrets masked.
func (s *agentServices) newNote(text string) *llm.Message { return agent.Note(s.maskText(text)) }

// newPinnedNote returns a note that compaction preserves verbatim.
func (s *agentServices) newPinnedNote(text string) *llm.Message {
	note := s.newNote(text)
	note.Pinned = true
	return note
}

// newNotes returns one note for text, or none if text is empty.
func (s *agentServices) newNotes(text string) []*llm.Message {
	if text == "" {
		return nil
	}
	return []*llm.Message{s.newNote(text)}
}
