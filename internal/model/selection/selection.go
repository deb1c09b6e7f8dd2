// Package selection resolves the models of one agent: the main model, the fallback
// models, the advisor, and the roles of the model "auto".
package selection

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/llm"
)

// Config names the models to resolve.
type Config struct {
	// Custom models are matched by name before Resolver is consulted.
	Custom   []llm.Model
	Resolver *catalog.Resolver
	// SessionModel, if set, is tried as the main model before Default.
	Default, SessionModel string
	Fallbacks             []string
	// Advisor is a model name, "off" or empty.
	Advisor string
	// RequirePrice rejects models without a price, which would bypass a cost limit.
	RequirePrice bool
	Warn         func(string)
}

// Set holds the models of one agent. It is read-only.
type Set struct {
	// Main is the initial model of the main conversation, and MainName the name that resolves to it.
	Main      llm.Model
	MainName  string
	Fallbacks []string
	// Advisor is nil if there is none.
	Advisor *llm.Model
	// Cheap and Strongest are set only for the model "auto", and only if they differ from Main.
	Cheap, Strongest *llm.Model
	// Resolve returns the model with a name. It may start a local server.
	Resolve func(ctx context.Context, name string) (llm.Model, error)
}

// NewFixedSet returns a set in which every name resolves to model.
func NewFixedSet(model llm.Model, hasAdvisor bool) *Set {
	modelSet := &Set{Main: model, Resolve: func(context.Context, string) (llm.Model, error) { return model, nil }}
	if hasAdvisor {
		modelSet.Advisor = &model
	}
	return modelSet
}

// ResolveSet resolves the models that c names. The caller closes c.Resolver.
func ResolveSet(ctx context.Context, c Config) (modelSet *Set, err error) {
	modelSet = &Set{Fallbacks: c.Fallbacks, Resolve: c.resolveModel}
	modelSet.Main, modelSet.MainName, err = c.resolveMain(ctx)
	if err != nil {
		return nil, err
	}
	modelSet.Cheap, modelSet.Strongest, err = c.resolveRoles(ctx, modelSet.Main)
	if err != nil {
		return nil, err
	}
	if err := c.validateFallbacks(ctx); err != nil {
		return nil, err
	}
	modelSet.Advisor, err = c.resolveAdvisor(ctx)
	if err != nil {
		return nil, err
	}
	return modelSet, nil
}

// WithMain returns a copy of s whose main model is model.
func (s Set) WithMain(model llm.Model) *Set {
	s.Main = model
	return &s
}

func (c *Config) resolveModel(ctx context.Context, name string) (model llm.Model, err error) {
	if i := slices.IndexFunc(c.Custom, func(customModel llm.Model) bool { return customModel.Name == name }); i >= 0 {
		model = c.Custom[i]
	} else {
		model, err = c.Resolver.Resolve(ctx, name)
		if err != nil {
			return model, catalog.ToFailure(ctx, err)
		}
	}
	if c.RequirePrice && model.Price == nil {
		return model, agent.Fail(agent.BadUsage, `a cost limit requires a price, and the price of %s is unknown; check the name with errand models, add it under "prices" in the settings, or use budget.tokens`, model.Name)
	}
	return model, nil
}

// resolveMain falls back to the default model, with a warning, if the session's model is unavailable.
func (c *Config) resolveMain(ctx context.Context) (model llm.Model, name string, err error) {
	var sessionErr error
	if c.SessionModel != "" {
		c.Resolver.Main = c.SessionModel // the contextWindow setting applies to the main model
		c.Resolver.UnpinModel(c.SessionModel)
		model, sessionErr = c.resolveModel(ctx, c.SessionModel)
		if sessionErr == nil || ctx.Err() != nil {
			return model, c.SessionModel, sessionErr
		}
	}
	c.Resolver.Main = c.Default
	model, err = c.resolveModel(ctx, c.Default)
	if sessionErr == nil {
		return model, c.Default, err
	}
	if err != nil {
		return model, "", sessionErr
	}
	c.Warn(fmt.Sprintf("the session's model %s is unavailable, so this run uses %s: %v", c.SessionModel, model.Name, sessionErr))
	return model, c.Default, nil
}

func (c *Config) resolveRoles(ctx context.Context, mainModel llm.Model) (cheapModel, strongestModel *llm.Model, err error) {
	if !strings.EqualFold(c.Default, catalog.Auto) {
		return nil, nil, nil
	}
	roles, err := c.Resolver.Roles(ctx)
	if err != nil {
		return nil, nil, catalog.ToFailure(ctx, err)
	}
	resolveUnlessMain := func(name string) (*llm.Model, error) {
		model, err := c.resolveModel(ctx, name)
		if err != nil || model.Name == mainModel.Name {
			return nil, err
		}
		return &model, nil
	}
	cheapModel, err = resolveUnlessMain(roles.Cheap)
	if err != nil {
		return nil, nil, err
	}
	strongestModel, err = resolveUnlessMain(roles.Strongest)
	return cheapModel, strongestModel, err
}

// validateFallbacks reports an invalid name or a missing key at start-up instead of during an
// outage. An unreachable fallback is not an error. Local models are skipped, because resolving one starts a server.
func (c *Config) validateFallbacks(ctx context.Context) error {
	for _, name := range c.Fallbacks {
		if provider, _, _ := strings.Cut(name, "/"); provider == "local" {
			continue
		}
		_, err := c.resolveModel(ctx, name)
		if failure := agent.FailureOf(ctx, err); failure != nil && (failure.Reason == agent.BadUsage || failure.Reason == agent.NotAuthenticated) {
			return agent.Fail(failure.Reason, "--fallback-model: %v", err)
		}
	}
	return nil
}

// resolveAdvisor fails only for a usage error. An unavailable advisor produces a warning.
func (c *Config) resolveAdvisor(ctx context.Context) (*llm.Model, error) {
	if c.Advisor == "" || strings.EqualFold(c.Advisor, "off") {
		return nil, nil
	}
	model, err := c.resolveModel(ctx, c.Advisor)
	switch failure := agent.FailureOf(ctx, err); {
	case failure == nil:
		return &model, nil
	case failure.Reason == agent.BadUsage:
		return nil, agent.Fail(agent.BadUsage, "--advisor: %v", err)
	}
	c.Warn("continuing without the advisor: " + err.Error())
	return nil, nil
}

// NewDownloadNotice returns the notice that reports the progress of a model download.
func NewDownloadNotice(p llamaserver.Progress) agent.Notice {
	const (
		barWidth      = 24
		maxNameLength = 60
		megabyte      = 1e6
	)
	if p.Done == p.Total {
		return agent.Notice{Kind: agent.Warning, Text: fmt.Sprintf("downloaded %s (%.0f MB)", p.File, float64(p.Total)/megabyte)}
	}
	filledWidth := int(min(barWidth*p.Done/max(p.Total, 1), barWidth))
	progressBar := strings.Repeat("█", filledWidth) + strings.Repeat("░", barWidth-filledWidth)
	text := fmt.Sprintf("%s %.0f of %.0f MB, %s", progressBar, float64(p.Done)/megabyte, float64(p.Total)/megabyte, sanitize.Line(p.File, maxNameLength))
	return agent.Notice{Kind: agent.Progress, Text: text}
}
