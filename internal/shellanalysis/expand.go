package shellanalysis

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// wordOverheadBytes is the approximate memory overhead of a word in bytes, excluding its text.
const wordOverheadBytes = 64

// expandFields expands command arguments in bash's order: braces, tilde, parameters
// and substitutions, word splitting, then globs.
func (a *analyzer) expandFields(words []*syntax.Word, s *shellState) []string {
	fields := make([]string, 0, len(words))
	for _, word := range words {
		if text := word.Lit(); text != "" && !strings.ContainsAny(text, `\{~*?[`) {
			fields = append(fields, text)
			a.expandedBytes += len(text) + wordOverheadBytes
			continue
		}
		if a.expandedBytes > maxExpandedBytes {
			a.abortAnalysis()
			break
		}
		braceWord := *word
		syntax.SplitBraces(&braceWord)
		for _, parts := range expandBraces(braceWord.Parts) {
			for _, pattern := range a.splitFields(parts, s) {
				matches := a.expandGlob(pattern, *s)
				fields = append(fields, matches...)
				a.expandedBytes += (len(pattern) + wordOverheadBytes) * len(matches)
			}
		}
	}
	return fields
}

// fieldSplitter accumulates fields as glob patterns, with quoted text escaped.
type fieldSplitter struct {
	patterns     []string
	currentField strings.Builder
	inField      bool
}

func (f *fieldSplitter) writePattern(pattern string) {
	f.currentField.WriteString(pattern)
	f.inField = true
}

func (f *fieldSplitter) writeQuoted(text string) { f.writePattern(Escape(text, `\*?[`)) }

func (f *fieldSplitter) endField() {
	if f.inField {
		f.patterns = append(f.patterns, f.currentField.String())
	}
	f.currentField.Reset()
	f.inField = false
}

func (f *fieldSplitter) writeUnquoted(value string) {
	for _, r := range value {
		switch r {
		case ' ', '\t', '\n':
			f.endField()
		case 0:
			f.writePattern(unknownWords)
		case '\\':
			f.writePattern(`\\`)
		default:
			f.writePattern(string(r))
		}
	}
}

func (a *analyzer) splitFields(parts []syntax.WordPart, s *shellState) []string {
	var f fieldSplitter
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text := part.Value
			if i == 0 && strings.HasPrefix(text, "~") {
				var home string
				home, text = expandTilde(text, *s)
				f.writeQuoted(home)
			}
			if text != "" {
				f.writePattern(text)
			}
		case *syntax.SglQuoted:
			f.writeQuoted(expandSingleQuoted(part))
		case *syntax.DblQuoted:
			if len(part.Parts) != 1 || !isAllArguments(part.Parts[0]) || s.args == nil {
				f.writeQuoted(a.expandDoubleQuoted(part, s))
				continue
			}
			for i, arg := range s.args[1:] {
				if i > 0 {
					f.endField()
				}
				f.writeQuoted(arg)
			}
		default:
			f.writeUnquoted(a.expandPart(part, s))
		}
	}
	f.endField()
	return f.patterns
}

func isAllArguments(part syntax.WordPart) bool {
	p, ok := part.(*syntax.ParamExp)
	return ok && p.Param != nil && p.Param.Value == "@" && p.Exp == nil && isSimpleParameter(p)
}

// expandWord expands a word without word splitting, as for the value of an assignment.
func (a *analyzer) expandWord(word *syntax.Word, s *shellState) string {
	if word == nil {
		return ""
	}
	var text strings.Builder
	for i, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			home := ""
			remainder := part.Value
			if i == 0 && strings.HasPrefix(remainder, "~") {
				home, remainder = expandTilde(remainder, *s)
			}
			text.WriteString(home + Unescape(remainder, ""))
		case *syntax.SglQuoted:
			text.WriteString(expandSingleQuoted(part))
		case *syntax.DblQuoted:
			text.WriteString(a.expandDoubleQuoted(part, s))
		default:
			text.WriteString(a.expandPart(part, s))
		}
	}
	return text.String()
}

func expandTilde(text string, s shellState) (home, remainder string) {
	user, _, _ := strings.Cut(text[1:], "/")
	home = s.getVariable("HOME")
	remainder = text[1+len(user):]
	switch {
	case user == "", user == filepath.Base(home):
		return home, remainder
	case syntax.ValidName(user):
		return "/home/" + user, remainder // any path outside the workspace gives the same analysis
	}
	return Unknown, remainder
}

func expandSingleQuoted(q *syntax.SglQuoted) string {
	if !q.Dollar {
		return q.Value
	}
	text := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\'`, "'", `\\`, `\`, `\`, Unknown).Replace(q.Value)
	if knownPrefix, _, hasUnknown := strings.Cut(text, Unknown); hasUnknown {
		return knownPrefix + Unknown
	}
	return text
}

