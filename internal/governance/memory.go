package governance

import (
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/internal/governance/memory"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// LoadMemory returns the accepted notes that gate does not hide, formatted for the model. A non-nil
// error describes omitted notes; the text is still valid.
func (g *Enforcer) LoadMemory(gate *permission.Gate) (string, error) {
	notes, err := g.memory.ListNotes()
	notes = slices.DeleteFunc(notes, func(note memory.Note) bool { return gate.IsHidden(note.Path) })
	if len(notes) == 0 {
		return "", err
	}
	return memory.FormatNotes(notes), err
}

// HasMemory reports whether the project's team memory directory exists.
func (g *Enforcer) HasMemory() bool { return g.memory.Exists() }

// NewProposeTool returns the [tools.ProposeNote] tool for the agent that uses gate.
func (g *Enforcer) NewProposeTool(gate *permission.Gate) tool.Tool {
	type input struct {
		Text string `json:"text"`
	}
	return tool.New(tool.Def[input]{
		Name:        tools.ProposeNote,
		Description: "Propose a short, lasting fact about this project for team memory. A person decides on it.",
		Schema:      `{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`,
		Run: func(_ context.Context, call *tool.Call, in input) (tool.Result, error) {
			if gate.Mode() == permission.Plan {
				return tool.Result{}, errors.New("plan mode is read-only; include the note in your response")
			}
			defer g.PermitEdits()()
			id, err := g.memory.Propose(g.Masker.MaskText(in.Text))
			if err != nil {
				return tool.Result{}, err
			}
			call.Notice("the model proposed a note for team memory; `errand memory show " + id + "` shows it")
			return tool.Result{Text: "Proposed. The note is pending user approval."}, nil
		},
	})
}

// couldChangeMemory reports whether the call runs outside the sandbox and could modify team memory
// without the user's confirmation.
func (c Authorization) couldChangeMemory(unsandboxed bool) bool {
	unconfined := tools.IsMCP(c.call.Tool) || c.call.hasAccess(tool.Exec) && unsandboxed && !c.call.Decision.ReadOnly
	return unconfined && !c.effects.switchesCommit() && !slices.ContainsFunc(c.confirmations, func(c confirmationRequirement) bool { return c.kind == memoryConfirmationKind })
}

// guardMemory records the team memory of tree. done reverts any changes made since.
func (g *Enforcer) guardMemory(tree string, addRemark func(string)) (done func()) {
	restoreNotes := memory.Open(tree).Guard()
	return func() {
		changed, err := restoreNotes()
		if !changed {
			return
		}
		text := memory.Dir + " changed during this call. Only the user may modify this directory; the change was reverted, and any new text is now a proposal"
		if err != nil {
			text = memory.Dir + " changed during this call and could not be restored; check it: " + err.Error()
		}
		g.Warn(text)
		addRemark(text + ".")
	}
}
