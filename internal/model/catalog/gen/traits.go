package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	claudeVersionPattern = regexp.MustCompile(`claude-[a-z]+-(\d+)(?:[-.](\d)\b)?`)
	gptVersionPattern    = regexp.MustCompile(`^(?:openai/)?gpt-(\d+)(?:\.(\d))?`)
	bedrockClaudePattern = regexp.MustCompile(`^global\.anthropic\.(claude-[a-z]+-\d(?:-\d)?)(?:-\d{8})?(?:-v\d.*)?$`)
)

// parseVersion returns ten times the version that pattern finds in id (47 for
// 4.7), or zero if there is no match.
func parseVersion(pattern *regexp.Regexp, id string) int {
	match := pattern.FindStringSubmatch(id)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	return major*10 + minor
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

// listTraits returns the request rules of a model, which the catalog package
// defines. The source has compatibility flags for only some hosts of a model, so
// most rules are derived from the vendor and the version.
func (m sourceModel) listTraits() []string {
	claudeVersion := parseVersion(claudeVersionPattern, m.ID)
	gptVersion := parseVersion(gptVersionPattern, m.ID)
	isOpenAIHost := m.provider == "openai" || m.provider == "azure"
	// GPT-5.1 to GPT-5.4 do not reason unless the request sets an effort.
	isOptInGPT := gptVersion >= 51 && gptVersion <= 54 && strings.HasPrefix(m.formatEfforts(), "off") && !strings.Contains(m.ID, "chat")

	var traits []string
	switch {
	case isFalse(m.Compat.SupportsTemperature), claudeVersion >= 47, m.isClaude() && strings.HasSuffix(m.ID, "-latest"),
		m.provider == "moonshot", isOpenAIHost && m.ID == "chat-latest":
		traits = append(traits, "no-temperature")
	case m.Reasoning && (m.isClaude() || gptVersion > 0 || isOpenAIHost && strings.HasPrefix(m.ID, "gpt-")):
		traits = append(traits, "no-temperature-with-reasoning")
	}
	if m.Reasoning && (m.isClaude() || isOptInGPT) {
		traits = append(traits, "default-effort")
	}
	if claudeVersion >= 45 {
		traits = append(traits, "long-cache")
	}
	if m.Compat.SupportsExplicitPromptCacheMode {
		traits = append(traits, "explicit-cache")
	}
	if isOpenAIHost && gptVersion >= 53 {
		traits = append(traits, "phases")
	}
	return traits
}

// applyCorrections fixes the known errors and omissions of the source.
func applyCorrections(models []sourceModel) []sourceModel {
	findModel := func(provider, id string) int {
		return slices.IndexFunc(models, func(m sourceModel) bool { return m.provider == provider && m.ID == id })
	}
	for i := range models {
		m := &models[i]
		switch {
		case m.ID == "gemini-2.5-pro":
			// Its minimum thinking budget is 128 tokens.
			m.ThinkingLevelMap = map[string]*string{"off": nil}
		case m.provider == "vertex" && len(m.Cost.Tiers) == 0:
			// Vertex has the same long-context prices as the Gemini API.
			if j := findModel("google", m.ID); j >= 0 && models[j].Cost.Input == m.Cost.Input {
				m.Cost.Tiers = models[j].Cost.Tiers
			}
		case m.provider == "bedrock":
			// The source omits older Claude models from the direct API, where they
			// have the price of Bedrock's global endpoint.
			if match := bedrockClaudePattern.FindStringSubmatch(m.ID); match != nil && findModel("anthropic", match[1]) < 0 {
				directModel := *m
				directModel.provider = "anthropic"
				directModel.ID = match[1]
				models = append(models, directModel)
			}
		}
	}
	return models
}
