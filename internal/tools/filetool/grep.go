package filetool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/tools/search"
	"github.com/errand/errand/tool"
)

//go:embed grep.md
var grepDescription string

const (
	maxResults      = 5000 // for head_limit and for offset
	maxContextLines = 500
)

type grepArgs struct {
	Pattern      string `json:"pattern"`
	Path         string `json:"path"`
	Glob         string `json:"glob"`
	Type         string `json:"type"`
	OutputMode   string `json:"output_mode"`
	IgnoreCase   bool   `json:"-i"`
	LineNumbers  *bool  `json:"-n"`
	OnlyMatching bool   `json:"-o"`
	After        int    `json:"-A"`
	Before       int    `json:"-B"`
	ShortContext int    `json:"-C"`
	Context      int    `json:"context"`
	HeadLimit    *int   `json:"head_limit"`
	Offset       int    `json:"offset"`
	Multiline    bool   `json:"multiline"`
	root         targetPath
}

// Grep returns the Grep tool.
func (f *Files) Grep() tool.Tool {
	return tool.New(tool.Def[*grepArgs]{
		Name:        tools.Grep,
		Description: grepDescription,
		Schema: `{"type":"object","properties":{"pattern":{"type":"string"},"path":{"type":"string"},` +
			`"glob":{"type":"string"},"output_mode":{"type":"string","enum":["content","files_with_matches","count"]},` +
			`"-i":{"type":"boolean"},"-C":{"type":"integer"},"offset":{"type":"integer"}},"required":["pattern"]}`,
		Concurrent: true,
		NamesOnly:  func(in *grepArgs) bool { return in.OutputMode == "files_with_matches" || in.OutputMode == "count" },
		Needs: func(in *grepArgs) ([]tool.Access, error) {
			return f.declareAccess(&in.root, tool.Read, cmp.Or(in.Path, "."))
		},
		Run: f.runGrep,
	})
}

func (in *grepArgs) getLimit() int {
	if in.HeadLimit == nil {
		return defaultResultLimit
	} else if *in.HeadLimit <= 0 {
		return maxResults
	}
	return min(*in.HeadLimit, maxResults)
}

func (in *grepArgs) buildQuery() (q search.Query, err error) {
	if in.Offset < 0 || in.Offset > maxResults {
		return q, fmt.Errorf("offset must be from 0 to %d, got %d; narrow the search with path or glob", maxResults, in.Offset)
	}
	getContextLines := func(lineCount int) int {
		return min(max(cmp.Or(lineCount, in.Context, in.ShortContext), 0), maxContextLines)
	}
	q = search.Query{OnlyMatching: in.OnlyMatching, MaxLines: in.Offset + in.getLimit() + 1}
	if !in.OnlyMatching {
		q.Before = getContextLines(in.Before)
		q.After = getContextLines(in.After)
	}
	switch mode := in.OutputMode; {
	case mode == "content", mode == "" && (q.Before+q.After > 0 || q.OnlyMatching || in.LineNumbers != nil && *in.LineNumbers):
		q.Mode = search.ModeLines
	case mode == "count":
		q.Mode = search.ModeCounts
	case mode != "files_with_matches" && mode != "":
		return q, fmt.Errorf("output_mode must be content, files_with_matches or count, got %q", mode)
	}
	q.Pattern, err = search.Compile(in.Pattern, in.IgnoreCase, in.Multiline)
	if err != nil {
		err = fmt.Errorf(`%w; put \ before any of ()[]{}*+?.| to match it literally; no lookaround or backreferences`, err)
	}
	return q, err
}

func (f *Files) runGrep(ctx context.Context, call *tool.Call, in *grepArgs) (tool.Result, error) {
	query, err := in.buildQuery()
	if err != nil {
		return tool.Result{}, err
	}
	filter, err := newFileFilter(in.Glob, in.Type, in.root)
	if err != nil {
		return tool.Result{}, err
	}
	info, err := in.root.stat(ctx, call)
	if err != nil {
		return tool.Result{}, f.suggestSimilarPath(ctx, call, in.root, err)
	}
	files := slices.Values([]search.Entry{{Path: in.root.resolvedPath}})
	emptyMessage := "No matches."
	if strings.Contains(in.Pattern, `\|`) || strings.Contains(in.Pattern, `\<`) {
		emptyMessage += ` Unlike in grep, \| and \< are literals; use | and \b.`
	}
	if info.IsDir() {
		files = f.newSearchTree(in.root, call.Hidden, filter.accepts).Files(ctx)
		emptyMessage += ignoredHint
	} else if in.OutputMode == "" {
		query.Mode = search.ModeLines // listing only the name of the searched file would be useless
	}

	page := resultPage{skipCount: in.Offset, limit: in.getLimit()}
	var skippedFiles skippedPaths
	for match := range search.Grep(ctx, files, query) {
		name := path.Join(in.root.name, match.Rel)
		if match.Err != nil && (!info.IsDir() || !errors.Is(match.Err, search.ErrBinary)) {
			skippedFiles.addError(name, match.Err)
		}
		switch {
		case match.Count == 0:
		case query.Mode == search.ModeNames:
			page.addResult("", name)
		case query.Mode == search.ModeCounts:
			page.addResult("", name+":"+strconv.Itoa(match.Count))
		default:
			for _, line := range match.Lines {
				page.addResult(name, formatLine(line, in.LineNumbers == nil || *in.LineNumbers))
			}
		}
		if page.isFull {
			break
		}
	}
	return tool.Result{Text: page.formatText(emptyMessage) + skippedFiles.formatText()}, ctx.Err()
}

// formatLine formats line as grep does: ":" after the number of a matching line, and "-" for context.
func formatLine(line search.Line, showLineNumbers bool) string {
	text := line.Text
	if line.TruncatedLeft {
		text = "[…]" + text
	}
	if line.TruncatedRight {
		text += "[…]"
	}
	switch {
	case !showLineNumbers:
		return text
	case line.IsContext:
		return strconv.Itoa(line.Number) + "-" + text
	}
	return strconv.Itoa(line.Number) + ":" + text
}
