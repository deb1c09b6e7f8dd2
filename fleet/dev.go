package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/process/tail"
)

func (a *application) newDevCommand() *cobra.Command {
	var flags workerFlags
	var server devServer
	cmd := &cobra.Command{
		Use: "dev", Short: "Start a Temporal server on loopback and one worker for the current repository", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.repos == nil {
				workingDir, err := os.Getwd()
				if err != nil {
					return err
				}
				root, _ := git.FindRoot(workingDir)
				flags.repos = []string{root}
			}
			r, err := a.newRunner(flags)
			if err != nil {
				return err
			}
			return server.runWithServer(cmd.Context(), a, r.serveQueue)
		},
	}
	cmd.Flags().IntVar(&server.port, "port", 7233, "Listen on this `PORT` of 127.0.0.1 (default 7233)")
	cmd.Flags().StringVar(&server.dbPath, "db", "", "Persist batches and schedules in this `FILE` instead of in memory")
	flags.addTo(cmd)
	return cmd
}

// devServer configures the development server of the Temporal CLI.
type devServer struct {
	port   int
	dbPath string
}

// runWithServer starts the server, calls use, and stops the server when use returns.
func (d devServer) runWithServer(ctx context.Context, a *application, use func(context.Context, client.Client) error) error {
	// Check that the port is free, or the worker could connect to another server.
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(d.port)))
	if err != nil {
		return newUsageError("%v; pass another --port", err)
	}
	address := listener.Addr().(*net.TCPAddr)
	_ = listener.Close()

	host := process.NewHost([]string{"PATH=" + a.env.getVariable("PATH"), "TEMPORAL_VERSION_CHECK_DISABLED=1"})
	defer host.Close()
	argv := []string{
		"temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", fmt.Sprint("--port=", address.Port),
		"--db-filename=" + a.expandHome(d.dbPath), "--log-level=error", "--disable-config-file", "--disable-config-env",
		"--dynamic-config-value=frontend.enableServerVersionCheck=false",
	}
	var log tail.Buffer
	process, err := host.Start(process.Spec{Argv: argv, Stdout: &log, Stderr: &log})
	if errors.Is(err, exec.ErrNotFound) {
		return newUsageError("dev requires the Temporal CLI (temporal) on PATH; install temporalio-cli from conda-forge, or temporal from Homebrew")
	} else if err != nil {
		return err
	}
	serverCtx, cancelServer := context.WithCancelCause(ctx)
	defer cancelServer(nil)
	go func() {
		exit, _ := process.Wait()
		cancelServer(fmt.Errorf("the Temporal server exited with code %d%s", exit, log.FormatErrorSuffix()))
	}()

	temporalClient, err := awaitServer(serverCtx, client.Options{HostPort: address.String(), Logger: a.newLogger()})
	if err != nil {
		return err
	}
	defer temporalClient.Close()
	a.printMessage("Temporal is listening on " + address.String())
	if err := use(serverCtx, temporalClient); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(serverCtx)
}

func awaitServer(ctx context.Context, options client.Options) (client.Client, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("timed out after 1m waiting for the Temporal server"))
	defer cancel()
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		temporalClient, err := client.DialContext(ctx, options)
		if err != nil {
			continue
		}
		request := &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace}
		if _, err := temporalClient.WorkflowService().DescribeNamespace(ctx, request); err == nil {
			return temporalClient, nil
		}
		temporalClient.Close()
	}
	return nil, context.Cause(ctx)
}
