package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

const (
	// Above either limit, all tools are offered through MCPSearch and MCPCall.
	maxDirectBytes = 16 << 10
	maxDirectCount = 40
	// maxIndexBytes limits the list of tool names in the description of MCPSearch.
	maxIndexBytes    = 3500
	maxSearchResults = 5
)

// SelectOfferedTools returns the tools to send to the model for serverTools. Tools are replaced by MCPSearch
// and MCPCall if they exceed the size limits or have a schema that an API would reject. Search
// results are tool results, so they do not invalidate the prompt cache.
func SelectOfferedTools(serverTools []tool.Tool) []tool.Tool {
	size := 0
	for _, t := range serverTools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	if size > maxDirectBytes || len(serverTools) > maxDirectCount {
		return newProxyTools(serverTools)
	}
	var directTools, proxiedTools []tool.Tool
	for _, t := range serverTools {
		if isPortableSchema(t.Schema) {
			directTools = append(directTools, t)
		} else {
			proxiedTools = append(proxiedTools, t)
		}
	}
	if len(proxiedTools) == 0 {
		return directTools
	}
	return append(directTools, newProxyTools(proxiedTools)...)
}

// newProxyTools returns MCPSearch and MCPCall for serverTools.
func newProxyTools(serverTools []tool.Tool) []tool.Tool {
	type query struct {
		Query string `json:"query"`
	}
	return []tool.Tool{
		tool.New(tool.Def[query]{
			Name:        tools.MCPSearch,
			Description: "Find MCP tools by keywords or exact names. Returns their schemas, for " + tools.MCPCall + ". The tools:\n" + formatIndex(serverTools),
			Schema:      `{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`,
			Concurrent:  true,
			Run: func(_ context.Context, _ *tool.Call, in query) (tool.Result, error) {
				return tool.Result{Text: tool.Clip(searchTools(serverTools, in.Query), maxTextBytes)}, nil
			},
		}),
		{
			Name:        tools.MCPCall,
			Description: "Call a tool that " + tools.MCPSearch + " found.",
			Schema:      json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object","additionalProperties":true}},"required":["name","arguments"]}`),
			// Valid calls are rewritten by Unwrap. Running the target here would bypass its
			// permission rules.
			Prepare: func(json.RawMessage) (tool.Action, error) {
				return tool.Action{}, errors.New(`send {"name": "mcp__SERVER__TOOL", "arguments": {...}}, with a full name from ` + tools.MCPSearch)
			},
		},
	}
}

// UnwrapProxyCall returns the target tool's name and arguments for an MCPCall call, and any other call
// unchanged. The caller must apply it before hooks and permission rules, and look up the name
// among the tools passed to [Offer].
func UnwrapProxyCall(name string, args json.RawMessage) (string, json.RawMessage) {
	var call struct {
		Name      string
		Arguments json.RawMessage
	}
	if name != tools.MCPCall || json.Unmarshal(args, &call) != nil || !tools.IsMCP(call.Name) {
		return name, args
	}
	var quotedArguments string // Models often send the object as a string, or omit it.
	if call.Arguments == nil || json.Unmarshal(call.Arguments, &quotedArguments) == nil {
		return call.Name, json.RawMessage(cmp.Or(quotedArguments, "{}"))
	}
	return call.Name, call.Arguments
}

// formatIndex lists as many tool names as fit in maxIndexBytes, divided equally among the servers.
func formatIndex(serverTools []tool.Tool) string {
	byServer := map[string][]string{}
	for _, t := range serverTools {
		server, name, _ := strings.Cut(strings.TrimPrefix(t.Name, tools.MCPPrefix), "__")
		byServer[server] = append(byServer[server], name)
	}
	var out strings.Builder
	for i, server := range slices.Sorted(maps.Keys(byServer)) {
		names := byServer[server]
		end := out.Len() + (maxIndexBytes-out.Len())/(len(byServer)-i)
		out.WriteString(tools.MCPPrefix + server + "__:")
		for ; len(names) > 0 && out.Len()+len(names[0]) < end; names = names[1:] {
			out.WriteString(" " + names[0])
		}
		if len(names) > 0 {
			fmt.Fprintf(&out, " (%d more)", len(names))
		}
		out.WriteString("\n")
	}
	return out.String()
}

// searchTools returns the definitions of the tools that query names, or else of the best keyword
// matches.
func searchTools(serverTools []tool.Tool, query string) string {
	requestedNames := strings.FieldsFunc(query, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	var matches []tool.Tool
	allWordsAreNames := true
	for _, name := range requestedNames {
		previousCount := len(matches)
		for _, t := range serverTools {
			if t.Name == name || strings.HasSuffix(t.Name, "__"+name) {
				matches = append(matches, t)
			}
		}
		allWordsAreNames = len(matches) > previousCount
		if !allWordsAreNames || len(matches) > 4*maxSearchResults {
			break
		}
	}
	var otherNames []string
	if !allWordsAreNames {
		rankedTools := rankTools(serverTools, query)
		matches = rankedTools[:min(len(rankedTools), maxSearchResults)]
		for _, t := range rankedTools[len(matches):min(len(rankedTools), 6*maxSearchResults)] {
			otherNames = append(otherNames, t.Name)
		}
	}
	if len(matches) == 0 {
		return "No tool matches. Try different keywords, or a server name."
	}
	var out strings.Builder
	for _, t := range matches {
		fmt.Fprintf(&out, "%s: %s\narguments: %s\n\n", t.Name, t.Description, t.Schema)
	}
	if len(otherNames) > 0 {
		out.WriteString("Lower-ranked matches: " + strings.Join(otherNames, " "))
	}
	return strings.TrimSpace(out.String())
}

// rankTools sorts the tools that match query by relevance. Rare words outweigh common ones, and
// name matches outweigh description matches.
func rankTools(serverTools []tool.Tool, query string) []tool.Tool {
	queryTerms := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	scores := map[string]float64{}
	for _, word := range queryTerms[:min(len(queryTerms), 32)] {
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		weights := map[string]float64{}
		for _, t := range serverTools {
			if strings.Contains(strings.ToLower(strings.TrimPrefix(t.Name, tools.MCPPrefix)), word) {
				weights[t.Name] = 3
			} else if strings.Contains(strings.ToLower(t.Description), word) {
				weights[t.Name] = 1
			}
		}
		for name, weight := range weights {
			scores[name] += weight * math.Log(1+float64(len(serverTools))/float64(len(weights)))
		}
	}
	rankedTools := slices.DeleteFunc(slices.Clone(serverTools), func(t tool.Tool) bool { return scores[t.Name] == 0 })
	slices.SortStableFunc(rankedTools, func(a, b tool.Tool) int {
		return cmp.Or(cmp.Compare(scores[b.Name], scores[a.Name]), cmp.Compare(len(a.Name), len(b.Name)))
	})
	return rankedTools
}
