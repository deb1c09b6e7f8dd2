package assist

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/model/toolrepair"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

const (
	// maxDraftBytes is the largest file that a small model copies without errors.
	maxDraftBytes = 3000
	// maxDraftLineBytes is below the length at which Read truncates a line.
	maxDraftLineBytes = 500
)

// changeFile obtains the calls that change target: Write calls with drafts if
// the file is suitable and a draft is usable, and otherwise the model's own Edit
// or Write. The result includes the usage of discardedReply, which may be nil.
func (m smallModel) changeFile(ctx context.Context, req *llm.Request, t *transcript, target string, discardedReply *llm.Reply, onDelta func(llm.Delta)) (*llm.Reply, error) {
	originalContent, isKnown := t.getContent(target)
	if (isKnown || m.workspace.isMissing(target)) && isDraftable(target, originalContent) {
		request := draftRequest{provider: m.provider, baseRequest: req, transcript: t, lastReply: discardedReply, onDelta: toolrepair.ForwardReasoning(onDelta)}
		drafts, err := request.collectDrafts(ctx, file{target, originalContent})
		if err != nil {
			return nil, err
		}
		var calls []llm.Call
		for _, draft := range drafts {
			calls = append(calls, newFileCall(tools.Write, fileArguments{draft.path, draft.content}))
		}
		if calls != nil {
			return toolrepair.ReplaceContent(request.lastReply, "", calls...), nil
		}
		if access, _ := t.findLastAccess(target); access.Name == tools.Write && t.endsWithCleanWrite() {
			return forwardText(summarizeWrites(request.lastReply, t), onDelta), nil
		}
		discardedReply = request.lastReply
	}
	directRequest := toolrepair.WithNote(req, nil, "If "+target+" needs a change, make it now.")
	return toolrepair.Retry(ctx, m.provider, discardedReply, directRequest, onDelta)
}

// isDraftable excludes files that the model cannot copy, and those in which a
// draft would overwrite a masked secret or undecodable bytes, or end at a code fence.
func isDraftable(filePath, content string) bool {
	isLong := func(line string) bool { return len(line) > maxDraftLineBytes }
	return len(content) <= maxDraftBytes && !strings.EqualFold(path.Ext(filePath), ".md") &&
		!strings.Contains(content, secret.Mask) && !strings.Contains(content, codeFence) &&
		!strings.ContainsRune(content, utf8.RuneError) && !slices.ContainsFunc(strings.Split(content, "\n"), isLong)
}

// listDraftableFiles returns the known files that a draft may replace.
func (t *transcript) listDraftableFiles() (files []file) {
	for _, filePath := range t.listKnownPaths() {
		if content, _ := t.getContent(filePath); isDraftable(filePath, content) {
			files = append(files, file{filePath, content})
		}
	}
	return files
}

// draftRequest asks for files as plain code blocks, with no tools in the request.
type draftRequest struct {
	provider    llm.Provider
	baseRequest *llm.Request
	transcript  *transcript
	onDelta     func(llm.Delta)
	// lastReply carries the usage of all requests so far.
	lastReply *llm.Reply
}

// collectDrafts returns new versions of files, or none if no reply was usable.
//
// For an existing target, the model first replies freely, because its analysis
// finds the bug and often shows that another file is at fault. If that yields no
// complete file, a prefilled follow-up asks for one.
func (r *draftRequest) collectDrafts(ctx context.Context, target file) ([]file, error) {
	task := describeTask(r.transcript, target.path)
	if target.content == "" {
		return r.requestWithPrefill(ctx, nil, task+"\n", target)
	}
	candidates := r.transcript.listDraftableFiles()
	question := llm.UserText(task + "\nReply with the complete updated " + path.Base(target.path) + " in one code block.")
	if len(candidates) > 1 {
		question = llm.UserText(task + "\nReply with the complete updated file that must change, in one code block.")
	}
	if err := r.sendRequest(ctx, newPlainRequest(r.baseRequest, question)); err != nil || r.lastReply.Stop != llm.StopEndTurn {
		return nil, err
	}
	analysis := r.lastReply.Message
	drafts, incompleteDraft := matchDrafts(extractCodeBlocks(analysis.Text()), candidates)
	// After a change, a reply without a new version means that the work is done.
	if len(drafts) > 0 || incompleteDraft == nil && r.transcript.endsWithCleanWrite() || strings.TrimSpace(analysis.Text()) == "" {
		return drafts, nil
	}
	if incompleteDraft != nil {
		target = *incompleteDraft
	}
	return r.requestWithPrefill(ctx, []*llm.Message{question, analysis}, "", target)
}

// requestWithPrefill asks for target after history and preamble, and starts the
// reply with an opening fence so that the model can only continue with the code.
func (r *draftRequest) requestWithPrefill(ctx context.Context, history []*llm.Message, preamble string, target file) ([]file, error) {
	const prefill = codeFence
	subject := "only the content of the file " + path.Base(target.path)
	if target.content != "" {
		subject = "the complete updated file " + path.Base(target.path)
	}
	req := newPlainRequest(r.baseRequest, append(history,
		llm.UserText(preamble+"Reply with "+subject+", in one code block."),
		&llm.Message{Role: llm.Assistant, Blocks: llm.Blocks(prefill)})...)
	req.StopSequences = []string{"\n" + codeFence}
	err := r.sendRequest(ctx, req)
	if failure, ok := errors.AsType[*llm.Error](err); ok && failure.Kind == llm.Rejected {
		return nil, nil // not every server continues an assistant message
	}
	if err != nil || r.lastReply.Stop != llm.StopEndTurn {
		return nil, err
	}
	// Some servers repeat the prefill, and not all apply the stop sequence.
	blocks := extractCodeBlocks(prefill + strings.TrimPrefix(r.lastReply.Message.Text(), prefill) + "\n" + codeFence)
	if len(blocks) == 0 {
		return nil, nil
	}
	draft := stripFileLabel(blocks[0], target)
	if strings.TrimSpace(draft) == "" || draft == target.content || measureRetention(target.content, draft) < minRetention || hasElision(target.content, draft) {
		return nil, nil
	}
	return []file{{target.path, draft}}, nil
}

func (r *draftRequest) sendRequest(ctx context.Context, req *llm.Request) error {
	reply, err := toolrepair.Retry(ctx, r.provider, r.lastReply, req, r.onDelta)
	if err == nil {
		r.lastReply = reply
	}
	return err
}

// describeTask formats the file contents, instructions and latest tool results in t
// as the prompt for a draft of target, without tool call syntax.
func describeTask(t *transcript, target string) string {
	var sections []string
	for _, filePath := range t.listKnownPaths() {
		content, _ := t.getContent(filePath)
		sections = append(sections, filePath+":\n"+sanitize.Fence("", content))
	}
	for _, instruction := range append(slices.Clip(t.instructions), t.feedback) {
		if instruction != "" {
			sections = append(sections, strings.TrimSpace(instruction))
		}
	}
	if command, found := t.findLastCommand(); found && len(t.listKnownPaths()) > 0 {
		sections = append(sections, "Output of the last command:\n"+sanitize.Fence("", command.result.Text()))
	}
	if access, _ := t.findLastAccess(target); access.Name == tools.Write {
		sections = append(sections, access.result.Text()) // it may report a syntax error
	}
	return strings.Join(sections, "\n\n")
}
