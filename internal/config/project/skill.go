package project

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// Skill is a set of instructions that is loaded on demand.
type Skill struct {
	definition
	// ForModel lists the skill in the Skill tool, and ForUser makes it a slash command.
	ForModel, ForUser bool
	// Grants are allow rules that apply while the skill is in use. An untrusted skill has none.
	Grants []permission.Rule

	body string
}

// loadSkills loads the skills and the commands, which are single-file skills, in source.
func (p *Project) loadSkills(source sourceDir) {
	for _, file := range p.findMarkdownFiles(source, "commands") {
		if d, ok := p.readDocument(file.path, source); ok {
			delete(d.fields, "name") // A command's name derives from its path.
			p.addSkill(d, source, strings.ReplaceAll(file.name, "/", ":"), d.hasField("description"))
		}
	}
	dir := filepath.Join(source.dir, "skills")
	for _, entry := range p.listDir(dir) {
		for _, name := range [...]string{"SKILL.md", "skill.md"} {
			if d, ok := p.readDocument(filepath.Join(dir, entry.Name(), name), source); ok {
				p.addSkill(d, source, entry.Name(), true)
				break
			}
		}
	}
}

func (p *Project) addSkill(d *document, source sourceDir, name string, forModel bool) {
	firstLine, _, _ := strings.Cut(strings.TrimLeft(d.body, "# "), "\n")
	skill := &Skill{
		definition: p.newDefinition(d, source, name, cmp.Or(d.getString("description"), firstLine)+" "+d.getString("when_to_use")),
		ForModel:   !d.getBool("disable-model-invocation", !forModel),
		ForUser:    d.getBool("user-invocable", true),
		Grants:     d.getRules("allowed-tools"),
		body:       d.body,
	}
	if d.err != nil {
		p.warn("skipped the skill %v", d.err)
		return
	}
	if skill.isUntrusted && len(skill.Grants) > 0 {
		skill.Grants = nil
		p.recordIgnored([]string{"allowed-tools"}, d.file)
	}
	p.Skills = registerDefinition(p, p.Skills, skill)
}

// Render returns the skill's instructions with the arguments filled in.
func (s *Skill) Render(args string) string {
	dir := filepath.Dir(s.File)
	hasPlaceholder := false
	argFields := regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`).FindAllString(args, -1)
	placeholders := regexp.MustCompile(`\$\{(CLAUDE|ERRAND)_SKILL_DIR\}|\$ARGUMENTS(\[\d+\])?|\$\d+`)
	body := placeholders.ReplaceAllStringFunc(s.body, func(placeholder string) string {
		index, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(placeholder, "$ARGUMENTS"), "$[]"))
		switch {
		case strings.HasPrefix(placeholder, "${"):
			return dir
		case err != nil:
			hasPlaceholder = true
			return args
		case index < len(argFields):
			hasPlaceholder = true
			return strings.Trim(argFields[index], `"'`)
		}
		return placeholder // It may be a price or a shell parameter.
	})
	if regexp.MustCompile("(^|\\s)!`[^`]+`").MatchString(s.body) {
		body += "\n\nEach !`command` above is a placeholder for its output and has not been run. Run it first."
	}
	if args != "" && !hasPlaceholder {
		body += "\n\nArguments: " + args
	}
	return fmt.Sprintf("Follow the skill %s, whose files are in %s.\n\n%s", s.Name, dir, body)
}

// Commands returns the names of the skills that are slash commands.
func (p *Project) Commands() []string {
	names := []string{}
	for _, skill := range p.Skills {
		if skill.ForUser {
			names = append(names, skill.Name)
		}
	}
	return names
}

// ExpandCommand replaces a prompt of the form "/name arguments" with the skill's
// instructions. It returns any other prompt unchanged, with a nil skill.
func (p *Project) ExpandCommand(prompt string) (string, *Skill) {
	name, isCommand := strings.CutPrefix(strings.TrimSpace(prompt), "/")
	args := ""
	if end := strings.IndexFunc(name, unicode.IsSpace); end >= 0 {
		args = strings.TrimSpace(name[end:])
		name = name[:end]
	}
	if i := findByName(p.Skills, name); isCommand && i >= 0 && p.Skills[i].ForUser {
		return p.Skills[i].Render(args), p.Skills[i]
	}
	if isCommand && name != "" && !strings.ContainsAny(name, "/.") {
		hint := ""
		if nearestMatch := suggest.FindNearest(name, p.Commands()); nearestMatch != "" {
			hint = "; did you mean /" + nearestMatch + "?"
		}
		p.warn("unknown command /%s; the prompt is sent unchanged%s", sanitize.Line(name, maxNameLength), hint)
	}
	return prompt, nil
}

// SkillTool returns the Skill tool, and whether there is a skill to offer. It
// calls onUse, which may be nil, as a skill is loaded. The listing in its
// description is shortened to suit a context window of windowTokens (zero if unknown).
func (p *Project) SkillTool(windowTokens int, onUse func(*tool.Call, *Skill)) (tool.Tool, bool) {
	var availableSkills []*Skill
	for _, skill := range p.Skills {
		if skill.ForModel {
			availableSkills = append(availableSkills, skill)
		}
	}
	if len(availableSkills) == 0 {
		return tool.Tool{}, false
	}
	type input struct {
		Skill string `json:"skill"`
		Args  string `json:"args"`
	}
	findIndex := func(in input) int { return findByName(availableSkills, strings.TrimPrefix(in.Skill, "/")) }
	return tool.New(tool.Def[input]{
		Name:        tools.Skill,
		Description: "Load a skill's instructions. If a skill's description matches the task, load it first and follow it." + formatListing(availableSkills, "\n- ", maxDescriptionLength, getListingLimit(windowTokens)),
		Schema:      `{"type":"object","properties":{"skill":{"type":"string"},"args":{"type":"string"}},"required":["skill"]}`,
		Needs: func(in input) ([]tool.Access, error) {
			if i := findIndex(in); i >= 0 {
				return []tool.Access{{Kind: tool.Invoke, Target: availableSkills[i].Name}}, nil
			}
			return nil, fmt.Errorf("unknown skill %q; %s", in.Skill, formatHint(availableSkills, in.Skill))
		},
		Run: func(_ context.Context, call *tool.Call, in input) (tool.Result, error) {
			skill := availableSkills[findIndex(in)]
			if onUse != nil {
				onUse(call, skill)
			}
			return tool.Result{Text: skill.Render(in.Args)}, nil
		},
	}), true
}
