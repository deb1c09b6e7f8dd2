package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/permission"
)

// serverLimits contains the permissions and limits that the server was started with. It builds the
// options of every run from them and from a request, which can only restrict them.
type serverLimits struct {
	// options contains only absolute paths, so it is valid in any working directory.
	options          errand.Options
	effectiveConfig  *effective.Configuration
	offers           Offers
	approvalsEnabled bool
	// backoffs maps each offered model to its shared retry state. The key "" is the server's default
	// model.
	backoffs map[string]*agent.Backoff
}

func newServerLimits(ctx context.Context, serverConfig Config) (*serverLimits, error) {
	c := &serverLimits{options: serverConfig.Options, offers: serverConfig.Offers, backoffs: map[string]*agent.Backoff{}}
	o := &c.options
	c.approvalsEnabled = serverConfig.Approvals || len(serverConfig.ApprovalsFor) > 0
	o.Approvable = serverConfig.ApprovalsFor
	o.Secrets = append(slices.Clip(o.Secrets), serverConfig.Token)
	// Remove every variable that contains the token, so that --pass-env cannot expose it.
	o.Env = slices.DeleteFunc(append([]string{}, o.Env...), func(entry string) bool {
		return strings.HasPrefix(entry, TokenVariable+"=") || strings.Contains(entry, serverConfig.Token)
	})
	if err := c.makeConfigPathsAbsolute(); err != nil {
		return nil, err
	}
	setup, err := errand.Prepare(*o)
	if err != nil {
		return nil, err
	}
	*o = setup.Options()
	c.effectiveConfig = effective.Unseal(setup)
	// Set the mode explicitly, because the default mode differs when permission prompts are enabled.
	o.PermissionMode = cmp.Or(o.PermissionMode, permission.Sandboxed)
	// Evaluating an arbitrary call validates the rest of the configuration without starting a model or a
	// child process.
	for _, name := range append([]string{o.Agent}, c.offers.Agents...) {
		agentOptions := *o
		agentOptions.Agent = name
		if _, err := errand.Judge(ctx, "Read(.)", agentOptions); err != nil {
			return nil, err
		}
	}
	for _, name := range append([]string{""}, c.offers.Models...) {
		c.backoffs[name] = &agent.Backoff{}
	}
	return c, cmp.Or(c.checkConfigPathsProtected(), c.denyTokenFileAccess(serverConfig.TokenFile))
}

func (c *serverLimits) sessionStore() session.Store {
	return session.Store{Dir: c.effectiveConfig.Dirs.State}
}

// prepareRun loads the settings and policy for options, and returns an error if they grant more than
// the server's. The run starts from the returned Setup without reloading them, so a run cannot gain
// permissions from files that an earlier run modified.
func (c *serverLimits) prepareRun(options errand.Options) (*errand.Setup, error) {
	// Keep the server's model setting, because the TUI's /model command updates the settings file.
	model, _ := json.Marshal(c.effectiveConfig.Model) // a string always encodes
	options.Settings = append(slices.Clip(options.Settings), `{"model":`+string(model)+`}`)
	setup, err := errand.Prepare(options)
	if failure, ok := errors.AsType[*agent.Failure](err); ok && failure.Reason == agent.BadUsage {
		return nil, newInvalidRequestError("%s", failure.Message)
	}
	if err == nil {
		err = effective.Unseal(setup).CheckWithin(c.effectiveConfig)
	}
	switch {
	case err == nil:
		return setup, nil
	case options.Dir != c.options.Dir:
		return nil, newWorkingDirError(options.Dir, err.Error())
	}
	return nil, newAPIError(http.StatusServiceUnavailable, "settings_changed",
		"the settings, policy or trust of %s have changed since the server started: %v; review the changes and restart the server", c.effectiveConfig.Root, err)
}

// buildRunOptions returns the server's options restricted by req, or an error if req exceeds the
// server's limits.
func (c *serverLimits) buildRunOptions(req *runRequest) (errand.Options, error) {
	o := c.options
	for _, step := range []func(*errand.Options, *runRequest) error{
		c.restrictPermissions, restrictLimits, c.selectOffered, c.resolveSessionAndDir,
	} {
		if err := step(&o, req); err != nil {
			return o, err
		}
	}
	if o.Budget != nil && o.Budget.Exhausted() != nil {
		return o, newAPIError(http.StatusPaymentRequired, "budget_spent", "the server's --total-cost limit is reached: runs have cost $%.4f; restart the server to reset the total", o.Budget.Spent().CostUSD)
	}
	if req.AppendSystemPrompt != "" {
		o.AppendSystemPrompt = strings.TrimSpace(o.AppendSystemPrompt + "\n" + req.AppendSystemPrompt)
	}
	if req.JSONSchema != nil {
		o.JSONSchema = req.JSONSchema
	}
	o.Intent = cmp.Or(req.Intent, o.Intent)
	return o, nil
}

