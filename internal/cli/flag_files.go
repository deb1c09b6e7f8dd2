package cli

import (
	"log/slog"
	"os"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/process"
)

// textSource is a flag's inline text, or the path of a file that contains it. The file is not read
// during flag parsing, because reading a pipe could block before the time limit is in effect.
type textSource struct{ text, flag, path string }

func bindInlineText(target *textSource) flagSetter {
	return bindParsed(target, func(text string) (textSource, error) { return textSource{text: text}, nil })
}

func bindFileText(target *textSource, flag string) flagSetter {
	return bindParsed(target, func(path string) (textSource, error) { return textSource{flag: flag, path: path}, nil })
}

func bindJSONOrFile(target *textSource, flag string) flagSetter {
	return bindParsed(target, func(value string) (textSource, error) {
		if config.IsInline(value) {
			return textSource{text: value}, nil
		}
		return textSource{flag: flag, path: value}, nil
	})
}

// readFiles loads the files that flags name into the options. It reads each file at most once.
func (f *flagValues) readFiles() error {
	hasSchema := f.schema != textSource{}
	for _, source := range []*textSource{&f.systemPrompt, &f.appendedPrompt, &f.schema} {
		if source.flag == "" {
			continue
		}
		if source.path == "" {
			return newUsageError("%s: the path is empty", source.flag)
		}
		content, err := textfile.ReadFileOrPipe(f.resolvePath(source.path))
		if err != nil {
			return newUsageError("%s: %v", source.flag, err)
		}
		*source = textSource{text: string(content)}
	}
	f.SystemPrompt = f.systemPrompt.text
	f.AppendSystemPrompt = f.appendedPrompt.text
	if hasSchema {
		f.JSONSchema = []byte(f.schema.text)
	}
	// Inline the contents of pipes: settings are reloaded for each task, run or /clear, and a pipe can be read only once.
	for _, values := range [][]string{f.Settings, f.MCPConfig} {
		for i, value := range values {
			if info, err := os.Stat(f.resolvePath(value)); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
				values[i], err = config.ReadInline(f.resolvePath(value))
				if err != nil {
					return agent.Fail(agent.InvalidConfig, "%v", err)
				}
			}
		}
	}
	return nil
}

// resolvePath expands "~" in name and resolves a relative path against --cwd, as the SDK does.
func (f *flagValues) resolvePath(name string) string {
	return pathutil.NewBase(f.Dir, func(name string) string { return process.Getenv(f.Env, name) }).Expand(name)
}

// buildOptions converts the flags to SDK options, and opens the transcript and debug log. Both stay
// open until the process exits, because the result is written last. Writes are unbuffered.
func (a *app) buildOptions() (errand.Options, error) {
	if err := a.flags.readFiles(); err != nil {
		return errand.Options{}, err
	}
	options := a.flags.Options
	if a.flags.transcript != "" {
		file, err := a.createOutputFile(a.flags.transcript)
		if err != nil {
			return options, newUsageError("--transcript: %v", err)
		}
		a.printer = output.NewTeePrinter(a.printer, output.NewInitFirstPrinter(a.newStreamJSONPrinter(output.NewLines(a.withWriteDeadline(file)))))
	}
	if a.flags.debug || a.flags.debugFile != "" {
		file, err := a.createDebugLog()
		if err != nil {
			return options, newUsageError("--debug: %v", err)
		}
		a.console.Warn("debug log: " + file.Name())
		options.Log = slog.New(slog.NewJSONHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return options, nil
}

func (a *app) createDebugLog() (*os.File, error) {
	if a.flags.debugFile != "" {
		return a.createOutputFile(a.flags.debugFile)
	}
	return os.CreateTemp("", "errand-debug-*.log")
}

func (a *app) createOutputFile(name string) (*os.File, error) {
	return os.OpenFile(a.flags.resolvePath(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}
