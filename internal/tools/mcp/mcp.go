// Package mcp connects to Model Context Protocol servers and offers their tools.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/tool"
)

// Options configures [Start].
type Options struct {
	Servers map[string]ServerConfig
	// Launcher starts stdio servers in Dir, with Env and then their own variables added.
	Launcher process.Launcher
	Dir      string
	Env      []string
	// LookupEnv resolves ${VAR} references. Unlike Env it may return secrets, because the
	// configuration names them explicitly.
	LookupEnv func(name string) (string, bool)
	// Roots lists the workspace directories, for servers that set ServerConfig.Roots.
	Roots []string
	// Relay transports messages to servers of type "sdk".
	Relay Relay
	// StartupTimeout is the timeout for starting each server. Zero means 30 seconds.
	StartupTimeout time.Duration
	// Version is the errand version that is reported to servers.
	Version string
	// Warn, if not nil, receives warnings about unset variables and failed optional servers.
	Warn func(text string)
}

// Relay sends a JSON-RPC message to the named server in an SDK host and returns the response. Its
// result is ignored for notifications.
type Relay func(ctx context.Context, server string, message json.RawMessage) (json.RawMessage, error)

// TimeoutError reports that a server exceeded Options.StartupTimeout.
type TimeoutError struct {
	// Step is "mcp:NAME:initialize" or "mcp:NAME:tools/list".
	Step    string
	Timeout time.Duration
	// output is the tail of the server's log.
	output string
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("timed out after %s at step %s (increase the startupTimeout setting)%s", e.Timeout, e.Step, e.output)
}

// Status is a server's entry in the init line.
type Status struct {
	Name string `json:"name"`
	// Status is "connected", "failed" or "disabled".
	Status string `json:"status"`
}

// Servers manages the MCP servers of one run.
type Servers struct {
	servers  []*serverClient
	statuses []Status
	tools    []tool.Tool
}

// Start connects to opts.Servers concurrently. ctx applies only to startup. On error no server is
// left running; otherwise the caller must call [Servers.Close].
func Start(ctx context.Context, opts Options) (*Servers, error) {
	s := &Servers{}
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	if opts.LookupEnv == nil {
		opts.LookupEnv = func(string) (string, bool) { return "", false }
	}
	opts.StartupTimeout = cmp.Or(opts.StartupTimeout, 30*time.Second)
	for _, name := range slices.Sorted(maps.Keys(opts.Servers)) {
		config, unsetNames := opts.Servers[name].expandVariables(opts.LookupEnv)
		slices.Sort(unsetNames)
		if len(unsetNames) > 0 && !config.Disabled {
			opts.Warn(fmt.Sprintf("MCP server %q references unset environment variables: %s", name, strings.Join(slices.Compact(unsetNames), ", ")))
		}
		s.servers = append(s.servers, &serverClient{name: name, config: config})
	}
	if err := s.connectAll(ctx, opts); err != nil {
		_ = s.Close()
		return nil, err
	}
	usedNames := map[string]bool{}
	for _, server := range s.servers {
		status := "connected"
		if server.config.Disabled {
			status = "disabled"
		} else if server.startErr != nil {
			status = "failed"
			opts.Warn(fmt.Sprintf("continuing without optional %v", server.startErr))
		}
		s.statuses = append(s.statuses, Status{server.name, status})
		s.tools = append(s.tools, server.adaptTools(usedNames)...)
	}
	slices.SortFunc(s.tools, func(a, b tool.Tool) int { return strings.Compare(a.Name, b.Name) })
	return s, nil
}

// connectAll starts the enabled servers, and cancels the others when a required server fails.
func (s *Servers) connectAll(ctx context.Context, opts Options) error {
	ctx, cancelStartup := context.WithCancelCause(ctx)
	defer cancelStartup(nil)
	var startGroup sync.WaitGroup
	for _, server := range s.servers {
		if server.config.Disabled {
			continue
		}
		startGroup.Go(func() {
			if err := server.start(ctx, opts); err != nil {
				server.startErr = fmt.Errorf("MCP server %q: %w", server.name, err)
				if !server.config.Optional {
					cancelStartup(fmt.Errorf("%w\nTo continue without it, set \"optional\": true, or pass --no-mcp", server.startErr))
				}
			}
		})
	}
	startGroup.Wait()
	return context.Cause(ctx)
}

// Statuses returns the status of each server, sorted by name.
func (s *Servers) Statuses() []Status { return s.statuses }

// Tools returns every tool, sorted by name. Filter them, then call [Offer].
func (s *Servers) Tools() []tool.Tool { return slices.Clone(s.tools) }

// Close stops the servers. Their remaining child processes are terminated when Options.Launcher is
// closed.
func (s *Servers) Close() error {
	var closeGroup sync.WaitGroup
	for _, server := range s.servers {
		closeGroup.Go(server.close)
	}
	closeGroup.Wait()
	return nil
}
