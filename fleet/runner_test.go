package fleet

import (
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/batch"
	"github.com/errand/errand/llm/llmtest"
)

func TestHasLostAccess(t *testing.T) {
	server := llmtest.NewServer(llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		switch r.Model {
		case "no-credit":
			return llmtest.Status(402)
		case "forbidden":
			return llmtest.Status(403)
		}
		return llmtest.Say("OK")
	}).Always())
	defer server.Close()
	env := []string{"HOME=" + t.TempDir(), "ANTHROPIC_API_KEY=" + dummyAPIKey, "ANTHROPIC_BASE_URL=" + server.URL}
	for name, c := range map[string]struct {
		workerModel, taskModel string
		expected               bool
	}{
		"account has no credit":           {"anthropic/no-credit", "", true},
		"worker's model is forbidden":     {"anthropic/forbidden", "", true},
		"every offered model is denied":   {"anthropic/no-credit", "anthropic/forbidden", true},
		"only the task's content denied":  {"anthropic/allowed", "", false},
		"only the task's model is denied": {"anthropic/allowed", "anthropic/forbidden", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := &taskRunner{
				scratchDir: t.TempDir(), models: []string{"anthropic/forbidden"},
				options: errand.Options{Model: c.workerModel, Env: env, Backoff: &agent.Backoff{}},
			}
			if actual := r.hasLostAccess(t.Context(), batch.Task{Model: c.taskModel}); actual != c.expected {
				t.Errorf("expected %v, got %v", c.expected, actual)
			}
		})
	}
}
