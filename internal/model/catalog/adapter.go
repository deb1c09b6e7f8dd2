package catalog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/errand/errand/llm"
)

const (
	// defaultEffort is the effort that the vendors' own agents send.
	defaultEffort = llm.EffortMedium
	// unknownModelMaxTokens is an output limit that almost every model accepts.
	unknownModelMaxTokens = 8192
	// messagesMaxTokens is the default on the Messages API, which requires a limit,
	// for Bedrock, for gateways and for unknown models.
	messagesMaxTokens = 32_000

	shortCacheTTL = 5 * time.Minute
	longCacheTTL  = time.Hour
)

// selectDefaultMaxTokens returns the output limit for requests that set none, or
// zero to leave it to the server.
func selectDefaultMaxTokens(rt route, f modelInfo) int {
	switch {
	case rt.selfHosted:
		return 0
	case f.maxOutput == 0 && rt.api == Anthropic:
		return messagesMaxTokens
	case f.maxOutput == 0:
		return min(rt.maxTokens, unknownModelMaxTokens)
	case rt.api == Anthropic:
		return min(cmp.Or(rt.maxTokens, messagesMaxTokens), f.maxOutput)
	}
	return min(rt.maxTokens, f.maxOutput)
}

// requestAdapter applies a model's rules to each request, so that one set of
// options is valid for the main model and for every fallback.
type requestAdapter struct {
	llm.Provider
	info modelInfo
	api  API
	// acceptsEffort is false where an effort that the user did not set is unsafe:
	// OpenAI's Chat Completions rejects it together with tools.
	acceptsEffort bool
	// sharesWindow is set for hosts that reject a request whose prompt and output
	// limit together exceed the context window.
	sharesWindow bool
	cacheTTL     CacheTTL
	cacheHistory cacheHistory
}

func newRequestAdapter(provider llm.Provider, rt route, f modelInfo) *requestAdapter {
	return &requestAdapter{
		Provider:      provider,
		info:          f,
		api:           rt.api,
		acceptsEffort: rt.api != Chat || rt.name == openRouterName,
		sharesWindow:  rt.api == Chat && (!rt.selfHosted || rt.name == "vllm"),
		cacheTTL:      rt.cacheTTL,
	}
}

func (a *requestAdapter) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	adaptedRequest := *req
	a.adaptReasoning(&adaptedRequest)
	a.clampMaxTokens(&adaptedRequest)
	adaptedRequest.LongCache = req.LongCache || a.selectLongCache(req)
	return a.Provider.Stream(ctx, &adaptedRequest, onDelta)
}

// adaptReasoning sets the default effort and removes a temperature that the model
// would reject. A temperature takes precedence over the default effort, and an
// explicit effort over the temperature.
func (a *requestAdapter) adaptReasoning(req *llm.Request) {
	f := a.info
	if f.hasTrait(traitNoTemperature) {
		req.Temperature = nil
	}
	if req.Reasoning == "" && f.hasTrait(traitDefaultEffort) {
		if req.Temperature == nil && a.acceptsEffort {
			req.Reasoning = defaultEffort
		}
		return
	}
	isReasoningOff := req.Reasoning == llm.EffortOff && (len(f.efforts) == 0 || slices.Contains(f.efforts, llm.EffortOff))
	if f.hasTrait(traitNoTemperatureWithReasoning) && !isReasoningOff {
		req.Temperature = nil
	}
}

func (a *requestAdapter) clampMaxTokens(req *llm.Request) {
	// Gemini's limit applies to one segment of a reply, which can be continued.
	if a.info.maxOutput > 0 && a.api != Gemini {
		req.MaxTokens = min(req.MaxTokens, a.info.maxOutput)
	}
	if contextWindow := a.info.contextWindow; a.sharesWindow && contextWindow > 0 && req.MaxTokens > 0 {
		// The estimate is high, and compaction keeps more than this fraction free.
		const minOutputFraction = 16
		req.MaxTokens = min(req.MaxTokens, max(contextWindow-overestimatePromptTokens(req), contextWindow/minOutputFraction))
	}
}

// overestimatePromptTokens assumes the token density of dense code or JSON.
func overestimatePromptTokens(req *llm.Request) int {
	const bytesPerToken = 3
	byteCount := len(req.System)
	mediaTokens := 0
	for _, tool := range req.Tools {
		byteCount += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	for _, message := range req.Messages {
		for _, block := range message.Blocks {
			byteCount += len(block.Text)
			if block.Call != nil {
				byteCount += len(block.Call.ID) + len(block.Call.Name) + len(block.Call.Args)
			}
			if block.Media != nil {
				mediaTokens += block.Media.Tokens()
			}
		}
	}
	return byteCount/bytesPerToken + mediaTokens
}

// selectLongCache reports whether req should use the one-hour cache TTL.
//
// A one-hour write costs 2 times the input price and a five-minute write 1.25
// times, so five minutes is cheaper for a conversation without long pauses. By
// default a conversation switches to one hour after its first such pause: its
// cache has expired, and the pause (a slow test suite, say) is likely to recur.
func (a *requestAdapter) selectLongCache(req *llm.Request) bool {
	switch {
	case a.cacheTTL != "":
		return a.cacheTTL == CacheOneHour
	case !a.info.hasTrait(traitLongCache) || req.NoCache || len(req.Messages) == 0:
		return false
	}
	return a.cacheHistory.recordRequest(req.Messages[0])
}

// cacheHistory tracks the intervals between the requests of each conversation. A
// conversation is identified by its first message, since subagents share a CacheKey.
type cacheHistory struct {
	mu            sync.Mutex
	conversations map[weak.Pointer[llm.Message]]cacheState
}

type cacheState struct {
	lastRequest time.Time
	hasExpired  bool
}

// recordRequest reports whether the conversation has ever had an interval that
// only the long TTL would have covered.
func (h *cacheHistory) recordRequest(firstMessage *llm.Message) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conversations == nil {
		h.conversations = map[weak.Pointer[llm.Message]]cacheState{}
	}
	key := weak.Make(firstMessage)
	state := h.conversations[key]
	if interval := time.Since(state.lastRequest); interval > shortCacheTTL && interval < longCacheTTL {
		state.hasExpired = true
	}
	state.lastRequest = time.Now()
	h.conversations[key] = state
	return state.hasExpired
}
