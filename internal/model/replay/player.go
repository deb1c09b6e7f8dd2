package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/llm"
)

// Player is a provider that returns the replies of a recording. It is safe for concurrent use.
type Player struct {
	Header Header
	// Prompt is the first recorded prompt. End is the outcome of the last recorded prompt, or nil if none was recorded.
	Prompt string
	End    *End

	mu            sync.Mutex
	conversations map[string]*recordedConversation
	stepCount     int
	divergenceErr error
}

type recordedConversation struct {
	replies []*recordedReply
	results []recordedStep
	// classifiedCount is the number of results whose isContinued is final.
	classifiedCount int
}

// recordedStep is a call's result with its 1-based position among all results in the file.
type recordedStep struct {
	recordedResult
	stepNumber int
	// isContinued is set if another reply followed within the same prompt.
	isContinued bool
}

func (p *Player) getConversation(subagent string) *recordedConversation {
	if p.conversations[subagent] == nil {
		p.conversations[subagent] = &recordedConversation{}
	}
	return p.conversations[subagent]
}

func (p *Player) addRecord(record recordLine) {
	switch c := p.getConversation(record.Subagent); {
	case record.Reply != nil:
		c.replies = append(c.replies, record.Reply)
		for i := c.classifiedCount; i < len(c.results); i++ {
			c.results[i].isContinued = true
		}
		c.classifiedCount = len(c.results)
	case record.Result != nil:
		p.stepCount++
		c.results = append(c.results, recordedStep{recordedResult: *record.Result, stepNumber: p.stepCount})
	case record.Prompt != "":
		p.Prompt = cmp.Or(p.Prompt, record.Prompt)
		p.End = nil
	case record.End != nil:
		p.End = record.End
		c.classifiedCount = len(c.results)
	}
}

// RewritePaths rewrites the workspace root and the temporary directory in the recorded calls to root and tempDir.
func (p *Player) RewritePaths(root, tempDir string) {
	escapeJSON := func(path string) string {
		var quotedPath strings.Builder
		encoder := json.NewEncoder(&quotedPath)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(path) // a string always encodes
		return quotedPath.String()[1 : quotedPath.Len()-2]
	}
	for _, c := range p.conversations {
		for _, reply := range c.replies {
			for i := range reply.Calls {
				args := &reply.Calls[i].Args
				*args = pathutil.Relocate(*args, escapeJSON(cmp.Or(p.Header.Temp, tempDir)), escapeJSON(tempDir))
				*args = pathutil.Relocate(*args, escapeJSON(p.Header.Root), escapeJSON(root))
			}
		}
	}
}

// HasReplies reports whether the main conversation has unplayed replies.
func (p *Player) HasReplies() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.getConversation("").replies) > 0
}

// ContinuesAfter reports whether the recorded conversation went on after the call with callID.
// The caller must call it before CompareResult.
func (p *Player) ContinuesAfter(subagent, callID string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	results := p.getConversation(subagent).results
	i := slices.IndexFunc(results, func(s recordedStep) bool { return s.ID == callID })
	return i >= 0 && results[i].isContinued
}

type subagentKey struct{}

// WithSubagent returns a context in which Stream plays the replies of the subagent that callID started.
func WithSubagent(ctx context.Context, callID string) context.Context {
	return context.WithValue(ctx, subagentKey{}, callID)
}

// Stream implements [llm.Provider].
func (p *Player) Stream(ctx context.Context, _ *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	subagent, _ := ctx.Value(subagentKey{}).(string)
	nextReply, err := p.popReply(subagent)
	if err != nil {
		return nil, err
	}
	message := &llm.Message{Role: llm.Assistant, Blocks: llm.Blocks(nextReply.Text)}
	for _, call := range nextReply.Calls {
		message.Blocks = append(message.Blocks, llm.Block{Type: llm.CallBlock, Call: &call})
	}
	if onDelta != nil && nextReply.Text != "" {
		onDelta(llm.Delta{Text: nextReply.Text})
	}
	return &llm.Reply{Message: message, Stop: nextReply.Stop}, nil
}

func (p *Player) popReply(subagent string) (nextReply *recordedReply, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch c := p.getConversation(subagent); {
	case p.divergenceErr != nil:
		return nil, p.divergenceErr
	case len(c.replies) > 0:
		// A truncated reply has no effects, and the number that the loop accepts
		// depends on the output limits of the recorded model.
		for len(c.replies) > 1 && c.replies[0].Stop == llm.StopMaxTokens {
			c.replies = c.replies[1:]
		}
		nextReply = c.replies[0]
		c.replies = c.replies[1:]
		return nextReply, nil
	}
	return nil, cmp.Or(p.RecordedError(), error(agent.Fail(agent.DuringExecution, "the recording has no more replies")))
}

// RecordedError returns why the recorded run did not finish, or nil if it did.
func (p *Player) RecordedError() error {
	switch {
	case p.End == nil:
		return agent.Fail(agent.DuringExecution, "the recording is truncated: it has no end record")
	case p.End.Failure == nil:
		return nil
	case p.End.Failure.Reason == agent.CheckFailed:
		return agent.Fail(agent.CheckFailed, "in the recorded run, %s", p.End.Failure.Message)
	}
	return agent.Fail(agent.DuringExecution, "the recorded run did not finish: %s", p.End.Failure.Message)
}

// CompareResult checks hasFailed against the recorded result of call, and returns the first
// divergence of the replay, or nil. output is the call's current output, for the
// message.
func (p *Player) CompareResult(subagent string, call llm.Call, hasFailed bool, output string) error {
	const maxExcerptLength = 300
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.getConversation(subagent)
	i := slices.IndexFunc(c.results, func(s recordedStep) bool { return s.ID == call.ID })
	if p.divergenceErr != nil || i < 0 {
		return p.divergenceErr
	}
	recordedResult := c.results[i]
	c.results = slices.Delete(c.results, i, i+1)
	if recordedResult.Failed != hasFailed {
		difference := "succeeded in the recording, but failed in the replay"
		if recordedResult.Failed {
			difference = "failed in the recording, but succeeded in the replay"
		}
		p.divergenceErr = agent.Fail(agent.DuringExecution, "the replay diverged at step %d of %d: %s %s %s: %s",
			recordedResult.stepNumber, p.stepCount, call.Name, sanitize.Line(call.Args, maxExcerptLength), difference, sanitize.Line(output, maxExcerptLength))
	}
	return p.divergenceErr
}
