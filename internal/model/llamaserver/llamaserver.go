// Package llamaserver runs an open-weight model locally. It downloads the weights and serves them with
// llama.cpp's llama-server for the duration of a run.
package llamaserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/process/tail"
	"github.com/errand/errand/llm"
)

const (
	// DefaultModel has an open license, supports tool calls and generates no reasoning tokens. Its
	// weights take 2.5 GB, which fits a laptop or a CI runner.
	DefaultModel = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
	// DefaultContextWindow is the default context size in tokens, chosen to fit in a laptop's memory.
	DefaultContextWindow = 32768

	serverProgram = "llama-server"
	startTimeout  = 10 * time.Minute
)

// Errors that the user can fix. They are returned wrapped, so compare them with errors.Is.
var (
	ErrNoServer = errors.New("local models require llama.cpp's " + serverProgram + " on PATH")
	ErrNoModel  = errors.New("no such model")
)

// Runner starts local models.
type Runner struct {
	// Launcher must not be sandboxed, because errand connects to the server's port.
	Launcher process.Launcher
	Getenv   func(string) string
	// Dir is the base directory for relative model paths.
	Dir string
	// CacheDir is errand's cache directory. Weights are stored in its "models" subdirectory.
	CacheDir string
	// Progress, if set, is called up to 10 times per second during a download. In the final call,
	// Done equals Total.
	Progress func(Progress)
}

// Progress is the state of a download, in bytes.
type Progress struct {
	File        string
	Done, Total int64
}

// Server is a running llama-server process. It listens on loopback and requires Key as the API key.
type Server struct {
	URL, Key string

	process    process.Process
	log        tail.Buffer
	exitSignal chan struct{}
	exitCode   int
}

// Start starts llama-server and returns when the model has loaded. name is a GGUF file path or a
// Hugging Face repository. If contextWindow is 0, the context window is the smaller of DefaultContextWindow
// and the model's training context length. The caller must call Stop.
func (r Runner) Start(ctx context.Context, name string, contextWindow int) (*Server, error) {
	// Check before starting a multi-gigabyte download.
	if err := CheckInstalled(r.Getenv); err != nil {
		return nil, err
	}
	weights, err := r.resolveWeights(ctx, name)
	if err != nil {
		return nil, err
	}
	contextLength, err := readContextLength(weights)
	if err != nil {
		return nil, err
	}
	contextWindow = cmp.Or(contextWindow, min(contextLength, DefaultContextWindow), DefaultContextWindow)
	address, err := findFreeAddress()
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + address.String(), Key: rand.Text(), exitSignal: make(chan struct{})}
	s.process, err = r.Launcher.Start(process.Spec{
		Argv: []string{
			serverProgram, "--model", weights, "--host", address.IP.String(), "--port", strconv.Itoa(address.Port),
			"--ctx-size", strconv.Itoa(contextWindow), "--parallel", "1", "--jinja", "--no-webui",
		},
		// Pass the key in the environment, because other users can read the command line.
		Env:    []string{"LLAMA_API_KEY=" + s.Key},
		Stdout: &s.log, Stderr: &s.log,
	})
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", serverProgram, err)
	}
	go func() {
		s.exitCode, _ = s.process.Wait()
		close(s.exitSignal)
	}()
	if err := s.waitUntilLoaded(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// CheckInstalled returns ErrNoServer, wrapped with installation instructions, if llama-server is not
// on PATH.
func CheckInstalled(getenv func(string) string) error {
	if _, err := process.LookPath([]string{"PATH=" + getenv("PATH")}, serverProgram); err != nil {
		return fmt.Errorf("%w: install it with `brew install llama.cpp`, `winget install llama.cpp` or `conda install llama.cpp`", ErrNoServer)
	}
	return nil
}

func findFreeAddress() (*net.TCPAddr, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("finding a port for %s: %w", serverProgram, err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr), nil
}

func (s *Server) waitUntilLoaded(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout,
		fmt.Errorf("timed out after %v waiting for %s to load the model: try a smaller model", startTimeout, serverProgram))
	defer cancel()
	pollTicker := time.NewTicker(25 * time.Millisecond)
	defer pollTicker.Stop()
	for !s.isHealthy(ctx) {
		select {
		case <-s.exitSignal:
			return s.newExitError()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-pollTicker.C:
		}
	}
	return nil
}

func (s *Server) isHealthy(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/health", nil)
	if err != nil {
		return false
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode == http.StatusOK
}

// Stop terminates the server and waits for it to exit.
func (s *Server) Stop() {
	s.process.Stop()
	<-s.exitSignal
}

// ExplainError returns a non-retryable error with the server's exit code if err is a connection error
// and the server has exited. Otherwise it returns err.
func (s *Server) ExplainError(err error) error {
	if failure, ok := errors.AsType[*llm.Error](err); !ok || !failure.Retryable() || failure.Status != 0 {
		return err
	}
	select {
	case <-s.exitSignal:
		return s.newExitError()
	case <-time.After(time.Second): // the sockets close before Wait returns
		return err
	}
}

func (s *Server) newExitError() error {
	const sigkillExitCode = 128 + 9
	message := fmt.Sprintf("%s exited with code %d", serverProgram, s.exitCode)
	if s.exitCode == sigkillExitCode {
		message += " (probably out of memory: try a smaller model or --context-window)"
	}
	return &llm.Error{Kind: llm.Rejected, Message: message + s.log.FormatErrorSuffix()}
}
