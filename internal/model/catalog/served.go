package catalog

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/openai"
)

// servedModel is a model's ID and the metadata that its server reports.
type servedModel struct {
	id string
	modelInfo
}

// openServedModel builds a model from the server's metadata. If id is empty, it selects the server's
// default model.
func (r *Resolver) openServedModel(ctx context.Context, rt route, id string, contextWindow int) (llm.Model, error) {
	findModel := findCompatibleModel
	if rt.api == Ollama {
		findModel = r.findOllamaModel
	}
	model, err := findModel(ctx, rt, id)
	if err != nil {
		return llm.Model{}, cmp.Or(ctx.Err(), rt.addAuthHint(err))
	}
	return r.buildServedModel(rt, model, contextWindow), nil
}

func (r *Resolver) buildServedModel(rt route, model servedModel, contextWindow int) llm.Model {
	if model.report.isLlamaCpp {
		rt.chatOptions.Effort = openai.EffortTemplate
	}
	return r.buildModel(rt, model.id, model.modelInfo, contextWindow)
}

// detectLlamaCpp builds the model from the server's report if the generic Chat
// Completions provider points to llama.cpp on a private address.
func (r *Resolver) detectLlamaCpp(ctx context.Context, rt route, id string, contextWindow int) (llm.Model, bool) {
	if rt.name != compatName || rt.api != Chat || !isLocalNetwork(rt.BaseURL) {
		return llm.Model{}, false
	}
	model, err := findCompatibleModel(ctx, rt, id)
	if err != nil || !model.report.isLlamaCpp {
		return llm.Model{}, false
	}
	return r.buildServedModel(rt, model, contextWindow), true
}

func listServedModels(ctx context.Context, rt route) ([]servedModel, error) {
	if rt.api == Ollama {
		return listOllamaModels(ctx, rt)
	}
	return listCompatibleModels(ctx, rt)
}

func listCompatibleModels(ctx context.Context, rt route) ([]servedModel, error) {
	var reply struct {
		Data []struct {
			ID            string
			MaxModelLen   int `json:"max_model_len"`  // vLLM
			ContextLength int `json:"context_length"` // gateways
			Meta          struct {
				ParameterCount int64 `json:"n_params"`
			} // llama.cpp
		}
	}
	if err := fetchMetadata(ctx, rt, rt.getListingPath(), nil, &reply); err != nil {
		return nil, err
	}
	var models []servedModel
	for _, model := range reply.Data {
		if !strings.Contains(model.ID, "embed") {
			models = append(models, servedModel{model.ID, modelInfo{
				contextWindow: cmp.Or(model.MaxModelLen, model.ContextLength),
				price:         rt.getDefaultPrice(),
				report:        serverReport{parameterCount: model.Meta.ParameterCount},
			}})
		}
	}
	return models, nil
}

func (p providerPreset) getDefaultPrice() *llm.Price {
	if p.selfHosted {
		return &llm.Price{}
	}
	return nil
}

// findCompatibleModel returns the metadata of a model on a Chat Completions server. It accepts an
// unlisted id, because llama.cpp serves its model under any name.
func findCompatibleModel(ctx context.Context, rt route, id string) (servedModel, error) {
	models, err := listCompatibleModels(ctx, rt)
	if isFatalProbeError(err) {
		return servedModel{}, err
	}
	model := servedModel{id, modelInfo{price: rt.getDefaultPrice()}}
	switch i := slices.IndexFunc(models, func(m servedModel) bool { return m.id == id }); {
	case i >= 0:
		model = models[i]
	case id != "" && len(models) == 1:
		model.report = models[0].report
	case id == "" && (len(models) == 1 || len(models) > 1 && rt.selfHosted):
		model = models[0]
	case id == "" && len(models) == 0:
		return servedModel{}, agent.Fail(agent.NoModels, "the server at %s lists no model: specify one with --model", rt.redactedURL())
	case id == "":
		return servedModel{}, agent.Fail(agent.BadUsage, "the server at %s has %d models: choose one, such as --model %s/%s",
			rt.redactedURL(), len(models), rt.name, models[0].id)
	}
	switch {
	case rt.name == "lmstudio":
		fetchLMStudioContextLength(ctx, rt, &model)
	case model.contextWindow == 0:
		fetchLlamaCppProps(ctx, rt, &model)
	}
	return model, ctx.Err()
}

// fetchLlamaCppProps updates model from llama.cpp's /props endpoint. If the request fails, as it does
// on other servers, model is unchanged.
func fetchLlamaCppProps(ctx context.Context, rt route, model *servedModel) {
	var props struct {
		Settings struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
		Modalities *struct{ Vision bool }
		Caps       *struct {
			Tools bool `json:"supports_tools"`
			Calls bool `json:"supports_tool_calls"`
		} `json:"chat_template_caps"`
	}
	if fetchMetadata(ctx, rt.withoutVersionPath(), "/props?model="+url.QueryEscape(model.id), nil, &props) == nil {
		model.contextWindow = props.Settings.Window
		model.textOnly = props.Modalities != nil && !props.Modalities.Vision
		model.report.isLlamaCpp = props.Settings.Window > 0
		model.report.needsGrammar = props.Caps != nil && (!props.Caps.Tools || !props.Caps.Calls)
	}
}

func fetchLMStudioContextLength(ctx context.Context, rt route, model *servedModel) {
	var reply struct {
		Window int `json:"loaded_context_length"`
	}
	if fetchMetadata(ctx, rt.withoutVersionPath(), "/api/v0/models/"+url.PathEscape(model.id), nil, &reply) == nil {
		model.contextWindow = reply.Window
	}
}
