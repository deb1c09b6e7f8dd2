// Package openai implements the Responses API, and Chat Completions with its
// vendor-specific variants.
package openai

import (
	"cmp"
	"path"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

const defaultBaseURL = "https://api.openai.com/v1"

// formatEffort returns the wire name of the supported level nearest to requestedEffort.
func formatEffort(requestedEffort llm.Effort, supportedEfforts []llm.Effort) string {
	effort := wire.NearestEffort(requestedEffort, supportedEfforts)
	if effort == llm.EffortOff {
		return "none"
	}
	return string(effort)
}

// shortenCacheKey hashes a key that exceeds the APIs' limit of 64 characters.
func shortenCacheKey(key string) string {
	if len(key) > 64 {
		return wire.Digest(key)
	}
	return key
}

type reasoningOptions struct {
	Enabled *bool  `json:"enabled,omitempty"`
	Effort  string `json:"effort,omitempty"`
	Summary string `json:"summary,omitempty"`
}

type fileContent struct {
	Name string `json:"filename,omitempty"`
	Data string `json:"file_data,omitempty"`
}

func newFileContent(media *llm.Media) fileContent {
	name := cmp.Or(strings.ReplaceAll(media.Name, `\`, "/"), "document.pdf")
	return fileContent{path.Base(name), wire.DataURL(media)}
}

// cacheCounts holds the input tokens that were read from or written to the cache.
type cacheCounts struct {
	ReadTokenCount  int `json:"cached_tokens"`
	WriteTokenCount int `json:"cache_write_tokens"`
}
