package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

func newNamedTools(serverName string, names ...string) []tool.Tool {
	s := &serverClient{name: serverName}
	for _, name := range names {
		s.definitions = append(s.definitions, &sdk.Tool{Name: name, Description: "Does " + name + " for a repository."})
	}
	return s.adaptTools(map[string]bool{})
}

func TestNamesArePortableAndDistinct(t *testing.T) {
	longName := strings.Repeat("x", 80)
	byName := map[string]string{}
	for _, definition := range newNamedTools("my.server", "a.b", "a_b", "a b", "a_b", longName+"1", longName+"2", "größe") {
		byName[definition.Name] = definition.Description
		if !regexp.MustCompile(`^mcp__my_server__[\w-]{1,48}$`).MatchString(definition.Name) {
			t.Errorf("expected a portable tool name, got %q", definition.Name)
		}
	}
	assertEqual(t, "tool count", len(byName), 6)
	assertContains(t, byName["mcp__my_server__a_b"], "a_b")
}

func TestMakePortableSchema(t *testing.T) {
	for _, c := range [][2]string{
		{`null`, `{"properties":{},"type":"object"}`},
		{`{"$schema":"x","required":["gone"],"properties":null}`, `{"properties":{},"type":"object"}`},
		{`{"properties":{"a":{"type":["array","null"],"default":{"type":"array"}}}}`, `{"properties":{"a":{"default":{"type":"array"},"items":{},"type":["array","null"]}},"type":"object"}`},
		{`{"oneOf":[{"properties":{"k":{"const":1}},"required":["k"]},{"properties":{"k":{"const":2}}}]}`, `{"properties":{"k":{"anyOf":[{"const":1},{"const":2}]}},"type":"object"}`},
		{`{"properties":{"a":{"type":"array","items":[{"type":"array"},true]}},"required":true}`, `{"properties":{"a":{"items":{"anyOf":[{"items":{},"type":"array"},true]},"type":"array"}},"type":"object"}`},
		{`{"$ref":"#/$defs/in","$defs":{"in":{"properties":{"a":{}},"required":["a"]}}}`, `{"$defs":{"in":{"properties":{"a":{}},"required":["a"]}},"properties":{"a":{}},"required":["a"],"type":"object"}`},
	} {
		assertEqual(t, c[0], string(makePortableSchema(json.RawMessage(c[0]))), c[1])
	}
}

func TestConvertResult(t *testing.T) {
	for _, c := range [][2]string{
		{`{"content":[],"structuredContent":{"n":1}}`, `{"n":1}`},
		{`{"content":[{"type":"text","text":"{ \"n\": 1 }"}],"structuredContent":{"n":1}}`, `{ "n": 1 }`},
		{`{"content":[{"type":"text","text":"hi"}],"structuredContent":{"content":"hi"}}`, "hi"},
		{`{"content":[{"type":"text","text":"Found one."}],"structuredContent":{"ids":[7]}}`, "Found one.\n" + `{"ids":[7]}`},
		{`{"content":[{"type":"image","mimeType":"image/png","data":"bm8="}]}`, "[omitted 2 bytes of image/png: it is not a PDF, or a PNG, JPEG, GIF or WebP image (detected type: text/plain; charset=utf-8)]"},
		{`{"content":[{"type":"resource","resource":{"uri":"a:b","mimeType":"text/plain","blob":"bm8="}}]}`, "[resource a:b]\nno"},
	} {
		var result sdk.CallToolResult
		panicOnError(json.Unmarshal([]byte(c[0]), &result))
		actual := convertResult(&result)
		assertEqual(t, c[0], actual.Text, c[1])
		assertEqual(t, "media", actual.Media, nil)
	}
	oversizedResult := convertResult(&sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: strings.Repeat("é", 1<<20)}}})
	if len(oversizedResult.Text) > maxTextBytes+100 {
		t.Errorf("expected at most %d bytes, got %d", maxTextBytes+100, len(oversizedResult.Text))
	}
	assertContains(t, oversizedResult.Text, "bytes omitted")
	assertEqual(t, "Failed", oversizedResult.Failed, true)
}

