package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/frontend/tui"
)

func (a *app) newChatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "chat [PROMPT]",
		Short:   "Chat in plain text: each line of stdin is a prompt",
		Example: "  errand chat -m ollama/qwen3:8b\n  errand chat --permission-mode plan < questions.txt",
		Args:    cobra.ArbitraryArgs,
		RunE:    func(cmd *cobra.Command, promptArgs []string) error { return a.runChat(cmd.Context(), promptArgs) },
	}
	a.addFlags(cmd)
	return cmd
}

// chatSession is a conversation in which each line of stdin is a prompt.
type chatSession struct {
	eventDisplay
	// isInteractive is set if stdin is a terminal.
	isInteractive bool
	lines         <-chan string
	// readErr may be read once lines is closed.
	readErr error
	// typeahead queues the lines entered before a permission prompt appeared. They are prompts, not responses to it.
	typeahead []string
}

func (a *app) runChat(ctx context.Context, promptArgs []string) error {
	if a.flags.inputFormat == "stream-json" {
		return newUsageError("chat does not support --input-format stream-json; use errand -p --input-format stream-json")
	}
	c := &chatSession{app: a, isStreaming: true, isInteractive: isTerminal(a.stdin)}
	a.console.Verbose = a.flags.verbose || c.isInteractive
	a.printer = a.newPrinter()
	// CI log sanitization and structured output need the complete text, so they are not streamed.
	if text, ok := a.printer.(output.Text); ok && !text.InCI && a.flags.schema == (textSource{}) {
		a.printer = &output.StreamedText{W: text.W}
	}
	ctx, options, err := a.prepareRun(ctx)
	if err != nil {
		return err
	}
	if c.isInteractive {
		options.CanUseTool = c.promptForPermission
		options.Attended = true
	}
	ctx, runner, err := c.startAgent(ctx, options)
	if err != nil {
		return err
	}
	c.startLineReader()
	return c.runPrompts(ctx, runner, strings.Join(promptArgs, " "))
}

// runPrompts runs firstPrompt and then each line of stdin. Non-interactive input stops at the first failure, because
// later lines may depend on it. An interactive chat continues, and its result is that of the last prompt.
func (c *chatSession) runPrompts(ctx context.Context, runner *errand.Agent, firstPrompt string) error {
	prompt := errand.Prompt{Text: firstPrompt, Files: c.flags.files}
	hasAnswered := false
	for {
		if strings.TrimSpace(prompt.Text) == "" {
			line, err := c.readNextPrompt(ctx)
			switch {
			case errors.Is(err, io.EOF) && (hasAnswered || c.isInteractive):
				c.printer = nil // Every result has already been printed.
				return nil
			case errors.Is(err, io.EOF):
				return errand.ErrNoPrompt
			case err != nil:
				return err
			case c.isInteractive:
				prompt.Text = line
			default:
				prompt.Piped = strings.NewReader(line)
			}
		}
		c.result = runner.Run(ctx, prompt)
		if c.result.IsError && (!c.isInteractive || ctx.Err() != nil) {
			return nil
		}
		if err := c.showResult(); err != nil {
			return newOutputFailure(err)
		}
		prompt = errand.Prompt{}
		hasAnswered = true
	}
}

func (c *chatSession) showResult() error {
	c.outputMu.Lock()
	defer c.outputMu.Unlock()
	_ = c.console.Result(c.result)
	return c.printer.Result(c.result)
}

// startLineReader reads stdin in a goroutine, so that waiting for a line can be canceled.
func (c *chatSession) startLineReader() {
	lines := make(chan string)
	c.lines = lines
	var input io.Reader = c.stdin
	if !c.isInteractive {
		input = textfile.NewReader(input) // BOM detection blocks for three bytes, and a typed line may be shorter.
	}
	go func() {
		defer close(lines)
		scanner := bufio.NewScanner(input)
		scanner.Buffer(nil, errand.MaxPiped)
		for scanner.Scan() {
			lines <- scanner.Text()
		}
		c.readErr = io.EOF
		if errors.Is(scanner.Err(), bufio.ErrTooLong) {
			c.readErr = errand.ErrPipedTooLarge
		} else if scanner.Err() != nil {
			c.readErr = newUsageError("cannot read stdin: %v", scanner.Err())
		}
	}()
}

func (c *chatSession) readLine(ctx context.Context) (string, error) {
	select {
	case line, ok := <-c.lines:
		if !ok {
			return "", c.readErr
		}
		return line, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (c *chatSession) readNextPrompt(ctx context.Context) (line string, err error) {
	for strings.TrimSpace(line) == "" && err == nil {
		if len(c.typeahead) > 0 {
			line = c.typeahead[0]
			c.typeahead = c.typeahead[1:]
			continue
		}
		if c.isInteractive {
			fmt.Fprint(c.stderr, "\n› ")
		}
		line, err = c.readLine(ctx)
		if err != nil && c.isInteractive {
			fmt.Fprintln(c.stderr)
		}
	}
	if c.isInteractive && strings.TrimSpace(line) == "/exit" {
		return "", io.EOF
	}
	return line, err
}

func (c *chatSession) promptForPermission(ctx context.Context, q errand.Question) (errand.Permit, error) {
	c.outputMu.Lock() // Prevents events of concurrent tool calls from overwriting the permission prompt.
	defer c.outputMu.Unlock()
	c.console.Clear()
	fmt.Fprintln(c.stderr, tui.FormatPermissionPrompt(q, max(c.console.Width, 40)))
	typeaheadCtx, cancel := context.WithDeadline(ctx, time.Now().Add(tui.AnswerDelay))
	defer cancel()
	for line, err := c.readLine(typeaheadCtx); err == nil; line, err = c.readLine(typeaheadCtx) {
		c.typeahead = append(c.typeahead, line)
	}
	for {
		fmt.Fprint(c.stderr, "Your answer: ")
		line, err := c.readLine(ctx)
		if err != nil {
			return errand.Permit{}, err
		}
		if permit, ok := tui.ParseAnswer(q, line); ok {
			return permit, nil
		}
	}
}
