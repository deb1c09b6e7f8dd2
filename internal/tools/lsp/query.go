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
	"github.com/errand/errand/tool"
)

// maxOccurrenceAttempts limits how many occurrences of a name are queried; the first may be in a
// comment.
const maxOccurrenceAttempts = 8

// fileQuery is the state of one tool call on one file.
type fileQuery struct {
	call       *tool.Call
	root, dir  string
	path, text string
	// sources caches the lines of the files that results quote.
	sources map[string][]string
}

func (s *Servers) newQuery(call *tool.Call, path string) (*fileQuery, error) {
	text, err := readSource(path)
	sources := map[string][]string{path: strings.Split(text, "\n")}
	return &fileQuery{call, pathutil.ResolveIfExists(s.opts.Root), pathutil.ResolveIfExists(s.opts.Dir), path, text, sources}, err
}

// openDocument opens q.path and reports whether the server finished indexing within indexTimeout.
func (q *fileQuery) openDocument(ctx context.Context, c *serverClient) bool {
	if len(c.openDocuments) == 0 {
		_, _ = c.fetchDiagnostics(ctx, q.path, q.text) // Diagnostics are the only portable signal that the project has loaded.
	} else if c.openDocuments[q.path] == nil {
		c.sendDocument(q.path, q.text)
	}
	return c.waitUntil(ctx, indexTimeout, c.isIdle)
}

func (q *fileQuery) runOperation(ctx context.Context, c *serverClient, in *toolInput) ([]string, error) {
	switch {
	case in.Operation == "diagnostics":
		return q.formatDiagnostics(ctx, c, severityWarning)
	case in.Operation == "documentSymbol":
		symbols, err := q.listSymbols(ctx, c)
		return formatOutline(symbols, ""), err
	case in.Query == "":
		return q.queryByPosition(ctx, c, in)
	case in.Operation == "workspaceSymbol":
		return q.searchSymbols(ctx, c, in.Query)
	}
	return q.queryByName(ctx, c, in)
}

// queryByPosition runs the operation at in.Line and in.Character. The result names the identifier
// that was used, so that a wrong column is visible.
func (q *fileQuery) queryByPosition(ctx context.Context, c *serverClient, in *toolInput) (lines []string, err error) {
	word := ""
	position := textPosition{Line: in.Line - 1}
	if source := q.sources[q.path]; position.Line < len(source) {
		word, position.Character = findNearestIdentifier(source[position.Line], in.Character-1)
	}
	switch {
	case word == "":
		return nil, fmt.Errorf(`line %d of %s has no identifier; pass the symbol name as "query"`, in.Line, q.formatPath(q.path))
	case in.Operation == "workspaceSymbol":
		lines, err = q.searchSymbols(ctx, c, word)
	default:
		lines, err = q.queryAt(ctx, c, in.Operation, position)
	}
	if len(lines) == 0 {
		lines = []string{noneFound}
	}
	return slices.Insert(lines, 0, formatResolvedName(word, position)), err
}

func (q *fileQuery) queryByName(ctx context.Context, c *serverClient, in *toolInput) ([]string, error) {
	nearLine := in.Line - 1
	if in.Line <= 0 {
		symbols, _ := q.listSymbols(ctx, c) // Without symbols, the search starts at the first line.
		nearLine, _ = findDeclaration(symbols, "", in.Query)
	}
	occurrences := findOccurrences(q.sources[q.path], in.Query, nearLine)
	if len(occurrences) == 0 {
		return nil, fmt.Errorf("symbol %q was not found in %s; to search other files, use workspaceSymbol", in.Query, q.formatPath(q.path))
	}
	var lastErr error
	for _, position := range occurrences[:min(len(occurrences), maxOccurrenceAttempts)] {
		lines, err := q.queryAt(ctx, c, in.Operation, position)
		if _, isRPCError := errors.AsType[responseError](err); err != nil && !isRPCError {
			return nil, err
		}
		lastErr = err
		if len(lines) > 0 {
			if in.Line > 0 && position.Line != nearLine {
				lines = slices.Insert(lines, 0, formatResolvedName(in.Query, position))
			}
			return lines, nil
		}
	}
	return nil, lastErr
}

func formatResolvedName(name string, position textPosition) string {
	return fmt.Sprintf("(for the %s on line %d)", name, position.Line+1)
}

