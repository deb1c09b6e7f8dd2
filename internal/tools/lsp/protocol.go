package lsp

import (
	"cmp"
	"encoding/json"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// This file declares the subset of the Language Server Protocol that errand uses.

// textPosition is zero-based. Character is in UTF-16 code units.
type textPosition struct {
	Line      int `json:"line"`
	Character int `json:"character"`
}

type textRange struct {
	Start textPosition `json:"start"`
}

type location struct {
	URI   string    `json:"uri"`
	Range textRange `json:"range"`
}

type textDocument struct {
	URI        string  `json:"uri"`
	LanguageID string  `json:"languageId,omitempty"`
	Version    int     `json:"version,omitempty"`
	Text       *string `json:"text,omitempty"`
}

// documentParams is the union of the parameters of the textDocument methods.
type documentParams struct {
	TextDocument   textDocument      `json:"textDocument"`
	Position       *textPosition     `json:"position,omitempty"`
	Context        *referenceContext `json:"context,omitempty"`
	ContentChanges []contentChange   `json:"contentChanges,omitempty"`
	// ForceRebuild is a clangd extension. Without it, unchanged text produces no new diagnostics.
	ForceRebuild bool `json:"forceRebuild,omitempty"`
}

func newDocumentParams(path string) documentParams {
	return documentParams{TextDocument: textDocument{URI: convertPathToURI(path)}}
}

type referenceContext struct {
	IncludeDeclaration bool `json:"includeDeclaration"`
}

type contentChange struct {
	Text string `json:"text"`
}

type fileEvent struct {
	URI  string `json:"uri"`
	Type int    `json:"type"`
}

const (
	fileCreated = 1 + iota
	fileChanged
	fileDeleted
)

type diagnostic struct {
	Range    textRange `json:"range"`
	Severity int       `json:"severity"`
	Message  string    `json:"message"`
}

const (
	severityError   = 1
	severityWarning = 2
)

// symbolInfo is a DocumentSymbol or, if it has a Location, a SymbolInformation.
type symbolInfo struct {
	Name           string       `json:"name"`
	Kind           int          `json:"kind"`
	Detail         string       `json:"detail"`
	SelectionRange textRange    `json:"selectionRange"`
	Children       []symbolInfo `json:"children"`
	Location       location     `json:"location"`
}

func (s symbolInfo) line() int { return max(s.SelectionRange.Start.Line, s.Location.Range.Start.Line) }

func (s symbolInfo) kindName() string {
	names := strings.Fields(`file module namespace package class method property field constructor enum interface function
		variable constant string number boolean array object key null member struct event operator parameter`)
	if s.Kind < 1 || s.Kind > len(names) {
		return "symbol"
	}
	return names[s.Kind-1]
}

// oneOrMany decodes an array or a single element.
type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]T)(list))
}

// markedText decodes a string, or an object with a "value" string.
type markedText string

func (text *markedText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(text))
	}
	var object struct{ Value string }
	err := json.Unmarshal(data, &object)
	*text = markedText(object.Value)
	return err
}

const clientCapabilities = `{
	"workspace": {"configuration": true, "didChangeWatchedFiles": {"dynamicRegistration": true}, "symbol": {}},
	"window": {"workDoneProgress": true},
	"textDocument": {
		"synchronization": {"didSave": true},
		"publishDiagnostics": {"versionSupport": true},
		"diagnostic": {},
		"hover": {"contentFormat": ["plaintext"]},
		"documentSymbol": {"hierarchicalDocumentSymbolSupport": true}
	}
}`

func convertPathToURI(file string) string {
	return (&url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(file))}).String()
}

// convertURIToPath returns the path of a file URI, and any other URI unchanged.
func convertURIToPath(uri string) string {
	parsedURL, err := url.Parse(uri)
	if err != nil || parsedURL.Scheme != "file" {
		return uri
	}
	localPath := strings.TrimPrefix(parsedURL.Path, "/")
	if volume := filepath.VolumeName(localPath); volume != "" {
		return filepath.Clean(strings.ToUpper(volume) + localPath[len(volume):])
	}
	return filepath.Clean(cmp.Or(parsedURL.Path, "/"))
}
