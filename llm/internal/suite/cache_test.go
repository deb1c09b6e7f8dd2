package suite

import (
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/internal/wire"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/openai"
)

func TestCacheOptions(t *testing.T) {
	req := newHelloRequest()
	req.System = "System"
	req.LongCache = true
	markerConfigs := []any{anthropic.Config{}, openai.ChatConfig{CacheMarkers: true}}
	for _, config := range markerConfigs {
		assertEqual(t, "one-hour marker count", strings.Count(captureRequest(t, config, req), wire.LongCacheMarker), 2)
	}
	req.NoCache = true
	for _, config := range markerConfigs {
		assertContains(t, captureRequest(t, config, req), "!cache_control")
	}
	assertContains(t, captureRequest(t, openai.ResponsesConfig{ExplicitCache: true}, req), `"prompt_cache_options":{"mode":"explicit"}`)
	assertContains(t, captureRequest(t, openai.ResponsesConfig{}, req), "!prompt_cache_options")
}

func TestCacheWriteCostDependsOnTTL(t *testing.T) {
	price := &llm.Price{Input: 4, CacheWrite: 5}
	for _, test := range []struct {
		longCache    bool
		breakdown    string
		expectedCost float64
	}{
		{false, "", 5},
		{true, "", 8},
		{true, `,"cache_creation":{"ephemeral_1h_input_tokens":500000}`, 6.5},
	} {
		stub := &recording.StubTransport{Response: formatEvents(`{"type":"message_start","message":{"usage":{"cache_creation_input_tokens":1000000`+test.breakdown+`}}}`,
			`{"type":"message_stop"}`)}
		req := newHelloRequest()
		req.LongCache = test.longCache
		assertEqual(t, "cost", price.Cost(mustStream(t, newProvider(llmtest.Anthropic, stub.Endpoint()), req).Usage), test.expectedCost)
	}
}
