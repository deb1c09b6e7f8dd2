package project_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config/project"
	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

type fixture struct {
	project.Options
	warnings []string
}

// newFixture writes files under home/ and repo/. Content of the form "-> target" creates a symlink.
func newFixture(t *testing.T, files map[string]string) *fixture {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, files)
	w := &fixture{}
	w.Options = project.Options{
		Root: filepath.Join(dir, "repo"), Cwd: filepath.Join(dir, "repo"),
		Home: filepath.Join(dir, "home"), ConfigDir: filepath.Join(dir, "home/config"),
		UseUser: true, UseProject: true,
		Warn: func(text string) { w.warnings = append(w.warnings, text) },
	}
	return w
}

// extractMarkers concatenates the words of the form =word= in text, in order.
func extractMarkers(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool { return word[0] != '=' }), "")
}

func TestInstructions(t *testing.T) {
	w := newFixture(t, map[string]string{
		"home/config/AGENTS.md": "=user=", "home/.claude/CLAUDE.md": "=shadowed=", "AGENTS.md": "=above=",
		"repo/AGENTS.md": "\ufeff=root=\r\n", "repo/CLAUDE.md": "=shadowed=",
		"repo/a/CLAUDE.md":   "=a= see @../docs/style.md, not `@../docs/no.md` or @someone\n```\n@../docs/no.md\n```",
		"repo/docs/style.md": "=style= @../a/CLAUDE.md", "repo/docs/no.md": "=quoted=",
		"repo/a/b/AGENTS.md": "=b=", "repo/a/b/c/AGENTS.md": "=c=", "repo/node_modules/x/AGENTS.md": "=dependency=",
	})
	w.Cwd = filepath.Join(w.Root, "a")
	p := project.Load(w.Options)
	if actual := extractMarkers(p.Instructions); actual != "=user==root==a==style=" || strings.Contains(p.Instructions, "\r") {
		t.Errorf("expected user, root, a and style without CR, actual %q", p.Instructions)
	}
	nested := p.NewNestedInstructions()
	for _, step := range [][2]string{{"a/x.go", ""}, {"a/b/c/x.go", "=b==c="}, {"a/b/y.go", ""}, {"node_modules/x/i.js", ""}, {"../x", ""}} {
		if actual := extractMarkers(nested.LoadForPath(filepath.Join(w.Root, step[0]))); actual != step[1] {
			t.Errorf("Touch(%s): expected %q, actual %q", step[0], step[1], actual)
		}
	}
	if actual := extractMarkers(p.NewNestedInstructions().LoadForPath(filepath.Join(w.Root, "a/b"))); actual != "=b=" {
		t.Errorf("second conversation: expected =b=, actual %q", actual)
	}
	w.NoInstructions = true
	p = project.Load(w.Options)
	if actual := p.Instructions + p.NewNestedInstructions().LoadForPath(filepath.Join(w.Root, "a/b/x")); actual != "" {
		t.Errorf("NoInstructions: expected no text, actual %q", actual)
	}
}

func TestUntrustedProjectCannotIncludePrivateFiles(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"link outside":   {"repo/AGENTS.md": "-> ../home/key/SKILL.md"},
		"link to .env":   {"repo/AGENTS.md": "-> .env"},
		"link into .git": {"repo/AGENTS.md": "-> .git/config"},
		"link to denied": {"repo/AGENTS.md": "-> denied"},
		"import outside": {"repo/CLAUDE.md": "@~/key/SKILL.md"},
		"import of .env": {"repo/CLAUDE.md": "@.env"},
		"linked skills":  {"repo/.claude/skills": "-> ../../home"},
		"linked agent":   {"repo/.claude/agents/a.md": "-> ../../../home/key/SKILL.md"},
	} {
		for _, path := range []string{"home/key/SKILL.md", "repo/.env", "repo/.git/config", "repo/denied"} {
			files[path] = "=secret="
		}
		w := newFixture(t, files)
		w.Hidden = func(path string) bool { return filepath.Base(path) == "denied" }
		isLoaded := func() bool {
			p := project.Load(w.Options)
			return strings.Contains(p.Instructions, "=secret=") || len(p.Skills) > 0 || len(p.Agents) > 4
		}
		if isLoaded() {
			t.Errorf("%s: expected the file to be skipped, actual loaded", name)
		}
		if len(w.warnings) != 1 {
			t.Errorf("%s: expected 1 warning, actual %q", name, w.warnings)
		}
		w.Trusted = true
		expected := name != "link to denied"
		if actual := isLoaded(); actual != expected {
			t.Errorf("%s: loaded with trust: expected %v, actual %v", name, expected, actual)
		}
	}
	w := newFixture(t, map[string]string{"repo/AGENTS.md": "-> docs/rules", "repo/docs/rules": "=inside="})
	if actual := extractMarkers(project.Load(w.Options).Instructions); actual != "=inside=" {
		t.Errorf("symlink inside the workspace: expected =inside=, actual %q", actual)
	}
}