func (c *serverLimits) restrictPermissions(o *errand.Options, req *runRequest) error {
	mode := cmp.Or(req.Mode, o.PermissionMode)
	modes := permission.Modes()
	switch {
	case slices.Index(modes, mode) > slices.Index(modes, o.PermissionMode):
		return newEscalationError("permission_mode %s is more permissive than the server's mode, %s", mode, o.PermissionMode)
	case req.Questions && !c.approvalsEnabled:
		return newEscalationError("questions is true, but the server does not accept approvals from clients; start the server with --approvals or --approvals-for RULE")
	}
	// Disable --auto if it would approve the calls that the request restricts.
	o.Auto = o.Auto && !req.Questions && mode == o.PermissionMode && len(req.Ask) == 0
	o.PermissionMode = mode
	o.FailOnDenied = o.FailOnDenied || req.FailOnDenied
	o.Deny = slices.Concat(o.Deny, req.Deny)
	o.Ask = slices.Concat(o.Ask, req.Ask)
	return restrictTools(o, req.Tools)
}

// restrictTools sets o.Tools to requestedTools, which must be a subset of it. A nil list means all tools,
// and an empty list means none.
func restrictTools(o *errand.Options, requestedTools []string) error {
	for _, requestedName := range requestedTools {
		name, err := permission.ToolName(requestedName)
		if err != nil {
			return newInvalidRequestError("tools: %.300v", err)
		}
		if o.Tools != nil && !slices.Contains(o.Tools, name) {
			return newEscalationError("the tool %.100s is not in the server's --tools list, %q", name, o.Tools)
		}
	}
	if requestedTools != nil {
		o.Tools = requestedTools
	}
	return nil
}

func restrictLimits(o *errand.Options, req *runRequest) error {
	maxTurns := float64(o.MaxTurns)
	maxSeconds := o.MaxTime.Seconds()
	err := cmp.Or(
		lowerLimit(&maxTurns, req.MaxTurns, "max_turns"),
		lowerLimit(&o.MaxCost, req.MaxCost, "max_cost_usd"),
		lowerLimit(&maxSeconds, req.MaxSeconds, "max_time_seconds"),
	)
	o.MaxTurns = int(maxTurns)
	if req.MaxSeconds != nil {
		o.MaxTime = time.Duration(maxSeconds * float64(time.Second))
	}
	return err
}

// lowerLimit sets *limit to *requestedLimit, which must not exceed it. A zero *limit means unlimited, and a
// nil requestedLimit leaves it unchanged. Errors name field.
func lowerLimit(limit, requestedLimit *float64, field string) error {
	switch {
	case requestedLimit == nil:
	case *requestedLimit <= 0:
		return newInvalidRequestError("%s must be > 0, got %v", field, *requestedLimit)
	case *limit > 0 && *requestedLimit > *limit:
		return newEscalationError("%s must not exceed the server's limit of %v, got %v", field, *limit, *requestedLimit)
	default:
		*limit = *requestedLimit
	}
	return nil
}

// selectOffered sets the model, agent and checks from req. Each must be the server's default or be
// listed in c.offers.
func (c *serverLimits) selectOffered(o *errand.Options, req *runRequest) error {
	defaultModel := o.Model
	if cmp.Or(req.Agent, o.Agent) == "" {
		defaultModel = c.effectiveConfig.Resolver().Main
	}
	err := cmp.Or(
		checkOffered("model", req.Model, defaultModel, c.offers.Models),
		checkOffered("agent", req.Agent, o.Agent, c.offers.Agents),
	)
	for _, check := range req.Checks {
		if err == nil && !slices.Contains(o.Checks, check) {
			err = checkOffered("check", check, "", c.offers.Checks)
			o.Checks = append(slices.Clip(o.Checks), check)
		}
	}
	o.Model = cmp.Or(req.Model, o.Model)
	o.Agent = cmp.Or(req.Agent, o.Agent)
	o.Backoff = cmp.Or(c.backoffs[req.Model], c.backoffs[""])
	return err
}

func checkOffered(kind, name, defaultName string, offeredNames []string) error {
	if name == "" || name == defaultName || slices.Contains(offeredNames, name) {
		return nil
	}
	return newEscalationError("the server does not offer the %s %.100q, only %q; start the server with --offer-%s", kind, name, offeredNames, kind)
}
