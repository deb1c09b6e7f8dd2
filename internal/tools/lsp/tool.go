package lsp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

const (
	description = "Ask a language server. Name a symbol in query, or give its line and character."
	schema      = `{"type":"object","properties":{"operation":{"type":"string","enum":` +
		`["goToDefinition","findReferences","hover","documentSymbol","workspaceSymbol","diagnostics"]},"filePath":{"type":"string"},` +
		`"query":{"type":"string"},"line":{"type":"integer"},"character":{"type":"integer"}},"required":["operation","filePath"]}`

	noneFound = "None found."
	maxLines  = 200
	maxBytes  = 20_000
)

type toolInput struct {
	Operation string `json:"operation"`
	FilePath  string `json:"filePath"`
	Query     string `json:"query"`
	// Line and Character are one-based.
	Line      int `json:"line"`
	Character int `json:"character"`

	// resolvedPath is the symlink-free path that the permission check covers.
	resolvedPath string
}

// Tool returns the LSP tool, or false if no server is installed.
func (s *Servers) Tool() (tool.Tool, bool) {
	if len(s.listInstalledServers()) == 0 {
		return tool.Tool{}, false
	}
	return tool.New(tool.Def[*toolInput]{Name: tools.LSP, Description: description, Schema: schema, Concurrent: true, Needs: s.listAccesses, Run: s.runTool}), true
}

func (s *Servers) listAccesses(in *toolInput) ([]tool.Access, error) {
	in.Query = strings.TrimSuffix(strings.TrimSpace(in.Query), "()")
	switch in.Operation {
	case "documentSymbol", "diagnostics":
	case "goToDefinition", "goToImplementation", "findReferences", "hover", "workspaceSymbol":
		if in.Query == "" && in.Line <= 0 {
			return nil, errors.New(`pass "query", the exact symbol name, or its "line" and "character"`)
		}
	default:
		return nil, fmt.Errorf(`"operation" must be goToDefinition, goToImplementation, findReferences, hover, documentSymbol, workspaceSymbol or diagnostics, got %q`, in.Operation)
	}
	path := filepath.Clean(pathutil.Base{Dir: s.opts.Dir, Home: s.opts.Home}.Expand(in.FilePath))
	in.resolvedPath = pathutil.Resolve(path)
	return slices.Compact([]tool.Access{{Kind: tool.Read, Target: path}, {Kind: tool.Read, Target: in.resolvedPath}}), nil
}

func (s *Servers) runTool(ctx context.Context, call *tool.Call, in *toolInput) (tool.Result, error) {
	server, err := s.findServerForFile(in.resolvedPath)
	if err != nil {
		return tool.Result{}, err
	}
	q, err := s.newQuery(call, in.resolvedPath)
	if err != nil {
		return tool.Result{}, err
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var text string
	err = s.withClient(callCtx, call, server, func(c *serverClient) error {
		isReady := q.openDocument(callCtx, c)
		lines, err := q.runOperation(callCtx, c, in)
		text = cmp.Or(formatLines(lines, maxLines), noneFound)
		if !isReady {
			text += "\n(The server is still loading the project, so results may be incomplete.)"
		} else if c.lacksIndex && slices.Contains([]string{"findReferences", "goToImplementation", "workspaceSymbol"}, in.Operation) {
			text += "\n(This server has no index of the project, so results may be incomplete; use Grep.)"
		}
		return err
	})
	if err != nil {
		return tool.Result{}, cmp.Or(ctx.Err(), err)
	}
	return tool.Result{Text: text}, nil
}

func formatLines(lines []string, limit int) string {
	if len(lines) > limit {
		lines = append(lines[:limit:limit], fmt.Sprintf("(%d more)", len(lines)-limit))
	}
	return tool.Clip(strings.Join(lines, "\n"), maxBytes)
}