const releaseSkill = `---
name: release
description: >
  Cuts a
  release.
allowed-tools: Bash(git tag *), NotebookEdit
---
Tag $0 as $ARGUMENTS[1] ($ARGUMENTS) for $5 with ${CLAUDE_SKILL_DIR}/go.sh
`

func TestSkillsLoadRegardlessOfFormatting(t *testing.T) {
	for name, text := range map[string]string{
		"clean": releaseSkill, "bom and crlf": "\ufeff" + strings.ReplaceAll(releaseSkill, "\n", "\r\n"), "blank first line": "\n" + releaseSkill,
		"cr": strings.ReplaceAll(releaseSkill, "\n", "\r"), "no-break spaces": strings.ReplaceAll(releaseSkill, ": ", ":\u00a0"),
		"padded fence": strings.ReplaceAll(releaseSkill, "---", "--- "), "key case": strings.Replace(releaseSkill, "allowed-tools", "allowedTools", 1),
		"list": strings.Replace(releaseSkill, " Bash(git tag *), NotebookEdit", "\n  - Bash(git tag *)", 1),
	} {
		w := newFixture(t, map[string]string{"repo/.claude/skills/dir/SKILL.md": text})
		w.Trusted = true
		actual, skill := project.Load(w.Options).ExpandCommand(`/release main "v 1"`)
		expected := `Tag main as v 1 (main "v 1") for $5 with ` + filepath.Join(w.Root, ".claude/skills/dir") + "/go.sh"
		if skill == nil || !strings.HasSuffix(actual, expected) || skill.Description != "Cuts a release." || fmt.Sprint(skill.Grants) != "[Bash(git tag *)]" {
			t.Errorf("%s: expected %q with a description and one grant, actual %q, %+v, %q", name, expected, actual, skill, w.warnings)
		}
	}
}

func TestSkillTool(t *testing.T) {
	w := newFixture(t, map[string]string{
		"repo/.errand/skills/release/SKILL.md": releaseSkill,
		"repo/.claude/skills/manual/SKILL.md":  "---\ndisable-model-invocation: true\n---\nBy hand.",
		"home/.claude/skills/prose/SKILL.md":   "---\ndescription: Use when: it's late\nargument-hint: [a] [b]\nuser-invocable: no\n---\nSleep.",
	})
	p := project.Load(w.Options)
	var loadedSkill *project.Skill
	skills, _ := p.SkillTool(0, func(_ *tool.Call, s *project.Skill) { loadedSkill = s })
	if !strings.HasSuffix(skills.Description, "\n- prose: Use when: it's late\n- release: Cuts a release.") {
		t.Errorf("expected a listing of prose and release, actual %q, %q", skills.Description, w.warnings)
	}
	action, err := skills.Prepare(json.RawMessage(`{"skill":"Release","args":"x"}`))
	if err != nil || action.Needs[0] != (tool.Access{Kind: tool.Invoke, Target: "release"}) {
		t.Fatalf("expected an invoke access to release, actual %v, %v", action.Needs, err)
	}
	if result, _ := action.Run(t.Context(), &tool.Call{}); !strings.Contains(result.Text, "Tag x as") || loadedSkill.Grants != nil {
		t.Errorf("untrusted skill: expected its text and no grants, actual %q, %v", result.Text, loadedSkill.Grants)
	}
	if expected := []string{"allowed-tools in .errand/skills/release/SKILL.md"}; !slices.Equal(p.Ignored, expected) {
		t.Errorf("Ignored: expected %q, actual %q", expected, p.Ignored)
	}
	if _, err := skills.Prepare(json.RawMessage(`{"skill":"manual"}`)); err == nil {
		t.Error("user-only skill: expected an error, actual nil")
	}
	if actual, _ := p.ExpandCommand("/manual\nnow"); !strings.HasSuffix(actual, "By hand.\n\nArguments: now") {
		t.Errorf("expected the body followed by the arguments, actual %q", actual)
	}
	for _, prompt := range []string{"/prose", "/etc/hosts is wrong", "release it", "/"} {
		if actual, skill := p.ExpandCommand(prompt); actual != prompt || skill != nil {
			t.Errorf("expected %q, actual %q", prompt, actual)
		}
	}
}

