package mcp

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/prompt/attachment"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

const (
	maxTextBytes = 60_000
	// maxMediaBytes keeps a base64-encoded result under the providers' 5 MB limit.
	maxMediaBytes = 3_500_000
	maxMediaCount = 8
)

// convertResult converts an MCP result to a tool result. Unsupported content is replaced by a
// placeholder.
func convertResult(mcpResult *sdk.CallToolResult) tool.Result {
	result := tool.Result{Failed: mcpResult.IsError}
	var lines []string
	remainingBytes := maxMediaBytes
	attachMedia := func(data []byte, declaredMIME string) {
		// Invalid media would make every later request of the session fail.
		media, err := attachment.Validate(llm.Media{Data: data})
		if err == nil && (len(media.Data) > remainingBytes || len(result.Media) == maxMediaCount) {
			err = errors.New("result media limit exceeded")
		}
		if err != nil {
			lines = append(lines, fmt.Sprintf("[omitted %d bytes of %s: %v]", len(data), cmp.Or(declaredMIME, "data"), err))
			return
		}
		remainingBytes -= len(media.Data)
		result.Media = append(result.Media, llm.Media{MIME: media.MIME, Data: media.Data})
	}
	for _, content := range mcpResult.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			lines = append(lines, c.Text)
		case *sdk.ImageContent:
			attachMedia(c.Data, c.MIMEType)
		case *sdk.AudioContent:
			attachMedia(c.Data, c.MIMEType)
		case *sdk.ResourceLink:
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("[resource %s] %s", c.URI, cmp.Or(c.Description, c.Name))))
		case *sdk.EmbeddedResource:
			if c.Resource == nil {
				continue
			}
			lines = append(lines, fmt.Sprintf("[resource %s]\n%s", c.Resource.URI, c.Resource.Text))
			if blob := c.Resource.Blob; strings.HasPrefix(c.Resource.MIMEType, "text/") {
				lines[len(lines)-1] += string(blob)
			} else if len(blob) > 0 {
				attachMedia(blob, c.Resource.MIMEType)
			}
		}
	}
	text := strings.Join(lines, "\n")
	if value := encodeJSON(mcpResult.StructuredContent); value.Kind() != 'n' && len(result.Media) == 0 && !duplicatesText(text, value) {
		text = strings.TrimPrefix(text+"\n"+string(value), "\n")
	}
	result.Text = tool.Clip(text, maxTextBytes)
	return result
}

// duplicatesText reports whether structuredContent is equivalent to text. Most servers send both, with
// text as the JSON encoding or as the value of the only field.
func duplicatesText(text string, structuredContent jsontext.Value) bool {
	equalsText := func(value jsontext.Value) bool {
		a := value.Clone()
		b := jsontext.Value(text)
		return value.Kind() == '"' && decodeAs[string](value) == text || a.Canonicalize() == nil && b.Canonicalize() == nil && slices.Equal(a, b)
	}
	if fields := decodeAs[jsonObject](structuredContent); len(fields) == 1 {
		for _, value := range fields {
			if equalsText(value) {
				return true
			}
		}
	}
	return equalsText(structuredContent)
}
