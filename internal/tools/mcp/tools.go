package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

const (
	// maxToolNameLength is the lowest limit among providers.
	maxToolNameLength   = 64
	maxDescriptionBytes = 2 << 10
)

// adaptTools converts the server's tool definitions. It assigns names that are not in usedNames,
// and adds them to it.
func (s *serverClient) adaptTools(usedNames map[string]bool) (adaptedTools []tool.Tool) {
	// Names that need no sanitizing are assigned first, so that a permission rule matches the
	// intended tool.
	rank := func(definition *sdk.Tool) string {
		return fmt.Sprint(sanitizeName(definition.Name) != definition.Name, definition.Name)
	}
	slices.SortStableFunc(s.definitions, func(a, b *sdk.Tool) int { return strings.Compare(rank(a), rank(b)) })
	for _, definition := range slices.CompactFunc(s.definitions, func(a, b *sdk.Tool) bool { return a.Name == b.Name }) {
		name := tools.MCPPrefix + sanitizeName(s.name) + "__" + sanitizeName(definition.Name)
		if len(name) > maxToolNameLength || usedNames[name] {
			sum := sha256.Sum256([]byte(s.name + "\x00" + definition.Name))
			name = fmt.Sprintf("%s_%x", name[:min(len(name), maxToolNameLength-9)], sum[:4])
		}
		usedNames[name] = true
		adaptedTools = append(adaptedTools, s.adaptTool(name, definition))
	}
	return adaptedTools
}

// sanitizeName replaces the characters that any provider rejects in a tool name.
func sanitizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

func (s *serverClient) adaptTool(name string, definition *sdk.Tool) tool.Tool {
	description := cmp.Or(strings.TrimSpace(definition.Description), definition.Title, definition.Name)
	return tool.Tool{
		Name: name, Description: tool.Clip(description, maxDescriptionBytes), Schema: makePortableSchema(encodeJSON(definition.InputSchema)),
		Prepare: func(args json.RawMessage) (tool.Action, error) {
			// With duplicate keys, a hook and the server could read different values.
			if args.Kind() != '{' || !args.IsValid() {
				return tool.Action{}, errors.New("arguments must be a JSON object without duplicate keys; retry the tool call")
			}
			return tool.Action{
				Needs:      []tool.Access{{Kind: tool.External}},
				Concurrent: definition.Annotations != nil && definition.Annotations.ReadOnlyHint,
				Run: func(ctx context.Context, call *tool.Call) (tool.Result, error) {
					return s.callTool(ctx, call, definition.Name, args)
				},
			}, nil
		},
	}
}
