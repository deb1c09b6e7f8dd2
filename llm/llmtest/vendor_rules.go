package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/llm"
)

// These rules are written from the vendors' documentation, independently of the
// model catalog. They apply only to model names that the vendors use.

// parseVersion returns ten times the version that follows prefix in model (47 for
// "4-7" or "4.7"), or zero if there is none.
func parseVersion(model, prefix string) int {
	remainder, hasPrefix := strings.CutPrefix(model, prefix)
	fields := strings.FieldsFunc(remainder, func(r rune) bool { return r == '-' || r == '.' })
	if !hasPrefix || len(fields) == 0 {
		return 0
	}
	major, _ := strconv.Atoi(fields[0])
	minor := 0
	if len(fields) > 1 && len(fields[1]) == 1 {
		minor, _ = strconv.Atoi(fields[1])
	}
	return major*10 + minor
}

func parseClaudeVersion(model string) int {
	version := 0
	for _, family := range []string{"haiku", "sonnet", "opus", "fable"} {
		version = max(version, parseVersion(model, "claude-"+family+"-"))
	}
	return version
}

func checkClaudeParameters(body *anthropicRequest) error {
	version := parseClaudeVersion(body.Model)
	outputLimit := 128_000
	if version <= 45 {
		outputLimit = 64_000
	}
	thinkingType := body.Thinking.Type
	switch {
	case body.Temperature != nil && version >= 47:
		return errors.New("`temperature` is deprecated for this model")
	case body.Temperature != nil && *body.Temperature != 1 && (thinkingType == "enabled" || thinkingType == "adaptive"):
		return errors.New("`temperature` may only be set to 1 when thinking is enabled")
	case version > 0 && body.MaxTokens > outputLimit:
		return fmt.Errorf("max_tokens: %d > %d, which is the maximum number of output tokens for %s", body.MaxTokens, outputLimit, body.Model)
	case thinkingType == "enabled" && body.Thinking.BudgetTokens < 1024:
		return errors.New("thinking.budget_tokens: must be at least 1024")
	case thinkingType == "enabled" && version >= 47, thinkingType == "adaptive" && version > 0 && version <= 45:
		return fmt.Errorf("thinking.type: %q is not supported for %s", thinkingType, body.Model)
	}
	return nil
}

// checkClaudeSchema applies Anthropic's rules for a tool's input schema.
func checkClaudeSchema(schema json.RawMessage) error {
	var root struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(schema, &root) // The caller has checked the syntax.
	for _, name := range slices.Sorted(maps.Keys(root.Properties)) {
		if !isValidName(strings.ReplaceAll(name, ".", "_")) {
			return fmt.Errorf("properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$', got %q", name)
		}
	}
	if keyword := findDraft4Keyword(schema); keyword != "" {
		return fmt.Errorf("JSON schema is invalid: the value of %q must match JSON Schema draft 2020-12", keyword)
	}
	return nil
}

// findDraft4Keyword returns a keyword, in schema or a subschema, whose value has a
// type that draft 2020-12 no longer allows. It returns "" if there is none.
func findDraft4Keyword(schema json.RawMessage) string {
	var keywords map[string]json.RawMessage
	_ = json.Unmarshal(schema, &keywords) // A boolean schema has no keywords.
	for _, keyword := range slices.Sorted(maps.Keys(keywords)) {
		value := keywords[keyword]
		var subschemas []json.RawMessage
		switch keyword {
		case "exclusiveMinimum", "exclusiveMaximum", "required":
			if string(value) == "true" || string(value) == "false" {
				return keyword
			}
		case "items", "additionalProperties", "not":
			if value[0] == '[' {
				return keyword
			}
			subschemas = []json.RawMessage{value}
		case "anyOf", "oneOf", "allOf", "prefixItems":
			_ = json.Unmarshal(value, &subschemas)
		case "properties", "$defs", "definitions":
			var namedSchemas map[string]json.RawMessage
			_ = json.Unmarshal(value, &namedSchemas)
			subschemas = slices.Collect(maps.Values(namedSchemas))
		}
		for _, subschema := range subschemas {
			if found := findDraft4Keyword(subschema); found != "" {
				return found
			}
		}
	}
	return ""
}

// checkGPTParameters applies OpenAI's rules, on either of its APIs.
func checkGPTParameters(req *Request) error {
	const outputLimit = 128_000
	version := parseVersion(req.Model, "gpt-")
	if version < 50 {
		return nil
	}
	isOptIn := version >= 51 && version <= 54
	isReasoning := req.Reasoning != "none" && (req.Reasoning != "" || !isOptIn)
	switch {
	case req.Temperature != nil && isReasoning:
		return errors.New("unsupported parameter: 'temperature' is not supported with this model")
	case req.MaxTokens > outputLimit:
		return fmt.Errorf("the output limit is too large: this model supports at most %d tokens, got %d", outputLimit, req.MaxTokens)
	}
	return nil
}

// checkChatReasoning applies the rules of Z.ai and Moonshot.
func checkChatReasoning(model, thinkingType string, effort llm.Effort) error {
	switch {
	case parseVersion(model, "glm-") >= 53 && thinkingType == "disabled":
		return errors.New("thinking.type: this model does not support disabling thinking")
	case strings.HasPrefix(model, "kimi-k2") && effort == "none":
		return errors.New(`reasoning_effort: "none" is not supported; use thinking.type`)
	}
	return nil
}
