// Package server implements `errand serve`, an HTTP API that starts runs and streams their events as
// server-sent events. openapi.yaml describes the API.
package server

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/process"
)

// TokenVariable is the environment variable that contains the server's bearer token.
const TokenVariable = "ERRAND_SERVER_TOKEN"

// Config configures a Server.
type Config struct {
	// Options are the defaults for each run and the maximum permissions that a request can have. Limits
	// apply per run, except Budget, which all runs share.
	Options errand.Options
	Offers  Offers
	// Approvals lets clients answer permission prompts, with AnswerTimeout as the timeout. ApprovalsFor does
	// the same, but only for calls that match its rules.
	Approvals     bool
	ApprovalsFor  []string
	AnswerTimeout time.Duration
	// MaxRuns is the maximum number of concurrent runs.
	MaxRuns int

	Token string
	// TokenFile is the path of a file that contains or will contain the token, if any.
	TokenFile string
	// AllowedHosts lists additional allowed Host header values, and AllowedOrigins the CORS origins.
	AllowedHosts, AllowedOrigins []string
}

// Offers lists the models, agents and checks that a request can select in addition to the server's
// defaults. They require an allowlist because each grants access: a model uses an API key and has a
// cost, an agent has allow rules, and a check runs without a permission check.
type Offers struct {
	Models, Agents, Checks []string
}

// Server runs prompts for HTTP clients.
type Server struct {
	// ctx is the parent context of every run. It is canceled when the server stops.
	ctx     context.Context
	stop    context.CancelCauseFunc
	config  Config
	limits  *serverLimits
	runs    runRegistry
	tempDir string
	// interruptedRun is set if shutdown interrupted a run.
	interruptedRun atomic.Bool
}

// New validates config and returns a server. Canceling ctx stops the server and its runs.
func New(ctx context.Context, config Config) (*Server, error) {
	const minTokenLength = 16
	if len(config.Token) < minTokenLength || strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, agent.Fail(agent.BadUsage, "the token must be at least %d ASCII characters, all printable and without spaces; generate one with openssl rand -hex 20", minTokenLength)
	}
	config.AnswerTimeout = cmp.Or(config.AnswerTimeout, 10*time.Minute)
	limits, err := newServerLimits(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	return &Server{
		ctx: ctx, stop: stop, config: config, limits: limits, tempDir: process.Getenv(limits.options.Env, "TMPDIR"),
		runs: runRegistry{maxActive: cmp.Or(config.MaxRuns, 256), maxEnded: 1000, maxEndedBytes: 1 << 30, byID: map[string]*run{}},
	}, nil
}

// Serve handles requests on listener until the server's context is canceled, then waits until every
// run has a result. If a run was interrupted, it returns the context's cause.
func (s *Server) Serve(listener net.Listener) error {
	// shutdownTimeout is how long clients have to read their results during shutdown.
	const shutdownTimeout = 500 * time.Millisecond
	httpServer := &http.Server{
		Handler:     s.requireAuthorization(s.newRouter()),
		ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	defer httpServer.Close()
	serveErr := make(chan error, 1)
	go func() { serveErr <- httpServer.Serve(listener) }()
	select {
	case err := <-serveErr:
		s.stop(agent.Fail(agent.DuringExecution, "the server cannot accept connections: %v", err))
		s.interruptedRun.Store(true)
	case <-s.ctx.Done():
	}

	s.runs.drain()
	defer s.runs.evictAll()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), shutdownTimeout)
	defer cancel()
	_ = httpServer.Shutdown(ctx)
	if s.interruptedRun.Load() {
		return context.Cause(s.ctx)
	}
	return nil
}