func (a *analyzer) expandDoubleQuoted(q *syntax.DblQuoted, s *shellState) string {
	var text strings.Builder
	for _, part := range q.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			text.WriteString(Unescape(literal.Value, "$`\"\\"))
		} else {
			text.WriteString(a.expandPart(part, s))
		}
	}
	return text.String()
}

// expandPart returns the value of a part that begins with $, a backquote or <(.
func (a *analyzer) expandPart(part syntax.WordPart, s *shellState) string {
	switch part := part.(type) {
	case *syntax.ParamExp:
		return a.expandParameter(part, s)
	case *syntax.CmdSubst:
		return strings.TrimRight(a.analyzeSubshell(part.Stmts, *s), "\n")
	case *syntax.ProcSubst:
		outerStdin := a.stdin
		a.stdin = Unknown
		a.analyzeSubshell(part.Stmts, *s)
		a.stdin = outerStdin
		return pipePath
	case *syntax.ArithmExp:
		a.analyzeArithmetic(part.X, s)
		return unknownNumber
	case *syntax.BraceExp: // too large to expand
		for _, element := range part.Elems {
			a.expandWord(element, s)
		}
		return unknownWords
	}
	a.recordOpaque(a.getSourceText(part))
	return Unknown
}

func isSimpleParameter(p *syntax.ParamExp) bool {
	return !p.Excl && !p.Length && !p.Width && p.Index == nil && p.Slice == nil && p.Repl == nil && p.Names == 0
}

func (a *analyzer) expandParameter(p *syntax.ParamExp, s *shellState) string {
	if p.Param == nil {
		a.recordOpaque(a.getSourceText(p))
		return Unknown
	}
	name := p.Param.Value
	value := s.getVariable(name)
	isMultiWord := name == "@" || p.Names != 0
	if index, ok := p.Index.(*syntax.Word); ok && isInList(index.Lit(), "@ *") {
		isMultiWord = true
	} else {
		a.analyzeArithmetic(p.Index, s)
	}
	if p.Excl && !isMultiWord { // the target of an indirect expansion may contain a subscript, which is evaluated as code
		a.recordOpaque(a.getSourceText(p))
	}
	if p.Slice != nil {
		a.analyzeArithmetic(p.Slice.Offset, s)
		a.analyzeArithmetic(p.Slice.Length, s)
	}
	if p.Repl != nil {
		a.expandOperand(p.Repl.Orig, s)
		a.expandOperand(p.Repl.With, s)
	}
	if p.Exp != nil {
		operand := a.expandOperand(p.Exp.Word, s)
		switch p.Exp.Op {
		case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
			if value == "" || !IsKnown(value) {
				value = Unknown
			}
		case syntax.AssignUnset, syntax.AssignUnsetOrNull:
			*s = a.setVariable(*s, name, Unknown, a.getSourceText(p))
			value = Unknown
		case syntax.OtherParamOps:
			value = Unknown
			if operand == "P" { // prompt expansion executes command substitutions
				a.recordOpaque(a.getSourceText(p))
			}
		default:
			value = Unknown
		}
	}
	switch {
	case isMultiWord:
		return unknownWords
	case p.Length, isInList(name, "? # $ !"):
		return unknownNumber
	case !isSimpleParameter(p):
		return Unknown
	}
	return value
}

// expandOperand expands the word in ${name:-word} and similar forms. Bash may execute
// substitutions there that the parser treats as quoted or literal text.
func (a *analyzer) expandOperand(word *syntax.Word, s *shellState) string {
	text := a.expandWord(word, s)
	if containsSubstitution(text) {
		a.recordOpaque(a.getSourceText(word))
	}
	return text
}

func containsSubstitution(text string) bool {
	return containsEntryFunc("$( ` <( >(", func(openingToken string) bool { return strings.Contains(text, openingToken) })
}

// Escape inserts a backslash before each byte of text that occurs in specialChars.
func Escape(text, specialChars string) string {
	if !strings.ContainsAny(text, specialChars) {
		return text
	}
	var escapedText strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(specialChars, c) >= 0 {
			escapedText.WriteByte('\\')
		}
		escapedText.WriteByte(c)
	}
	return escapedText.String()
}

// Unescape removes the backslash before each byte that occurs in specialChars, or
// before any byte if specialChars is empty.
func Unescape(text, specialChars string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	unescapedText := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (specialChars == "" || slices.Contains([]byte(specialChars), text[i+1])) {
			i++
		}
		unescapedText = append(unescapedText, text[i])
	}
	return string(unescapedText)
}