func TestInvalidFileReportsLineAndOthersStillLoad(t *testing.T) {
	for front, expected := range map[string]string{
		"name: a\ndescription: \"open\n---":          "bad.md:3: not valid YAML",
		"name: a\n\nname: b\n---":                    "bad.md:4: not valid YAML",
		"name: a":                                    "bad.md:1: the front matter has no closing ---",
		"just words\n---":                            "bad.md:2: expected lines of the form key: value",
		"name: a\nmaxTurns: many\n---":               "bad.md:3: maxTurns: must be a positive integer",
		"name: a\neffort: hihg\n---":                 "did you mean high?",
		"name: a\npermissionMode: yolo\n---":         "bad.md:3: permissionMode:",
		"name: a\ndisallowedTools: Bash(rm\n---":     "bad.md:3: disallowedTools: rule",
		"name: a\ntools:\n  bash: false\n---":        "bad.md:4: tools: must be a string",
		strings.Repeat("# long\n", 10_000) + "\n---": "exceeds the size limit of 32 KiB",
		strings.Repeat("# long\n", 50_000) + "\n---": "exceeds the size limit of 256 KiB",
	} {
		w := newFixture(t, map[string]string{"repo/.claude/agents/bad.md": "---\n" + front + "\n", "repo/.claude/agents/good.md": "Be good."})
		p := project.Load(w.Options)
		if _, err := p.Agent("good"); err != nil || len(p.Agents) != 5 || len(w.warnings) != 1 || !strings.Contains(w.warnings[0], expected) {
			t.Errorf("expected %q, actual %q, %v", expected, w.warnings, err)
		}
	}
}

func TestMisspelledRestrictionKeyWarns(t *testing.T) {
	w := newFixture(t, map[string]string{"repo/.claude/agents/a.md": "---\ncolor: red\nhooks: {}\ndisalowedTools: Bash\n---\n"})
	project.Load(w.Options)
	if len(w.warnings) != 1 || !strings.HasSuffix(w.warnings[0], "a.md:4: unknown key; did you mean disallowedTools?") {
		t.Errorf("expected one warning that suggests disallowedTools, actual %q", w.warnings)
	}
}

