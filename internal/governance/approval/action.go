// Package approval stores signed approvals of single tool calls, in OpenSSH's signature format.
// docs/governance.md describes the files.
package approval

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"strings"
)

// Action is the tool call and context that an approval is bound to.
type Action struct {
	Repository string `json:"repository"`
	// Directory is the working directory, relative to the repository root.
	Directory string `json:"directory"`
	Intent    string `json:"intent"`
	Tool      string `json:"tool"`
	// Arguments is the result of [Canonicalize].
	Arguments jsontext.Value `json:"arguments"`
	// Unmasked is the digest of the original arguments, if Arguments has masked secrets.
	Unmasked string `json:"unmasked,omitempty"`
}

const idLength = 16

// ID returns a truncated hash of the action. It only locates the records; signatures cover the whole action.
func (a Action) ID() string { return Digest(encodeJSON(a))[:idLength] }

func (a Action) equal(other Action) bool { return bytes.Equal(encodeJSON(a), encodeJSON(other)) }

// Digest returns the SHA-256 of data in hexadecimal.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Canonicalize formats arguments with sorted keys and no white space. It rejects keys that differ
// only in letter case, because a tool might read either one.
func Canonicalize(arguments jsontext.Value) (jsontext.Value, error) {
	// Action IDs are derived from this encoding, so these options must not change.
	canonicalJSON, err := jsontext.AppendFormat(nil, arguments, jsontext.ReorderRawObjects(true), jsontext.EscapeForJS(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	var object map[string]jsontext.Value
	if json.Unmarshal(canonicalJSON, &object) != nil {
		return nil, fmt.Errorf("arguments must be a JSON object, got %s", arguments.Kind())
	}
	seenKeys := map[string]bool{}
	for key := range object {
		foldedKey := strings.ToLower(strings.ToUpper(key))
		if seenKeys[foldedKey] {
			return nil, fmt.Errorf("duplicate argument %q (keys are case-insensitive)", foldedKey)
		}
		seenKeys[foldedKey] = true
	}
	return canonicalJSON, nil
}

// encodeJSON returns one line without a line ending, so that git's line ending conversion cannot alter it.
func encodeJSON(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // callers pass only values that are valid JSON
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
