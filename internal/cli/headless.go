package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
)

// runHeadless runs one task. reportOutcome prints its result after the agent has
// closed, so that no child process outlives the last line of output.
func (a *app) runHeadless(ctx context.Context, promptArgs []string) error {
	a.console.Verbose = a.flags.verbose
	a.printer = a.newPrinter()
	ctx, options, err := a.prepareRun(ctx)
	if err != nil {
		return err
	}
	prompt, err := a.readPrompt(ctx, promptArgs)
	if err != nil {
		return err
	}
	ctx, runner, err := (&eventDisplay{app: a}).startAgent(ctx, options)
	if err != nil {
		return err
	}
	a.result = runner.Run(ctx, prompt)
	a.showSummary.Store(true)
	return nil
}

// stdinTimeout limits the wait for the first byte of stdin if the command line has a
// prompt. Some CI systems leave stdin open and never write to it.
const stdinTimeout = 3 * time.Second

// readPrompt builds the prompt from the positional arguments and stdin.
func (a *app) readPrompt(ctx context.Context, promptArgs []string) (errand.Prompt, error) {
	stdinRequested := slices.Contains(promptArgs, "-")
	promptArgs = slices.DeleteFunc(slices.Clone(promptArgs), func(promptArg string) bool { return promptArg == "-" })
	prompt := errand.Prompt{Text: strings.Join(promptArgs, " "), Files: a.flags.files}
	hasText := strings.TrimSpace(prompt.Text) != ""

	if info, err := a.stdin.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > errand.MaxPiped {
		return prompt, errand.ErrPipedTooLarge
	}
	if stdinRequested || !isTerminal(a.stdin) {
		var timeout <-chan time.Time
		if hasText && !stdinRequested {
			timeout = time.After(stdinTimeout)
		}
		inputReady := awaitFirstByte(a.stdin)
		select {
		case prompt.Piped = <-inputReady:
			// Programs often pass an empty pipe, so warn only if stderr is a terminal.
			if prompt.Piped == nil && hasText && a.console.Width > 0 && isPipe(a.stdin) {
				a.console.Warn("the pipe on stdin was empty, so the model receives only the prompt")
			}
		case <-timeout:
			prompt.LatePiped = inputReady
			a.console.Warn("no input on stdin after 3s, so starting without it; add - to wait for it, or </dev/null to skip the wait")
		case <-ctx.Done():
			return prompt, context.Cause(ctx)
		}
	}
	if !hasText && prompt.Piped == nil && a.flags.Replay == "" {
		return prompt, errand.ErrNoPrompt
	}
	return prompt, nil
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// awaitFirstByte returns a channel that receives input once it has data. If input is empty, the channel is closed without a value.
func awaitFirstByte(input io.Reader) <-chan io.Reader {
	inputReady := make(chan io.Reader, 1)
	go func() {
		defer close(inputReady)
		bufferedReader := bufio.NewReader(input)
		if _, err := bufferedReader.Peek(1); !errors.Is(err, io.EOF) {
			inputReady <- bufferedReader
		}
	}()
	return inputReady
}
