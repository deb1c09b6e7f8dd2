// Command llmtest serves a scripted model on loopback, for tests in any language.
//
//	llmtest [-key KEY] [-max-bytes N] [-log FILE] SCRIPT
//
// It prints its URL on one line and serves every API of package llmtest until stdin is
// closed or it receives a signal. If it rejected a request, it then prints the reasons
// on stderr and exits with status 1. See llmtest.Parse for the script format.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runServer(ctx, os.Args[1:], os.Stdin, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "llmtest:", err)
		os.Exit(1)
	}
}

func runServer(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	var server llmtest.Server
	flags := flag.NewFlagSet("llmtest", flag.ExitOnError)
	flags.StringVar(&server.Key, "key", "", "accept only this API key")
	flags.IntVar(&server.MaxBytes, "max-bytes", 0, "reject larger requests with an overflow error")
	logPath := flags.String("log", "", "on exit, write the decoded requests to this `file`, a JSON line each")
	_ = flags.Parse(args)
	if flags.NArg() != 1 {
		return errors.New("usage: llmtest [-key KEY] [-max-bytes N] [-log FILE] SCRIPT")
	}
	text, err := os.ReadFile(flags.Arg(0))
	if err != nil {
		return err
	}
	steps, err := llmtest.Parse(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", flags.Arg(0), err)
	}
	server.Forget = *logPath == ""
	server.Start(steps...)
	fmt.Fprintln(stdout, server.URL)

	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, stdin)
		cancel()
	}()
	<-ctx.Done()
	server.Close()
	if *logPath != "" {
		err = writeLog(*logPath, server.Requests())
	}
	return errors.Join(server.Err(), err)
}

func writeLog(path string, requests []*llmtest.Request) error {
	type logEntry struct {
		API      llmtest.API    `json:"api"`
		Model    string         `json:"model"`
		System   string         `json:"system"`
		Tools    []string       `json:"tools"`
		Messages []*llm.Message `json:"messages"`
	}
	var log []byte
	for _, req := range requests {
		tools := make([]string, len(req.Tools))
		for i, tool := range req.Tools {
			tools[i] = tool.Name
		}
		line, err := json.Marshal(logEntry{req.API, req.Model, req.System, tools, req.Messages})
		if err != nil {
			return err
		}
		log = append(append(log, line...), '\n')
	}
	return os.WriteFile(path, log, 0o644)
}
