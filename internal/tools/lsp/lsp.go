// Package lsp implements the LSP tool, which queries language servers.
package lsp

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/tool"
)

// Options configures [New].
type Options struct {
	// Servers defines additional servers and overrides built-in ones.
	Servers map[string]ServerConfig
	// Launcher starts the servers. Env is its environment, whose PATH is used to find them.
	Launcher process.Launcher
	Env      []string
	// Root is the workspace root, and Dir the base of relative paths.
	Root, Dir string
	// Home replaces a leading "~" in a path.
	Home string
}

const (
	callTimeout = 90 * time.Second
	editTimeout = 3 * time.Second
	// maxStartCount limits the restarts of a failing server.
	maxStartCount = 3
)

// Servers manages the language servers of one run. It is safe for concurrent use.
type Servers struct {
	opts Options
	// listInstalledServers returns the servers that are on PATH.
	listInstalledServers func() []*installedServer

	mu       sync.Mutex
	isClosed bool
	// runningClients contains the most recent client of each server that was started.
	runningClients map[*installedServer]*serverClient
}

// installedServer is the state of a server across restarts. The lock channel guards the fields
// after it.
type installedServer struct {
	serverDefinition
	lock       chan struct{}
	startCount int
	lastErr    error
}

// New returns the servers for opts. Each server starts on first use.
func New(opts Options) *Servers {
	s := &Servers{opts: opts, runningClients: map[*installedServer]*serverClient{}}
	s.listInstalledServers = sync.OnceValue(func() (servers []*installedServer) {
		for _, server := range mergeServerConfigs(opts.Servers) {
			if server.isInstalled(opts.Env) {
				servers = append(servers, &installedServer{serverDefinition: server, lock: make(chan struct{}, 1)})
			}
		}
		return servers
	})
	return s
}

func (s *Servers) findServerForFile(path string) (*installedServer, error) {
	var supportedExtensions []string
	for _, server := range s.listInstalledServers() {
		if server.handlesFile(path) {
			return server, nil
		}
		supportedExtensions = append(supportedExtensions, server.Extensions...)
	}
	return nil, fmt.Errorf("no language server is installed for %s, only for %s; use Grep", filepath.Base(path), strings.Join(supportedExtensions, " "))
}

// getRunningClient returns the client of server, or nil if it is not running.
func (s *Servers) getRunningClient(server *installedServer) *serverClient {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.runningClients[server]; c != nil && !c.isDisconnected() {
		return c
	}
	return nil
}

// withClient calls useClient with the client of server, after starting it or synchronizing it with the
// disk.
func (s *Servers) withClient(ctx context.Context, call *tool.Call, server *installedServer, useClient func(*serverClient) error) error {
	select {
	case server.lock <- struct{}{}:
		defer func() { <-server.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var err error
	c := s.getRunningClient(server)
	if c != nil {
		err = c.syncWorkspace(ctx, call)
	} else {
		c, err = s.startServer(server)
		if err != nil {
			return err
		}
		err = c.initialize(ctx)
		if err != nil {
			defer c.close()
		}
	}
	if err == nil {
		err = useClient(c)
	}
	if err != nil {
		server.lastErr = c.describeError(err)
		return server.lastErr
	}
	return nil
}

func (s *Servers) startServer(server *installedServer) (*serverClient, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		return nil, process.ErrClosed
	}
	server.startCount++
	if server.startCount > maxStartCount {
		return nil, fmt.Errorf("%s exited repeatedly, so use Grep; last error: %v", server.name, server.lastErr) //nolint:errorlint // it may be nil
	}
	opts := s.opts
	opts.Root = pathutil.ResolveIfExists(opts.Root)
	c, err := launchServer(server.serverDefinition, opts)
	if err != nil {
		server.lastErr = fmt.Errorf("starting %s: %w", server.name, err)
		return nil, server.lastErr
	}
	s.runningClients[server] = c
	return c, nil
}

// HasStarted reports whether any server has been started.
func (s *Servers) HasStarted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.runningClients) > 0
}

// ReportDiagnostics returns the error diagnostics of paths, as text to append to the result of the call
// that changed them. It queries only running servers, for at most editTimeout.
func (s *Servers) ReportDiagnostics(ctx context.Context, call *tool.Call, paths ...string) string {
	if !s.HasStarted() {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	var lines []string
	done := map[string]bool{}
	for _, path := range paths {
		path = pathutil.Resolve(path)
		server, err := s.findServerForFile(path)
		if err != nil || done[path] || s.getRunningClient(server) == nil || call.Hidden(path) {
			continue
		}
		done[path] = true
		q, err := s.newQuery(call, path)
		if err != nil {
			continue // The edit deleted the file.
		}
		_ = s.withClient(ctx, call, server, func(c *serverClient) error { // Missing diagnostics must not fail the edit.
			found, err := q.formatDiagnostics(ctx, c, severityError)
			lines = append(lines, found...)
			return err
		})
	}
	if len(lines) == 0 {
		return ""
	}
	return "Language server diagnostics:\n" + formatLines(lines, 10)
}

// Close stops the servers.
func (s *Servers) Close() error {
	var closeGroup sync.WaitGroup
	defer closeGroup.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	for _, c := range s.runningClients {
		closeGroup.Go(c.close)
	}
	return nil
}
