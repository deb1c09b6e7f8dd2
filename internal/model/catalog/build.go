package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/gemini"
	"github.com/errand/errand/llm/ollama"
	"github.com/errand/errand/llm/openai"
)

// buildModel returns the model id on route rt. A nonzero contextWindow overrides the context
// window.
func (r *Resolver) buildModel(rt route, id string, f modelInfo, contextWindow int) llm.Model {
	if rt.name == vertexName && !strings.HasPrefix(id, "claude") {
		rt.api = Gemini
		r.setTimeouts(&rt)
	}
	f.contextWindow = cmp.Or(contextWindow, rt.contextWindow, f.contextWindow)
	model := llm.Model{
		Provider:  hintingProvider{newRequestAdapter(r.newProvider(rt, id, f), rt, f), rt.addAuthHint},
		Name:      rt.name + "/" + id,
		Window:    f.contextWindow,
		MaxOutput: f.maxOutput,
		Price:     r.findPrice(rt.name, id, f),
		Patches:   isTrainedOnPatches(id),
		TextOnly:  f.textOnly,
		NoPDFs:    rt.api == Ollama,

		DefaultMaxTokens: selectDefaultMaxTokens(rt, f),
	}
	return r.applyProfile(model, rt, f.report)
}

func (r *Resolver) findPrice(provider, id string, f modelInfo) *llm.Price {
	for _, name := range []string{provider + "/" + id, id} {
		if price, ok := r.Settings.Prices[name]; ok {
			return &price
		}
	}
	return f.price
}

// isTrainedOnPatches reports whether id is OpenAI's GPT-4.1 or a later model.
func isTrainedOnPatches(id string) bool {
	version, isGPT := strings.CutPrefix(strings.TrimPrefix(id, "openai/"), "gpt-")
	return isGPT && version >= "4.1" && version < ":" && !strings.HasPrefix(version, "4o")
}

func (r *Resolver) newAPIClient(rt route, id string, f modelInfo) llm.Provider {
	switch rt.api {
	case Anthropic:
		return r.newAnthropicClient(rt, id, f)
	case Gemini:
		return gemini.New(gemini.Config{
			Endpoint: rt.Endpoint, Model: id, Thinking: gemini.Thinking(f.thinkingStyle), Efforts: f.efforts, Vertex: r.buildVertexConfig(rt),
			// A model with one effort (Gemma) has no thought summaries.
			IncludeThoughts: f.thinkingStyle == "" && len(f.efforts) > 1,
		})
	case Responses:
		return openai.NewResponses(openai.ResponsesConfig{
			Endpoint: rt.Endpoint, Model: id, KeyHeader: rt.chatOptions.KeyHeader,
			NoReasoning: f.thinkingStyle == thinkingNone, Efforts: f.efforts,
			Phases: f.hasTrait(traitPhases), ExplicitCache: f.hasTrait(traitExplicitCache),
		})
	case Ollama:
		config := ollama.Config{Endpoint: rt.Endpoint, Model: id, Window: f.contextWindow}
		if f.thinkingStyle == thinkingNone {
			config.Thinking = ollama.ThinkingNone
		} else if strings.Contains(id, "gpt-oss") {
			config.Thinking = ollama.ThinkingLevel
		}
		return ollama.New(config)
	}
	config := rt.chatOptions
	config.Endpoint = rt.Endpoint
	config.Model = id
	config.Efforts = f.efforts
	config.CacheMarkers = rt.name == openRouterName && strings.Contains(id, "anthropic/")
	switch f.thinkingStyle {
	case thinkingNone:
		config.Effort = openai.EffortIgnored
	case thinkingSwitch:
		config.Effort = openai.EffortSwitch
	case thinkingEnabled:
		config.Effort = openai.EffortEnabled
	}
	return openai.NewChat(config)
}

func (r *Resolver) newAnthropicClient(rt route, id string, f modelInfo) llm.Provider {
	config := anthropic.Config{
		Endpoint: rt.Endpoint, Model: id, MaxTokens: selectDefaultMaxTokens(rt, f),
		Thinking: anthropic.Thinking(f.thinkingStyle), Efforts: f.efforts,
		Bearer: rt.usesBearerToken(), Vertex: r.buildVertexConfig(rt),
	}
	if len(f.efforts) > 0 && !slices.Contains(f.efforts, llm.EffortOff) {
		config.Thinking = anthropic.ThinkingAlways
	}
	if rt.name == bedrockName {
		config.Bedrock = &cloud.Bedrock{Getenv: r.Getenv, Mantle: r.isVariableTrue(mantleVariable)}
	}
	return anthropic.New(config)
}

func (r *Resolver) buildVertexConfig(rt route) *cloud.Vertex {
	if rt.name != vertexName {
		return nil
	}
	project, _ := r.findFirstVariable([]string{"ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"})
	region, _ := r.findFirstVariable([]string{"CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"})
	return &cloud.Vertex{Project: project, Region: region, Getenv: r.Getenv}
}

// hintingProvider is a provider that passes its errors through a function that adds a hint.
type hintingProvider struct {
	llm.Provider
	addHint func(error) error
}

func (p hintingProvider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	reply, err := p.Provider.Stream(ctx, req, onDelta)
	if err != nil && ctx.Err() == nil {
		err = p.addHint(err)
	}
	return reply, err
}

// addAuthHint appends to an authentication error the source of the rejected key, or
// instructions for setting one.
func (rt route) addAuthHint(err error) error {
	authError, ok := errors.AsType[*llm.Error](err)
	if !ok || authError.Kind != llm.Unauthenticated {
		return err
	}
	hintedError := *authError
	if rt.APIKey == "" {
		hintedError.Message += " (" + rt.describeKeyFix() + ")"
	} else {
		hintedError.Message += " (the API key came from " + rt.keySource + ")"
	}
	return &hintedError
}
