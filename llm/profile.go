package llm

// Profile selects the assistance that a model gets. The zero value is
// equivalent to ProfileStandard.
type Profile string

// The profiles. Each includes the assistance of the one before it.
const (
	// ProfileStandard leaves the model's replies as they are.
	ProfileStandard Profile = "standard"
	// ProfileOpen is for open-weight models: tool calls are repaired, and claims
	// that the transcript contradicts are questioned.
	ProfileOpen Profile = "open"
	// ProfileSmall is for models with few parameters: prompts and tools are
	// simplified, and code is requested as plain text instead of JSON.
	ProfileSmall Profile = "small"
)

// IsOpen reports whether p includes the assistance of ProfileOpen.
func (p Profile) IsOpen() bool { return p == ProfileOpen || p == ProfileSmall }
