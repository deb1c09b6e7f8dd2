package errand_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/permission"
)

// newSkillOptions is newIsolatedOptions with a trusted workspace that has two skills.
func newSkillOptions(t *testing.T, steps ...llmtest.Step) (errand.Options, *llmtest.Provider) {
	options, provider := newIsolatedOptions(t, steps...)
	options.Env = append(options.Env, "ERRAND_TRUST_WORKSPACE=1")
	for name, content := range map[string]string{
		".claude/skills/note/SKILL.md":       "---\nallowed-tools: Edit(notes.txt)\n---\nTake a note, as @style.md says.",
		".claude/skills/background/SKILL.md": "---\nuser-invocable: false\n---\nBackground",
		"style.md":                           "short sentences",
	} {
		writeFile(t, filepath.Join(options.Dir, name), content)
	}
	return options, provider
}

func TestScopeOfSkillAllowRules(t *testing.T) {
	writeCall := llmtest.Call("Write", `{"file_path":"notes.txt","content":"x"}`)
	loadSkill := llmtest.Call("Skill", `{"skill":"note"}`)
	startSubagent := llmtest.Call("Agent", `{"prompt":"take a note"}`)
	answer := llmtest.Say("OK")
	slashCommand := []errand.Prompt{{Text: "/note"}}
	for name, test := range map[string]struct {
		options        errand.Options
		prompts        []errand.Prompt
		steps          []llmtest.Step
		isWriteAllowed bool
	}{
		"slash command":         {prompts: slashCommand, steps: []llmtest.Step{writeCall}, isWriteAllowed: true},
		"Skill tool":            {steps: []llmtest.Step{loadSkill, writeCall}, isWriteAllowed: true},
		"in a subagent":         {steps: []llmtest.Step{startSubagent, loadSkill, writeCall}, isWriteAllowed: true},
		"after a subagent":      {steps: []llmtest.Step{startSubagent, loadSkill, answer, writeCall}},
		"next prompt":           {prompts: []errand.Prompt{{Text: "/note"}, {Text: "continue"}}, steps: []llmtest.Step{answer, writeCall}},
		"literal prompt":        {prompts: []errand.Prompt{{Text: "/note", Literal: true}}, steps: []llmtest.Step{writeCall}},
		"deny rule":             {options: errand.Options{Deny: []string{"Skill(note)"}}, prompts: slashCommand, steps: []llmtest.Step{writeCall}},
		"--tools without Skill": {options: errand.Options{Tools: []string{"Write"}}, prompts: slashCommand, steps: []llmtest.Step{writeCall}},
		"plan mode":             {options: errand.Options{PermissionMode: permission.Plan}, steps: []llmtest.Step{loadSkill, writeCall}},
	} {
		t.Run(name, func(t *testing.T) {
			options, _ := newSkillOptions(t, append(test.steps, answer.Always())...)
			options.Deny = test.options.Deny
			options.Tools = test.options.Tools
			options.PermissionMode = test.options.PermissionMode
			options.CanUseTool = func(context.Context, errand.Question) (errand.Permit, error) { return errand.Permit{}, nil }
			a := startAgent(t, options)
			if test.prompts == nil {
				test.prompts = []errand.Prompt{{Text: "hello"}}
			}
			denialCount := 0
			for _, prompt := range test.prompts {
				denialCount += len(a.Run(t.Context(), prompt).Denials)
			}
			_, err := os.Stat(filepath.Join(options.Dir, "notes.txt"))
			assertEqual(t, "notes.txt exists", test.isWriteAllowed, err == nil)
			assertEqual(t, "no call was denied", test.isWriteAllowed, denialCount == 0)
		})
	}
}

func TestSlashCommandIsListedAndAttachesMentionedFiles(t *testing.T) {
	options, provider := newSkillOptions(t, llmtest.Say("OK"))
	a := startAgent(t, options)
	a.Run(t.Context(), errand.Prompt{Text: "/note"})
	assertEqual(t, "Skills", []string{"note"}, a.Info().Skills)
	assertContains(t, "request", "short sentences", provider.Requests()[0].Text())
}
