// Package systemprompt holds the longer texts that errand sends to models.
package systemprompt

import _ "embed" // for the texts

// System is the built-in system prompt.
//
//go:embed system.md
var System string

// Small stands in for System with a model too small to follow it.
//
//go:embed small.md
var Small string