func (q *fileQuery) queryAt(ctx context.Context, c *serverClient, operation string, position textPosition) ([]string, error) {
	params := newDocumentParams(q.path)
	params.Position = &position
	method := "textDocument/definition"
	switch operation {
	case "goToImplementation":
		method = "textDocument/implementation"
	case "findReferences":
		method = "textDocument/references"
		params.Context = &referenceContext{true}
	}
	var locations oneOrMany[location]
	err := c.sendRequest(ctx, method, params, &locations)
	if operation != "hover" {
		return q.formatLocations(locations), err
	}
	if slices.ContainsFunc(locations, q.isHidden) {
		return []string{"Read access to the file that defines the symbol is denied."}, nil
	}
	var hover struct{ Contents oneOrMany[markedText] }
	err = c.sendRequest(ctx, "textDocument/hover", params, &hover)
	var lines []string
	for _, part := range hover.Contents {
		if text := strings.TrimSpace(string(part)); text != "" {
			lines = append(lines, text)
		}
	}
	return lines, err
}

func (q *fileQuery) isHidden(loc location) bool {
	path := convertURIToPath(loc.URI)
	return filepath.IsAbs(path) && (q.call.Hidden(path) || q.call.Hidden(pathutil.Resolve(path)))
}

// formatLocations formats locations like Grep results. It reads only workspace files, because
// other files require permission.
func (q *fileQuery) formatLocations(locations []location) (lines []string) {
	slices.SortFunc(locations, func(a, b location) int {
		return cmp.Or(cmp.Compare(a.URI, b.URI), cmp.Compare(a.Range.Start.Line, b.Range.Start.Line))
	})
	for _, loc := range slices.DeleteFunc(locations, q.isHidden) {
		path := convertURIToPath(loc.URI)
		lineIndex := loc.Range.Start.Line
		source, isCached := q.sources[path]
		if _, isInside := pathutil.RelativeTo(q.root, path); isInside && !isCached && len(lines) <= maxLines {
			text, _ := readSource(path) // The location is useful without its text.
			source = strings.Split(text, "\n")
			q.sources[path] = source
		}
		line := fmt.Sprintf("%s:%d", q.formatPath(path), lineIndex+1)
		if 0 <= lineIndex && lineIndex < len(source) {
			line += fmt.Sprintf(": %.200s", strings.TrimSpace(source[lineIndex]))
		}
		lines = append(lines, line)
	}
	return slices.Compact(lines)
}

func (q *fileQuery) formatPath(path string) string {
	if rel, isInside := pathutil.RelativeTo(q.dir, path); isInside {
		return filepath.ToSlash(rel)
	}
	return path
}

func (q *fileQuery) listSymbols(ctx context.Context, c *serverClient) (symbols []symbolInfo, err error) {
	err = c.sendRequest(ctx, "textDocument/documentSymbol", newDocumentParams(q.path), &symbols)
	return symbols, err
}

func formatOutline(symbols []symbolInfo, indent string) (lines []string) {
	for _, s := range symbols {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%d: %s%s %s %.120s", s.line()+1, indent, s.kindName(), s.Name, s.Detail), " "))
		if kind := s.kindName(); kind != "function" && kind != "method" { // Their children are local variables.
			lines = append(lines, formatOutline(s.Children, indent+"  ")...)
		}
	}
	return lines
}

func (q *fileQuery) searchSymbols(ctx context.Context, c *serverClient, name string) (lines []string, err error) {
	var symbols []symbolInfo
	err = c.sendRequest(ctx, "workspace/symbol", map[string]string{"query": name}, &symbols)
	for _, s := range symbols {
		if !q.isHidden(s.Location) {
			lines = append(lines, fmt.Sprintf("%s:%d: %s %s", q.formatPath(convertURIToPath(s.Location.URI)), s.line()+1, s.kindName(), s.Name))
		}
	}
	return lines, err
}

// formatDiagnostics formats the diagnostics that are at least as severe as minSeverity, errors
// first.
func (q *fileQuery) formatDiagnostics(ctx context.Context, c *serverClient, minSeverity int) (lines []string, err error) {
	found, err := c.fetchDiagnostics(ctx, q.path, q.text)
	for _, d := range slices.SortedStableFunc(slices.Values(found), func(a, b diagnostic) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Range.Start.Line, b.Range.Start.Line))
	}) {
		severity := "error"
		if d.Severity == severityWarning {
			severity = "warning"
		}
		if d.Severity <= minSeverity {
			lines = append(lines, fmt.Sprintf("%s:%d: %s: %.400s", q.formatPath(q.path), d.Range.Start.Line+1, severity, strings.Join(strings.Fields(d.Message), " ")))
		}
	}
	return slices.Compact(lines), err
}
