package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/llm"
)

const suggestedTag = "qwen3:4b-instruct"

// detectOllama returns a route to the native API if the server is Ollama, and rt otherwise. Ollama's
// compatibility APIs truncate the context without an error.
func detectOllama(ctx context.Context, rt route, id string) route {
	mayBeOllama := parseURL(rt.BaseURL).Port() == ollamaPort || strings.Contains(id, ":") && isLocalNetwork(rt.BaseURL)
	if !mayBeOllama || rt.api == Ollama || rt.isCloud() {
		return rt
	}
	nativeRoute := rt
	nativeRoute.api = Ollama
	nativeRoute.selfHosted = true
	nativeRoute.hostsOpenModels = true
	nativeRoute.BaseURL = withAPIPath(rt.BaseURL, nativeRoute.providerPreset)
	var reply struct{ Version string }
	if fetchMetadata(ctx, nativeRoute, "/api/version", nil, &reply) != nil || reply.Version == "" {
		return rt
	}
	return nativeRoute
}

// listOllamaModels returns the installed models, newest first. Cloud-hosted models have a nil price.
func listOllamaModels(ctx context.Context, rt route) ([]servedModel, error) {
	var reply struct {
		Models []struct {
			Name       string
			RemoteHost string `json:"remote_host"`
		}
	}
	if err := fetchMetadata(ctx, rt, rt.getListingPath(), nil, &reply); err != nil {
		return nil, err
	}
	var models []servedModel
	for _, model := range reply.Models {
		models = append(models, servedModel{model.Name, modelInfo{price: getOllamaPrice(rt, model.RemoteHost)}})
	}
	return models, nil
}

func getOllamaPrice(rt route, remoteHost string) *llm.Price {
	if remoteHost != "" || parseURL(rt.BaseURL).Hostname() == "ollama.com" {
		return nil
	}
	return &llm.Price{}
}

// findOllamaModel returns the metadata of the model id. If id is empty, it selects the newest local
// model that supports tools, or else the newest local chat model.
func (r *Resolver) findOllamaModel(ctx context.Context, rt route, id string) (servedModel, error) {
	if id != "" {
		return r.fetchOllamaModel(ctx, rt, id)
	}
	installedModels, err := listOllamaModels(ctx, rt)
	if err != nil {
		return servedModel{}, err
	}
	var chatOnlyModels []servedModel
	for _, candidate := range installedModels {
		if candidate.price == nil {
			continue
		}
		model, err := r.fetchOllamaModel(ctx, rt, candidate.id)
		if err == nil && !model.report.needsGrammar {
			return model, nil
		} else if err == nil {
			chatOnlyModels = append(chatOnlyModels, model)
		}
	}
	if len(chatOnlyModels) == 0 {
		return servedModel{}, agent.Fail(agent.NoModels, "Ollama at %s has no chat model: try `ollama pull %s`", rt.redactedURL(), suggestedTag)
	}
	return chatOnlyModels[0], nil
}

type ollamaShowResponse struct {
	Capabilities []string
	Parameters   string
	RemoteHost   string                     `json:"remote_host"`
	Info         map[string]json.RawMessage `json:"model_info"`
}

func (r *Resolver) fetchOllamaModel(ctx context.Context, rt route, id string) (servedModel, error) {
	body, _ := json.Marshal(map[string]string{"model": id})
	var showResponse ollamaShowResponse
	err := fetchMetadata(ctx, rt, "/api/show", body, &showResponse)
	if failure, ok := errors.AsType[*llm.Error](err); ok && failure.Status == http.StatusNotFound {
		return servedModel{}, agent.Fail(agent.NoModels, "Ollama at %s has no model %q: run `ollama pull %s`", rt.redactedURL(), id, id)
	} else if err != nil {
		return servedModel{}, err
	}
	// Older servers report no capabilities, in which case all are assumed.
	lacksCapability := func(capability string) bool {
		return len(showResponse.Capabilities) > 0 && !slices.Contains(showResponse.Capabilities, capability)
	}
	if lacksCapability("completion") {
		return servedModel{}, agent.Fail(agent.BadUsage, "%s is not a chat model; `errand models` lists the available models", id)
	}
	info := modelInfo{price: getOllamaPrice(rt, showResponse.RemoteHost), textOnly: lacksCapability("vision")}
	info.report.needsGrammar = lacksCapability("tools")
	info.report.parameterCount, _ = strconv.ParseInt(string(showResponse.Info["general.parameter_count"]), 10, 64)
	if lacksCapability("thinking") {
		info.thinkingStyle = thinkingNone
	}
	// Ollama's default context window is too small for an agent, and the model's maximum may not fit
	// in memory.
	envWindow, _ := strconv.Atoi(r.Getenv("OLLAMA_CONTEXT_LENGTH"))
	requestedWindow := cmp.Or(showResponse.getModelfileContextLength(), max(envWindow, 0), llamaserver.DefaultContextWindow)
	info.contextWindow = cmp.Or(showResponse.getContextLength(), requestedWindow)
	if info.price != nil {
		info.contextWindow = min(info.contextWindow, requestedWindow)
	}
	return servedModel{id, info}, nil
}

func (s ollamaShowResponse) getContextLength() int {
	architecture := strings.Trim(string(s.Info["general.architecture"]), `"`)
	contextWindow, _ := strconv.Atoi(string(s.Info[architecture+".context_length"]))
	return contextWindow
}

func (s ollamaShowResponse) getModelfileContextLength() int {
	for line := range strings.Lines(s.Parameters) {
		if value, ok := strings.CutPrefix(line, "num_ctx "); ok {
			contextWindow, _ := strconv.Atoi(strings.TrimSpace(value))
			return contextWindow
		}
	}
	return 0
}
