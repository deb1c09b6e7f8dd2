package advisor_test

import (
	"context"
	"strings"
	"testing"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/advisor"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/tool"
)

func TestSecretsAreMaskedBeforeClipping(t *testing.T) {
	secret := strings.Repeat("Zq", 20)
	model := llmtest.NewProvider(llmtest.Say("LGTM"))
	a := &advisor.Advisor{
		Client: &agent.Client{Model: model.Model(), Budget: agent.NewBudget(nil, agent.Limits{}), Emit: func(agent.Event) {}},
		Task:   func() string { return "the task" },
		Diff:   func(context.Context) string { return strings.Repeat("+"+secret+"\n", 5000) },
		Mask:   strings.NewReplacer(secret, "[masked]").Replace,
	}
	a.RecordCall(llm.Call{Name: "Write", Args: strings.Repeat("x", 480) + secret + strings.Repeat("x", 2000)}, tool.Result{})
	if verdict := a.Review(t.Context(), "done"); verdict != "" {
		t.Errorf("findings after LGTM: expected none, actual %q", verdict)
	}
	if requestText := model.Requests()[0].Text(); strings.Contains(requestText, "Zq") || !strings.Contains(requestText, "[masked]") {
		t.Errorf("expected a request with the secret fully masked, actual %s", tool.Clip(requestText, 2000))
	}
}

func TestAdviceRequestIsNotCached(t *testing.T) {
	provider := &requestRecorder{Provider: llmtest.NewProvider(llmtest.Say("LGTM"))}
	a := &advisor.Advisor{
		Client: &agent.Client{Model: llm.Model{Provider: provider}, Budget: agent.NewBudget(nil, agent.Limits{}), Emit: func(agent.Event) {}},
		Task:   func() string { return "the task" },
		Diff:   func(context.Context) string { return "+a line" },
		Mask:   strings.NewReplacer().Replace,
	}
	a.Review(t.Context(), "done")
	if !provider.lastRequest.NoCache {
		t.Error("NoCache: expected true, actual false")
	}
}

// requestRecorder is a provider that stores the last request.
type requestRecorder struct {
	llm.Provider
	lastRequest llm.Request
}

func (r *requestRecorder) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	r.lastRequest = *req
	return r.Provider.Stream(ctx, req, onDelta)
}
