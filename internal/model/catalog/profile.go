package catalog

import (
	"cmp"
	"context"

	"github.com/errand/errand/internal/model/toolrepair"
	"github.com/errand/errand/llm"
)

const (
	// smallModelParameters is the parameter count below which a model gets llm.ProfileSmall.
	smallModelParameters = 5e9
	// selfHostedMaxTokens is the initial output limit on a self-hosted server,
	// which would otherwise generate until the context window is full.
	selfHostedMaxTokens = 8192
)

// serverReport is what a server reports about one of its models.
type serverReport struct {
	// parameterCount is zero if the server does not report it.
	parameterCount int64
	// needsGrammar is set if the chat template cannot render both tool
	// definitions and tool calls.
	needsGrammar bool
	// isLlamaCpp is set if the server answered llama.cpp's /props route.
	isLlamaCpp bool
}

// selectProfile returns the profile that the settings force, or else the one
// that follows from the provider and the server's report.
func (r *Resolver) selectProfile(rt route, report serverReport) llm.Profile {
	switch {
	case r.Settings.Profile != "":
		return r.Settings.Profile
	case report.parameterCount > 0 && report.parameterCount < smallModelParameters:
		return llm.ProfileSmall
	case rt.hostsOpenModels:
		return llm.ProfileOpen
	}
	return llm.ProfileStandard
}

// applyProfile sets the profile and output limits of model, and wraps its
// provider with the help that needs no access to the workspace.
func (r *Resolver) applyProfile(model llm.Model, rt route, report serverReport) llm.Model {
	model.Profile = r.selectProfile(rt, report)
	isSmall := model.Profile == llm.ProfileSmall
	if model.Window > 0 && model.MaxOutput == 0 && (rt.selfHosted || report.isLlamaCpp) {
		model.DefaultMaxTokens = min(selfHostedMaxTokens, model.Window/4)
		model.MaxOutput = model.Window / 2
	}
	if isSmall || report.isLlamaCpp {
		model.Provider = reasoningLimiter{provider: model.Provider, isOffByDefault: isSmall, hasBudget: report.isLlamaCpp}
	}
	if report.needsGrammar {
		model.Provider = toolrepair.WithGrammar(model.Provider)
	}
	if report.needsGrammar || isSmall {
		model.Provider = toolrepair.WithoutLineNumbers(model.Provider)
	}
	if model.Profile.IsOpen() {
		model.Provider = toolrepair.WithRepair(model.Provider)
	}
	return model
}

// reasoningLimiter bounds the reasoning of open models, whose templates have
// only an on and off switch.
type reasoningLimiter struct {
	provider       llm.Provider
	isOffByDefault bool
	// hasBudget is set if the server implements llm.Request.ReasoningBudget.
	hasBudget bool
}

func (l reasoningLimiter) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	limitedRequest := *req
	if l.isOffByDefault {
		limitedRequest.Reasoning = cmp.Or(req.Reasoning, llm.EffortOff)
	}
	if l.hasBudget {
		limitedRequest.ReasoningBudget = getReasoningBudget(limitedRequest.Reasoning, req.MaxTokens)
	}
	return l.provider.Stream(ctx, &limitedRequest, onDelta)
}

// getReasoningBudget returns the reasoning tokens for effort, leaving at least
// half of maxTokens, if that is set, for the reply. Zero means no budget.
func getReasoningBudget(effort llm.Effort, maxTokens int) int {
	budget := 2048
	switch effort {
	case llm.EffortOff:
		return 0
	case llm.EffortLow:
		budget = 512
	case llm.EffortHigh:
		budget = 4096
	case llm.EffortXHigh, llm.EffortMax:
		budget = 16384
	}
	return min(budget, cmp.Or(maxTokens/2, budget))
}
