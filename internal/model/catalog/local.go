package catalog

import (
	"cmp"
	"context"
	"errors"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/openai"
)

// openLocalModel starts llama-server for the model id. The server runs until [Resolver.Close].
func (r *Resolver) openLocalModel(ctx context.Context, id string, contextWindow int) (llm.Model, error) {
	id = cmp.Or(id, llamaserver.DefaultModel)
	if model, isRunning := r.models[localName+"/"+id]; isRunning {
		return model, nil
	}
	runner := r.Local
	runner.Getenv = r.Getenv
	server, err := runner.Start(ctx, id, contextWindow)
	if err != nil {
		return llm.Model{}, classifyLocalError(err)
	}
	r.servers = append(r.servers, server)

	rt, err := r.resolveRoute(providerPreset{
		name: localName, api: Chat, url: server.URL, hostsOpenModels: true, selfHosted: true, isKeyless: true,
		chatOptions: openai.ChatConfig{Effort: openai.EffortTemplate},
	})
	if err != nil {
		return llm.Model{}, err
	}
	rt.APIKey = server.Key
	rt.keySource = "this run"
	model, err := r.openServedModel(ctx, rt, id, 0)
	if err != nil {
		return llm.Model{}, server.ExplainError(err)
	}
	model.Provider = hintingProvider{model.Provider, server.ExplainError}
	return model, nil
}

// classifyLocalError converts the llamaserver errors that a user can fix to an [agent.Failure].
func classifyLocalError(err error) error {
	switch {
	case errors.Is(err, llamaserver.ErrNoServer):
		return agent.Fail(agent.NoModels, "%v", err)
	case errors.Is(err, llamaserver.ErrNoModel):
		return agent.Fail(agent.BadUsage, "%v", err)
	}
	return err
}