func TestOversizedImageIsScaledDown(t *testing.T) {
	var originalImage bytes.Buffer
	panicOnError(png.Encode(&originalImage, image.NewGray(image.Rect(0, 0, 8, 8001))))
	result := convertResult(&sdk.CallToolResult{Content: []sdk.Content{&sdk.ImageContent{Data: originalImage.Bytes()}}})
	if len(result.Media) != 1 {
		t.Fatalf("expected 1 image, got %d and text %q", len(result.Media), result.Text)
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(result.Media[0].Data))
	panicOnError(err)
	assertEqual(t, "MIME type", result.Media[0].MIME, "image/"+format)
	if config.Height > 2000 {
		t.Errorf("expected a height of at most 2000, got %d", config.Height)
	}
}

func TestArgumentsMustBeObjectWithUniqueKeys(t *testing.T) {
	for _, args := range []string{`null`, `[]`, `{"a":`, `{"path":"a","path":"b"}`} {
		_, err := prepareCall(newNamedTools("zoo", "feed"), "mcp__zoo__feed", args)
		assertErrorContains(t, err, "must be a JSON object")
	}
}

func TestManyToolsAreFoundBySearch(t *testing.T) {
	names := []string{"create_issue", "list_issues"}
	for i := range 197 {
		names = append(names, fmt.Sprintf("list_things_of_a_rather_long_kind_%d", i))
	}
	allTools := append(newNamedTools("hub", names...), newNamedTools("zoo", "feed")...)
	assertEqual(t, "directly offered tools", len(SelectOfferedTools(allTools[:3])), 3)
	offeredTools := SelectOfferedTools(allTools)
	if size := len(must(json.Marshal([]any{offeredTools[0].ToolSpec, offeredTools[1].ToolSpec}))); len(offeredTools) != 2 || size > 5000 {
		t.Errorf("expected 2 tools in at most 5000 bytes, got %d in %d", len(offeredTools), size)
	}
	assertContains(t, offeredTools[0].Description, "mcp__zoo__: feed")
	for query, expectedFirstTool := range map[string]string{
		"Create new issues": "mcp__hub__create_issue: Does", "list issue": "mcp__hub__list_issues:",
		"feed, mcp__hub__list_issues": "mcp__zoo__feed:", "zoo": "mcp__zoo__feed:", "qqq": "No tool", "": "No tool",
	} {
		if actual := must(runTool(offeredTools, tools.MCPSearch, fmt.Sprintf(`{"query":%q}`, query))).Text; !strings.HasPrefix(actual, expectedFirstTool) {
			t.Errorf("query %q: expected prefix %q, got %s", query, expectedFirstTool, actual)
		}
	}
	_, err := prepareCall(offeredTools, tools.MCPCall, `{"name":"mcp__zoo__feed","arguments":{}}`)
	assertErrorContains(t, err, "full name")
}

func TestUnwrap(t *testing.T) {
	for args, expected := range map[string]string{
		`{"name":"mcp__a__b","arguments":{"x":1}}`:     `mcp__a__b {"x":1}`,
		`{"name":"mcp__a__b","arguments":"{\"x\":1}"}`: `mcp__a__b {"x":1}`,
		`{"name":"mcp__a__b","arguments":null}`:        `mcp__a__b {}`,
		`{"name":"mcp__a__b"}`:                         `mcp__a__b {}`,
		`{"name":"Bash"}`:                              `MCPCall {"name":"Bash"}`,
		`{`:                                            `MCPCall {`,
	} {
		if name, innerArguments := UnwrapProxyCall(tools.MCPCall, json.RawMessage(args)); name+" "+string(innerArguments) != expected {
			t.Errorf("%s: expected %s, got %s %s", args, expected, name, innerArguments)
		}
	}
	if name, _ := UnwrapProxyCall("Skill", json.RawMessage(`{"name":"mcp__a__b"}`)); name != "Skill" {
		t.Errorf("expected Skill, got %s", name)
	}
}
