package toolrepair

import (
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/llm"
)

// StripLineNumbers removes the number and tab that Read and Edit put before each line.
func StripLineNumbers(text string) string {
	var strippedText strings.Builder
	for line := range strings.Lines(text) {
		afterDigits := strings.TrimLeft(line, "0123456789")
		if remainder, ok := strings.CutPrefix(afterDigits, "\t"); ok && afterDigits != line {
			line = remainder
		}
		strippedText.WriteString(line)
	}
	return strippedText.String()
}

// WithoutLineNumbers returns a provider that removes the line numbers from the
// results of Read and Edit, for models that would copy them into files.
func WithoutLineNumbers(provider llm.Provider) llm.Provider { return unnumberedProvider{provider} }

type unnumberedProvider struct{ provider llm.Provider }

func (p unnumberedProvider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	unnumberedRequest := *req
	unnumberedRequest.Messages = slices.Clone(req.Messages)
	for i, message := range req.Messages {
		if message.Role != llm.Tool || message.CallName != tools.Read && message.CallName != tools.Edit {
			continue
		}
		blocks := slices.Clone(message.Blocks)
		for j := range blocks {
			blocks[j].Text = StripLineNumbers(blocks[j].Text)
		}
		unnumberedRequest.Messages[i] = message.With(blocks)
	}
	return p.provider.Stream(ctx, &unnumberedRequest, onDelta)
}
