package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/permission"
)

type slashCommand struct {
	dialogOption
	run func(ctx context.Context, argument string) error
}

func (t *Terminal) listCommands() []slashCommand {
	return []slashCommand{
		{dialogOption{"/help", "list the commands and key bindings"}, t.printHelp},
		{dialogOption{"/model", "change the model and save it as the default"}, t.setModel},
		{dialogOption{"/mode", "change the permission mode"}, t.setMode},
		{dialogOption{"/login", "store a provider's API key"}, t.runLogin},
		{dialogOption{"/clear", "start a new conversation"}, t.clearConversation},
		{dialogOption{"/exit", "exit errand"}, func(context.Context, string) error { return errQuit }},
	}
}

func (t *Terminal) listCommandOptions() (options []dialogOption) {
	for _, c := range t.listCommands() {
		options = append(options, c.dialogOption)
	}
	if t.agent != nil {
		for _, name := range t.agent.Info().Skills {
			options = append(options, dialogOption{"/" + sanitizeLine(name), "skill"})
		}
	}
	return options
}

// dispatchInput runs text as a slash command or sends it as a prompt. Skill invocations and text that
// starts with a file path are sent as prompts.
func (t *Terminal) dispatchInput(ctx context.Context, text string) error {
	name := strings.Fields(text)[0]
	for _, c := range t.listCommands() {
		if strings.EqualFold(c.name, name) {
			argument := strings.TrimSpace(strings.TrimSpace(text)[len(name):])
			if c.name == "/login" {
				text = name // do not echo the argument, which could be an API key
			}
			t.transcript.printPrompt(text)
			return c.run(ctx, argument)
		}
	}
	t.transcript.printPrompt(text)
	var names []string
	for _, o := range t.listCommandOptions() {
		names = append(names, o.name)
	}
	isKnown := slices.ContainsFunc(names, func(isKnown string) bool { return strings.EqualFold(isKnown, name) })
	if text[0] == '/' && !isKnown && !strings.ContainsAny(name[1:], "/.") {
		return fmt.Errorf("unknown command %s; %s", name, cmp.Or(suggestCLIEquivalent(name), suggest.FormatHint(name, names)))
	}
	return t.runPrompt(ctx, text)
}

// suggestCLIEquivalent returns the errand equivalent of another agent's slash command, or "" if name
// has none.
func suggestCLIEquivalent(name string) string {
	switch name {
	case "/undo", "/rewind":
		return "quit with /exit, then run errand undo"
	case "/resume", "/sessions":
		return "quit with /exit, then run errand --resume"
	}
	return ""
}

func (t *Terminal) printHelp(context.Context, string) error {
	l := t.screen.currentOptions()
	options := append(t.listCommandOptions(),
		dialogOption{},
		dialogOption{"@path", "attach a file"},
		dialogOption{"ctrl-j", `new line; also alt-enter, shift-enter or \ and enter`},
		dialogOption{"↑ ↓", "browse the prompt history"},
		dialogOption{"tab", "complete a command"},
		dialogOption{"esc", "interrupt"},
		dialogOption{"ctrl-d", "exit; also ctrl-c twice"},
	)
	rows := []string{""}
	for _, o := range options {
		rows = append(rows, l.renderOptionRow(o, measureNameColumn(l, options), false))
	}
	t.screen.printRows(rows...)
	return nil
}

// selectOption shows a picker with currentName preselected. It returns the name of the selected option, or
// false if the user cancels.
func (t *Terminal) selectOption(ctx context.Context, title string, options []dialogOption, currentName string) (string, bool) {
	d := &dialog{title: title, options: options}
	d.selectedIndex = max(slices.IndexFunc(options, func(o dialogOption) bool { return o.name == currentName }), 0)
	if !t.screen.showDialog(ctx, d) {
		return "", false
	}
	return options[d.selectedIndex].name, true
}

func (t *Terminal) setMode(ctx context.Context, name string) error {
	if name == "" {
		var ok bool
		name, ok = t.selectOption(ctx, "Which permission mode?", []dialogOption{
			{string(permission.Plan), "allow reads; deny other calls"},
			{string(permission.DontAsk), "allow reads and allow rules; never prompt"},
			{string(permission.Supervise), "allow reads; prompt for other calls"},
			{string(permission.AcceptEdits), "also allow edits in the workspace"},
			{string(permission.Sandboxed), "also allow commands that are not dangerous"},
			{string(permission.Unsupervised), "allow all calls; disable the sandbox"},
		}, string(t.permissionMode()))
		if !ok {
			return nil
		}
	}
	mode, err := permission.ParseMode(name)
	if err != nil {
		return err
	}
	t.Options.PermissionMode = mode
	if t.agent != nil {
		t.agent.SetPermissionMode(mode)
	}
	t.transcript.printMessage(styleDim, "Permission mode set to "+string(t.permissionMode())+".")
	return nil
}

