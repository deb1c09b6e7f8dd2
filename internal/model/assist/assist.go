// Package assist implements the help that [llm.ProfileSmall] and
// [llm.ProfileOpen] stand for, apart from tool call repair.
//
// Every file access that it initiates is an ordinary tool call in a reply, so
// rules, hooks, sessions and recordings treat it like the model's own.
package assist

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/model/toolrepair"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/verification"
	"github.com/errand/errand/llm"
)

// defaultTemperature replaces the servers' usual 0.8, at which a small model
// makes errors when it copies code.
const defaultTemperature = 0.2

// Workspace lets the assistant find the files that a task refers to.
type Workspace struct {
	// Dir is the absolute working directory.
	Dir string
	// HasFailingCheck reports whether the latest round of check commands failed.
	HasFailingCheck func() bool
	// ListFiles yields the files under Dir, as slash-separated relative paths.
	ListFiles func(context.Context) iter.Seq[string]
	// CanRead reports whether Read is allowed on the absolute path without approval.
	CanRead func(path string) bool
}

// isMissing reports whether path, which is relative to Dir, may be read and does not exist.
func (w Workspace) isMissing(path string) bool {
	absolutePath := pathutil.Base{Dir: w.Dir}.Expand(path)
	if !w.CanRead(absolutePath) {
		return false
	}
	_, err := os.Lstat(absolutePath)
	return errors.Is(err, fs.ErrNotExist)
}

// Apply returns model with the assistance of its profile. Applying it twice
// replaces the workspace.
func Apply(model llm.Model, workspace Workspace) llm.Model {
	if model.Profile != llm.ProfileSmall {
		return model
	}
	if assistedProvider, ok := model.Provider.(smallModel); ok {
		model.Provider = assistedProvider.provider
	}
	model.Provider = smallModel{provider: model.Provider, workspace: workspace}
	return model
}

// smallModel divides a turn into steps that a small model can do: the relevant
// files are read for it, it selects one action, and it writes code as plain
// text. It keeps no state, so a retry or a resumed session behaves the same.
type smallModel struct {
	provider  llm.Provider
	workspace Workspace
}

func (m smallModel) Stream(ctx context.Context, originalRequest *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	req := new(*originalRequest)
	req.Temperature = cmp.Or(req.Temperature, new(defaultTemperature))
	req.Tools = simplifyTools(req.Tools)
	if !offersTool(req, tools.Read) || !offersTool(req, tools.Write) {
		return m.provider.Stream(ctx, req, onDelta)
	}
	transcript := parseTranscript(req.Messages)
	// Prefetching precedes a draft: the file that the model selected may be only the test.
	if paths := m.workspace.findRelatedFiles(ctx, transcript); len(paths) > 0 {
		return replyWithReads(nil, prefetchIDPrefix, paths...), nil
	}
	if path, isPending := transcript.getPendingDraft(); isPending {
		return m.changeFile(ctx, req, transcript, path, nil, onDelta)
	}

	if m.workspace.HasFailingCheck() && transcript.hasNewFeedback && !transcript.hasAttemptedChange() {
		// With a failing test and its subject in view, there is no action to select.
		files := transcript.listDraftableFiles()
		isTest := func(f file) bool { return verification.IsTestFile(f.path) }
		if sourceFiles := slices.DeleteFunc(slices.Clone(files), isTest); len(sourceFiles) > 0 && len(sourceFiles) < len(files) {
			return m.changeFile(ctx, req, transcript, sourceFiles[0].path, nil, onDelta)
		}
	}
	return m.selectAction(ctx, req, transcript, onDelta)
}

func offersTool(req *llm.Request, name string) bool {
	return slices.ContainsFunc(req.Tools, func(spec llm.ToolSpec) bool { return spec.Name == name })
}

// replyWithReads returns a reply that reads paths, with idPrefix starting each
// call ID. It carries the usage of replacedReply, which is nil if no request was made.
func replyWithReads(replacedReply *llm.Reply, idPrefix string, paths ...string) *llm.Reply {
	var calls []llm.Call
	for _, path := range paths {
		calls = append(calls, newFileCall(tools.Read, fileArguments{Path: path}))
	}
	reply := toolrepair.ReplaceContent(cmp.Or(replacedReply, &llm.Reply{Message: &llm.Message{Role: llm.Assistant}}), "", calls...)
	for _, block := range reply.Message.Blocks {
		if block.Call != nil {
			block.Call.ID = idPrefix + block.Call.ID[len(idPrefix):]
		}
	}
	return reply
}
