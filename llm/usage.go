package llm

import "cmp"

// BytesPerToken is the ratio used to estimate a token count that no provider has
// reported.
const BytesPerToken = 4

// Usage holds token counts. The four serialized counts are disjoint: Input excludes
// cached tokens, and Output includes reasoning.
type Usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
	// LongCacheWrite is the part of CacheWrite that has a TTL of one hour. It
	// affects only the cost, and is not serialized.
	LongCacheWrite int `json:"-"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		Input:      u.Input + other.Input,
		Output:     u.Output + other.Output,
		CacheRead:  u.CacheRead + other.CacheRead,
		CacheWrite: u.CacheWrite + other.CacheWrite,

		LongCacheWrite: u.LongCacheWrite + other.LongCacheWrite,
	}
}

// Prompt returns the number of input tokens, including cached ones.
func (u Usage) Prompt() int { return u.Input + u.CacheRead + u.CacheWrite }

// Total returns the sum of the input and output tokens.
func (u Usage) Total() int { return u.Prompt() + u.Output }

// longCacheWriteFactor is the price of a one-hour cache write, relative to the
// input price.
const longCacheWriteFactor = 2

// Price is in US dollars per million tokens.
type Price struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cacheRead,omitempty"`
	CacheWrite float64 `json:"cacheWrite,omitempty"`
	// Long replaces these prices for a request of more than LongAbove tokens.
	Long      *Price `json:"long,omitempty"`
	LongAbove int    `json:"longAbove,omitempty"`
}

// Cost returns the cost in US dollars of one request with usage u. An unset cache price
// defaults to the input price, so that cached tokens are never treated as free.
func (p *Price) Cost(u Usage) float64 {
	if p.Long != nil && u.Prompt() > p.LongAbove {
		return p.Long.Cost(u)
	}
	perMillion := float64(u.Input)*p.Input + float64(u.Output)*p.Output +
		float64(u.CacheRead)*cmp.Or(p.CacheRead, p.Input) +
		float64(u.CacheWrite-u.LongCacheWrite)*cmp.Or(p.CacheWrite, p.Input) +
		float64(u.LongCacheWrite)*max(longCacheWriteFactor*p.Input, p.CacheWrite)
	return perMillion / 1e6
}
