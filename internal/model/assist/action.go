package assist

import (
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/model/toolrepair"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

const editorReminder = "To create or change a file, call " + editorToolName + "."

const intentQuestion = "Does the request below tell you to change files, or does it ask only for information? " +
	"Reply with one word: change or information.\n\nRequest: "

// selectAction asks the model for its next action, and turns the decision to
// change a file into a draft.
func (m smallModel) selectAction(ctx context.Context, req *llm.Request, t *transcript, onDelta func(llm.Delta)) (*llm.Reply, error) {
	selectionRequest := *req
	selectionRequest.Tools = withoutContentArguments(req.Tools)
	reply, err := m.provider.Stream(ctx, &selectionRequest, toolrepair.ForwardReasoning(onDelta))
	if err == nil && hasCompleteCall(reply) {
		switch call := reply.Message.Calls()[0]; {
		case t.endsWithCleanWrite() && m.isRedundant(call, t):
			return forwardText(summarizeWrites(reply, t), onDelta), nil
		case isShellMisuse(call, t):
			selectionRequest.Tools = slices.DeleteFunc(slices.Clone(selectionRequest.Tools), func(spec llm.ToolSpec) bool { return spec.Name == tools.Bash })
			reply, err = toolrepair.Retry(ctx, m.provider, reply, toolrepair.WithNote(&selectionRequest, nil, editorReminder), toolrepair.ForwardReasoning(onDelta))
		}
	}
	if err == nil && reply.Stop == llm.StopEndTurn && !t.hasAttemptedChange() {
		return m.verifyAnswer(ctx, req, t, reply, onDelta)
	}
	if err != nil || !hasCompleteCall(reply) {
		return forwardText(reply, onDelta), err
	}
	// Any further call is a guess at the result of the first.
	call := reply.Message.Calls()[0]
	target := parseFileArguments(call).Path
	_, isKnown := t.getContent(target)
	switch {
	case target == "" || !slices.Contains([]string{editorToolName, tools.Write, tools.Edit}, call.Name):
		return forwardText(toolrepair.ReplaceContent(reply, reply.Message.Text(), call), onDelta), nil
	case isKnown || m.workspace.isMissing(target):
		return m.changeFile(ctx, req, t, target, reply, onDelta)
	}
	return replyWithReads(reply, draftIDPrefix, target), nil
}

func hasCompleteCall(reply *llm.Reply) bool {
	return reply.Stop == llm.StopToolUse && len(reply.Message.Calls()) > 0
}

// isRedundant reports whether call, which follows a successful Write, does no
// further work. A small model that starts to inspect its change rarely stops.
func (m smallModel) isRedundant(call llm.Call, t *transcript) bool {
	switch call.Name {
	case tools.Read:
		_, isKnown := t.getContent(parseFileArguments(call).Path)
		return isKnown
	case tools.Bash:
		// A failing check sends the model back to work, so it need not test.
		return m.workspace.HasFailingCheck() && t.feedback != "" || isShellMisuse(call, t)
	}
	return false
}

// summarizeWrites returns an answer that lists the written files, with the usage of replacedReply.
func summarizeWrites(replacedReply *llm.Reply, t *transcript) *llm.Reply {
	var paths []string
	for _, e := range t.exchanges {
		if e.Name == tools.Write && !e.result.Failed && !slices.Contains(paths, e.arguments.Path) {
			paths = append(paths, e.arguments.Path)
		}
	}
	return toolrepair.ReplaceContent(replacedReply, "Changed "+strings.Join(paths, ", ")+".")
}

// verifyAnswer handles an answer that precedes any change. A small model often
// reports a fix that it has not made, so if it classifies the prompt as a
// request for a change, it is asked for that change instead.
func (m smallModel) verifyAnswer(ctx context.Context, req *llm.Request, t *transcript, answer *llm.Reply, onDelta func(llm.Delta)) (*llm.Reply, error) {
	knownPaths := t.listKnownPaths()
	if len(knownPaths) == 0 {
		return forwardText(answer, onDelta), nil
	}
	question := newPlainRequest(req, llm.UserText(intentQuestion+t.prompt))
	question.Reasoning = llm.EffortOff
	question.MaxTokens = 8
	intent, err := toolrepair.Retry(ctx, m.provider, answer, question, nil)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(strings.ToLower(strings.TrimLeft(intent.Message.Text(), " \n*")), "change") {
		return m.changeFile(ctx, req, t, knownPaths[len(knownPaths)-1], intent, onDelta)
	}
	intent.Message = answer.Message
	intent.Stop = answer.Stop
	return forwardText(intent, onDelta), nil
}

// newPlainRequest returns a request with the sampling options of req, and no
// tools or system prompt.
func newPlainRequest(req *llm.Request, messages ...*llm.Message) *llm.Request {
	plainRequest := *req
	plainRequest.System = ""
	plainRequest.Tools = nil
	plainRequest.Messages = messages
	return &plainRequest
}

// forwardText sends the text of reply, which was not streamed, to onDelta.
// Either may be nil.
func forwardText(reply *llm.Reply, onDelta func(llm.Delta)) *llm.Reply {
	if reply != nil && onDelta != nil && reply.Message.Text() != "" {
		onDelta(llm.Delta{Text: reply.Message.Text()})
	}
	return reply
}
