package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/frontend/server"
	"github.com/errand/errand/permission"
)

const serveExamples = `  errand serve --max-cost 2 --total-cost 50
  errand serve --permission-mode supervise --approvals
  curl -N localhost:7433/v1/runs -H "Authorization: Bearer $TOKEN" \
    -H "Accept: text/event-stream" -d '{"prompt":"fix the failing test"}'`

// serveCommand contains the flag values of "errand serve".
type serveCommand struct {
	*app
	server.Config
	address   string
	totalCost float64
}

func (a *app) newServeCommand() *cobra.Command {
	s := &serveCommand{app: a, address: "127.0.0.1:7433"}
	cmd := &cobra.Command{
		Use: "serve", Short: "Run tasks for HTTP clients", Example: serveExamples, Args: cobra.NoArgs,
		Long: "Run tasks for HTTP clients. The run flags set the defaults for each run, and the upper limits for a request.",
		RunE: func(cmd *cobra.Command, _ []string) error { return s.runServer(cmd.Context()) },
	}
	addLocalFlags(cmd, s.listFlags())
	a.addFlags(cmd, listTaskFlags("cwd", "debug", "worktree")...)
	return cmd
}

func (s *serveCommand) listFlags() []flagDef {
	return []flagDef{
		{"listen", "", "HOST:PORT", "Listen address (default 127.0.0.1:7433); port 0 selects a free port", bindParsed(&s.address, parseAddress)},
		{"token-file", "", "PATH", "Read the token from a file instead of " + server.TokenVariable + "; if neither is set, a token is generated", bindString(&s.TokenFile)},
		{"allow-host", "", "NAME", "Also accept this Host header, for example behind a proxy", bindList(&s.AllowedHosts)},
		{"allow-origin", "", "URL", "Allow cross-origin requests from this origin", bindList(&s.AllowedOrigins)},
		{"approvals", "", "", "Allow clients to respond to permission prompts", bindBool(&s.Approvals)},
		{"approvals-for", "", "RULE", "Allow clients to respond to permission prompts for tool calls that match this rule", bindList(&s.ApprovalsFor)},
		{"answer-time", "", "TIME", "Timeout after which a permission prompt is denied (default 10 minutes)", bindParsed(&s.AnswerTimeout, parseDuration)},
		{"offer-model", "", "MODEL", "Allow requests to select this model", bindList(&s.Offers.Models)},
		{"offer-agent", "", "NAME", "Allow requests to select this agent", bindList(&s.Offers.Agents)},
		{"offer-check", "", "CMD", "Allow requests to add this check", bindList(&s.Offers.Checks)},
		{"max-runs", "", "N", "Maximum number of concurrent runs (default 256)", bindPositiveInt(&s.MaxRuns)},
		{"total-cost", "", "USD", "Maximum total cost of all runs in US dollars; --max-cost applies per run", bindParsed(&s.totalCost, parseCost)},
	}
}

// parseAddress defaults a missing host to loopback. net.Listen would bind all interfaces.
func parseAddress(value string) (string, error) {
	if !strings.Contains(value, ":") {
		value = ":" + value
	}
	host, port, err := net.SplitHostPort(value)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("must be an address such as 127.0.0.1:7433, got %q", strings.TrimPrefix(value, ":"))
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func (s *serveCommand) runServer(ctx context.Context) (err error) {
	s.Options, err = s.buildOptions()
	if err != nil {
		return err
	}
	if s.totalCost > 0 {
		s.Options.Budget = agent.NewBudget(nil, agent.Limits{CostUSD: s.totalCost})
	}
	s.Options.Observe = func(event errand.Event) { _ = s.console.Event(event) } // Prints startup warnings.
	generatedToken, err := s.loadToken()
	if err != nil {
		return err
	}
	service, err := server.New(ctx, s.Config)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return fmt.Errorf("%w; select another address with --listen", err)
	}
	defer listener.Close()
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.console.Warn("the address is not loopback, and the token is sent unencrypted; use a TLS reverse proxy")
	}
	if !s.Approvals && s.ApprovalsFor == nil && !s.Options.Auto && (s.Options.PermissionMode == permission.Supervise || len(s.Options.Ask) > 0) {
		s.console.Warn("every permission prompt will be denied; pass --approvals to allow clients to respond")
	}
	err = output.NewLines(s.stdout).Write(output.Kind{Type: "listening"}, struct {
		URL   string `json:"url"`
		Token string `json:"token,omitempty"`
	}{"http://" + listener.Addr().String(), generatedToken})
	if err != nil {
		return newOutputFailure(err)
	}
	return service.Serve(listener)
}

// loadToken sets s.Token from --token-file or the environment, or else generates one.
// It returns the token only if it was generated, in which case the caller must print it.
func (s *serveCommand) loadToken() (generatedToken string, err error) {
	if s.TokenFile != "" {
		s.TokenFile = s.flags.resolvePath(s.TokenFile)
		content, err := textfile.ReadFileOrPipe(s.TokenFile)
		if err != nil {
			return "", newUsageError("--token-file: %v", err)
		}
		s.Token = strings.TrimSpace(string(content))
		return "", nil
	}
	s.Token = strings.TrimSpace(s.getenv(server.TokenVariable))
	if s.Token == "" {
		// On Linux, /dev/stdout resolves to the file that stdout is redirected to, which will contain the token.
		s.TokenFile = "/dev/stdout"
		s.Token = rand.Text()
		generatedToken = s.Token
	}
	return generatedToken, nil
}