func (t *Terminal) setModel(ctx context.Context, name string) error {
	if name == "" {
		options, err := t.listModelOptions(ctx)
		if err != nil {
			return err
		}
		var currentModel string
		if t.agent != nil {
			currentModel = t.agent.Info().Model
		}
		var ok bool
		name, ok = t.selectOption(ctx, "Which model?", options, currentModel)
		if !ok {
			return nil
		}
	}
	if err := t.useModel(ctx, name); err != nil {
		return err
	}
	if err := t.Store.SetUserSetting("model", name); err != nil {
		return fmt.Errorf("changed the model for this session, but cannot save the setting: %w", err)
	}
	message := "Model set to " + t.agent.Info().Model + " and saved as the default."
	if process.Getenv(t.Options.Env, "ERRAND_MODEL") != "" {
		message += " ERRAND_MODEL is set and overrides the saved default."
	}
	t.transcript.printMessage(styleDim, message)
	return nil
}

func (t *Terminal) useModel(ctx context.Context, name string) (err error) {
	previousModel := t.Options.Model
	t.Options.Model = name
	if t.agent == nil {
		err = t.ensureAgent(ctx)
	} else {
		ctx, done := t.screen.startSpinner(ctx, "resolving the model")
		defer done()
		err = t.agent.SetModel(ctx, name)
	}
	if err != nil {
		t.Options.Model = previousModel
	}
	return err
}

func (t *Terminal) listModelOptions(ctx context.Context) (options []dialogOption, err error) {
	resolver, err := t.Resolver()
	if err != nil {
		return nil, err
	}
	ctx, done := t.screen.startSpinner(ctx, "listing the models")
	defer done()
	entries, err := resolver.List(ctx, false)
	for _, entry := range entries {
		var details []string
		if entry.Window > 0 {
			details = append(details, fmt.Sprintf("%dk", entry.Window/1000))
		}
		if price := entry.Price; price != nil {
			details = append(details, fmt.Sprintf("$%g in, $%g out", price.Input, price.Output))
		}
		options = append(options, dialogOption{sanitizeLine(entry.Name), strings.Join(details, " · ")})
	}
	return options, err
}

func (t *Terminal) runLogin(ctx context.Context, name string) error {
	resolver, err := t.Resolver()
	if err != nil {
		return err
	}
	providers := resolver.Providers()
	if name == "" {
		var options []dialogOption
		for _, p := range providers {
			options = append(options, dialogOption{sanitizeLine(p.Name), sanitizeLine(p.KeySource)})
		}
		var ok bool
		name, ok = t.selectOption(ctx, "Log in to which provider?", options, "")
		if !ok {
			return nil
		}
	}
	i := slices.IndexFunc(providers, func(p catalog.ProviderInfo) bool { return strings.EqualFold(p.Name, name) })
	if i < 0 {
		return errors.New("the argument of /login must be a provider name; omit it to select a provider, then enter the key at the prompt")
	}
	provider := providers[i]
	d := &dialog{kind: secretDialog, title: "API key for " + sanitizeLine(provider.Name)}
	if !t.screen.showDialog(ctx, d) {
		return nil
	}
	path, err := t.Store.SaveKey(provider.Name, d.input.text)
	if err != nil {
		return fmt.Errorf("cannot store the API key: %w", err)
	}
	t.transcript.printMessage(styleDim, "Stored the API key for "+provider.Name+" in "+path)
	if process.Getenv(t.Options.Env, provider.KeyVariable) != "" {
		t.transcript.printMessage(styleYellow, provider.KeyVariable+" is set and overrides the stored API key.")
	}
	return t.reloadAPIKeys(ctx)
}

// reloadAPIKeys restarts the agent on the same conversation, because an agent loads API keys, for
// authentication and for redaction, only at start-up.
func (t *Terminal) reloadAPIKeys(ctx context.Context) error {
	switch {
	case t.agent == nil:
		return t.ensureAgent(ctx)
	case len(t.agent.History()) == 0:
		return t.restartAgent(ctx, "")
	case t.Options.NoSessionPersistence:
		t.transcript.printMessage(styleYellow, "Session persistence is off, so the API key takes effect only after /clear.")
		return nil
	}
	// Pin the current model, because a new key could change the automatically selected one.
	if info := t.agent.Info(); t.Options.Model == "" {
		t.Options.Model = info.Model
	}
	return t.restartAgent(ctx, t.agent.Info().SessionID)
}

func (t *Terminal) clearConversation(ctx context.Context, _ string) error {
	if err := t.restartAgent(ctx, ""); err != nil {
		return err
	}
	t.transcript.printMessage(styleDim, "Started a new conversation. Earlier messages are not sent to the model.")
	return nil
}