func TestAgents(t *testing.T) {
	w := newFixture(t, map[string]string{
		"repo/.claude/agents/team/db.md": "---\r\nname: dba\r\ndescription: Tunes queries\r\ntools: Read, Edit, TodoWrite, mcp__db\r\nmodel: opus\r\n" +
			"permissionMode: bypassPermissions\r\nmaxTurns: 7\r\ndisallowedTools: [WebFetch]\r\nskills: sql\r\npermissions:\r\n  allow:\r\n    - Bash(psql *)\r\n---\r\nTune.\r\n",
		"repo/.claude/skills/sql/SKILL.md": "Use indexes.",
		"repo/.errand/agents/plan.md":      "Edit freely.",
	})
	for _, w.Trusted = range []bool{true, false} {
		p := project.Load(w.Options)
		dba, err := p.Agent("DBA")
		if err != nil {
			t.Fatal(err, w.warnings)
		}
		if !strings.HasPrefix(dba.Prompt, "Tune.") || !strings.HasSuffix(dba.Prompt, "Use indexes.") || dba.MaxTurns != 7 || fmt.Sprint(dba.Limits.Deny) != "[WebFetch]" {
			t.Errorf("expected the prompt, skill, maxTurns and deny rule of db.md, actual %+v", dba)
		}
		for name, expected := range map[string]bool{"Read": true, "ApplyPatch": true, "mcp__db__query": true, "mcp__dbx__query": false, "Bash": false} {
			if dba.AllowsTool(name) != expected {
				t.Errorf("Offers(%s): expected %v, actual %v", name, expected, !expected)
			}
		}
		plan, _ := p.Agent("plan")
		actual := fmt.Sprintf("%s %s %v %v %d", dba.Model, dba.Limits.Mode, dba.Limits.Allow, plan.Limits.Mode == permission.Plan, len(p.Ignored))
		if expected := map[bool]string{true: "opus unsupervised [Bash(psql *)] false 0", false: "  [] true 2"}[w.Trusted]; actual != expected {
			t.Errorf("trusted %v: expected %q, actual %q", w.Trusted, expected, actual)
		}
	}
}

func TestSymlinkedDirectoriesAreVisitedOnceAndRequireTrust(t *testing.T) {
	w := newFixture(t, map[string]string{
		"shared/ship.md": "---\nargument-hint: <tag> | note: text\n---\nShip", "shared/loop": "-> ../shared",
		"repo/.claude/commands/team": "-> ../../../shared",
	})
	if p := project.Load(w.Options); len(p.Skills) > 0 || len(w.warnings) != 1 || !strings.Contains(w.warnings[0], "team: it resolves outside") {
		t.Errorf("expected no command and one warning, actual %q, %q", p.Commands(), w.warnings)
	}
	w.Trusted = true
	if actual := project.Load(w.Options).Commands(); !slices.Equal(actual, []string{"team:ship"}) {
		t.Errorf("expected team:ship, actual %q", actual)
	}
}

func TestIneffectiveToolListWarns(t *testing.T) {
	for tools, expected := range map[string]string{"All tools": "none of its tools", "Read, Bash(git *)": "Bash(git *) under tools has no effect"} {
		w := newFixture(t, map[string]string{"repo/.claude/agents/a.md": "---\ntools: " + tools + "\n---\nWork"})
		if _, err := project.Load(w.Options).Agent("a"); err != nil || len(w.warnings) != 1 || !strings.Contains(w.warnings[0], expected) {
			t.Errorf("%s: expected the warning %q, actual %v, %q", tools, expected, err, w.warnings)
		}
	}
}

func TestBuiltInAgentsNeedNoFiles(t *testing.T) {
	p := project.Load(project.Options{})
	for name, canWrite := range map[string]bool{"code": true, "general-purpose": true, "plan": false, "Explore": false, "review": false} {
		if agent, err := p.Agent(name); err != nil || agent.Prompt == "" || agent.AllowsTool("Write") != canWrite || (agent.Limits.Mode == "") != canWrite {
			t.Errorf("%s: expected an agent with write access %v, actual %+v, %v", name, canWrite, agent, err)
		}
	}
	if _, err := p.Agent("reveiw"); err == nil || !strings.Contains(err.Error(), "did you mean review?") {
		t.Errorf("expected an error that suggests review, actual %v", err)
	}
	if _, ok := p.SkillTool(0, nil); ok {
		t.Error("no skills: expected no Skill tool, actual one")
	}
}

func FuzzFrontMatter(f *testing.F) {
	f.Add(releaseSkill)
	f.Add("---\npermissions:\n  deny: [a, *b]\n? &c !t x\n: |\n  y\n---\n")
	root := f.TempDir()
	testenv.WriteFiles(f, root, map[string]string{".errand/agents/a.md": ""})
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(filepath.Join(root, ".errand/agents/a.md"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, agent := range project.Load(project.Options{Root: root, Cwd: root, UseProject: true}).Agents {
			if agent.Model != "" || agent.Limits.Allow != nil || strings.Contains(agent.Name+agent.Description, "\n") {
				t.Errorf("untrusted file: expected no model, allow rule or newline, actual %+v", agent)
			}
		}
	})
}
