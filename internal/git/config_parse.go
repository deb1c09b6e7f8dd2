package git

import (
	"strings"

	"github.com/go-git/gcfg/v2/scanner"
	"github.com/go-git/gcfg/v2/token"
)

// parseConfig returns the settings of one config file, up to the first syntax error.
//
// It uses gcfg's scanner directly. The gcfg reader links encoding/gob, which
// slows start-up, and rejects two things that git accepts: a key on the same line
// as its section header, and bytes that are not UTF-8.
func parseConfig(data []byte) Config {
	fileSet := token.NewFileSet()
	file, err := fileSet.AddFile("", fileSet.Base(), len(data))
	var tokens scanner.Scanner
	if err != nil || tokens.Init(file, data, nil, 0) != nil {
		return nil
	}
	var config Config
	var keyPrefix string
	inHeader := false
	previousToken := token.EOL
	for {
		_, currentToken, literal, err := tokens.Scan()
		switch {
		case err != nil:
			return config
		case currentToken == token.LBRACK && !inHeader:
			inHeader = true
		case currentToken == token.IDENT && previousToken == token.LBRACK:
			keyPrefix = strings.ToLower(literal) + "."
		case currentToken == token.STRING && inHeader:
			keyPrefix += unquoteLiteral(literal, false) + "."
		case currentToken == token.RBRACK && inHeader:
			inHeader = false
		case inHeader:
			return config
		case currentToken == token.IDENT && previousToken != token.IDENT && keyPrefix != "":
			config = append(config, Setting{Key: keyPrefix + strings.ToLower(literal), Value: "true"})
		case currentToken == token.ASSIGN && previousToken == token.IDENT:
		case currentToken == token.STRING && previousToken == token.ASSIGN:
			config[len(config)-1].Value = unquoteLiteral(literal, true)
		case currentToken != token.EOL:
			return config
		}
		previousToken = currentToken
	}
}

// unquoteLiteral removes the quotes and escapes from a subsection name or, if isValue is set, from a value.
func unquoteLiteral(literal string, isValue bool) string {
	var text []byte
	quoted := false
	for i := 0; i < len(literal); i++ {
		char := literal[i]
		switch {
		case char == '"':
			quoted = !quoted
		case char == '\\' && i+1 < len(literal):
			i++
			if index := strings.IndexByte("ntb", literal[i]); index >= 0 && isValue {
				text = append(text, "\n\t\b"[index])
			} else if literal[i] != '\n' { // an escaped newline continues the line
				text = append(text, literal[i])
			}
		case quoted || len(text) > 0 || char != ' ' && char != '\t':
			text = append(text, char)
		}
	}
	return string(text)
}
