// Package shellquote quotes text for the shell commands that errand suggests.
package shellquote

import "strings"

// Quote returns text as one single-quoted POSIX shell word.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
