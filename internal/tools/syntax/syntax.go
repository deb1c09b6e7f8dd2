// Package syntax finds the syntax errors that an edit introduces. It only
// parses: no code of the project runs.
package syntax

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"go/parser"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	shellsyntax "mvdan.cc/sh/v3/syntax"

	"github.com/errand/errand/internal/base/nofollow"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/tool"
)

const (
	maxFileBytes    = 1 << 20
	maxMessageBytes = 400
	parserTimeout   = 10 * time.Second

	// exitInvalidSyntax tells a syntax error from an interpreter's other failures.
	exitInvalidSyntax = 3
	pythonParser      = `import ast, sys
try: ast.parse(sys.stdin.buffer.read())
except SyntaxError as error: print(f"line {error.lineno}: {error.msg}"); sys.exit(3)`
	// A .js file may be a CommonJS module, whose body is a function's, or an ES module.
	javaScriptParser = `const vm = require("vm"), source = require("fs").readFileSync(0, "utf8");
try { vm.compileFunction(source.replace(/^#!/, "//"), [], {filename: "line"}) } catch (error) {
  try { new vm.SourceTextModule(source) } catch (moduleError) {
    console.log(/^(import|export)\b/m.test(source) ? moduleError.message : error.stack.split("\n")[0].replace(":", " ") + ": " + error.message);
    process.exit(3);
  }
}`
)

// Checker parses Go, JSON and shell itself, and Python and JavaScript with the
// interpreter on Launcher's PATH. It accepts any other file.
type Checker struct {
	Launcher process.Launcher
	// Dir is the working directory of the interpreters.
	Dir string
}

// Watch records the content of paths, which must be absolute. After an edit, the
// returned function describes the syntax errors in those that were valid or
// absent before, or returns "". A file that was already invalid may be in a
// dialect that the parser does not know, so it is not reported.
func (c Checker) Watch(paths []string) (reportErrors func(context.Context) string) {
	previousContents := map[string][]byte{}
	for _, path := range paths {
		if c.getParser(path) != nil {
			previousContents[path] = readFile(path)
		}
	}
	return func(ctx context.Context) string {
		var lines []string
		for _, path := range paths {
			oldContent, isWatched := previousContents[path]
			delete(previousContents, path)
			if !isWatched {
				continue
			}
			parseSource := c.getParser(path)
			newContent := readFile(path)
			if len(newContent) == 0 {
				continue
			}
			err := parseSource(ctx, newContent)
			if err != nil && (len(oldContent) == 0 || parseSource(ctx, oldContent) == nil) {
				lines = append(lines, filepath.Base(path)+" now has a syntax error; fix it: "+tool.Clip(err.Error(), maxMessageBytes))
			}
		}
		return strings.Join(lines, "\n")
	}
}

// readFile returns nil for a file that is absent, unreadable, or too large to parse.
func readFile(path string) []byte {
	file, err := nofollow.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil
	}
	content, _ := io.ReadAll(textfile.NewReader(file)) // a partial read is parsed as it is
	return content
}

type parseFunc func(ctx context.Context, source []byte) error

func (c Checker) getParser(path string) parseFunc {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".go":
		return parseGo
	case ".json":
		return parseJSON
	case ".sh", ".bash":
		return parseShell
	case ".py":
		return c.newExternalParser("python3", "-I", "-S", "-c", pythonParser)
	case ".js", ".cjs", ".mjs":
		return c.newExternalParser("node", "--experimental-vm-modules", "--no-warnings", "-e", javaScriptParser)
	}
	return nil
}

func parseGo(_ context.Context, source []byte) error {
	_, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	return err
}

func parseJSON(_ context.Context, source []byte) error {
	return json.Unmarshal(source, new(jsontext.Value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func parseShell(_ context.Context, source []byte) error {
	_, err := shellsyntax.NewParser().Parse(bytes.NewReader(source), "")
	return err
}

// newExternalParser passes the source to argv on stdin. If the program is
// missing or fails in another way, the source counts as valid.
func (c Checker) newExternalParser(argv ...string) parseFunc {
	return func(ctx context.Context, source []byte) error {
		ctx, cancel := context.WithTimeout(ctx, parserTimeout)
		defer cancel()
		var output strings.Builder
		exitCode, err := process.Run(ctx, c.Launcher, process.Spec{Argv: argv, Dir: c.Dir, Stdin: bytes.NewReader(source), Stdout: &output})
		if err != nil || exitCode != exitInvalidSyntax {
			return nil
		}
		return errors.New(strings.TrimSpace(output.String()))
	}
}
