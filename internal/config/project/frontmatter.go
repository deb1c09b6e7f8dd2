package project

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/permission"
)

const maxFrontMatterBytes = 32 << 10

// document is a Markdown file with YAML front matter. Reading an invalid field sets
// err, so that the caller can read all fields and check for an error once.
type document struct {
	file         string
	body         string
	fields       map[string]ast.Node
	accessedKeys map[string]bool
	source       permission.Source
	err          error
}

func (p *Project) readDocument(path string, source sourceDir) (*document, bool) {
	text, ok := p.readFile(path, source.inProject)
	if !ok {
		return nil, false
	}
	d := &document{file: path, accessedKeys: map[string]bool{}, source: permission.Source{Name: path, Lenient: true, Tools: p.opts.Tools}}
	if source.inProject {
		d.source.Root = p.opts.Root
	}
	d.parseText(text)
	return d, true
}

func (d *document) recordError(line int, err error) {
	if d.err == nil {
		d.err = fmt.Errorf("%s:%d: %w", d.file, line, err)
	}
}

func (d *document) parseText(text string) {
	lines := strings.Split(text, "\n")
	isFence := func(line string) bool { return strings.TrimRight(line, " \t") == "---" }
	start := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) != "" })
	if start < 0 || !isFence(lines[start]) {
		d.body = strings.TrimSpace(text)
		return
	}
	lines[start] = "" // A blank line preserves the parser's line numbers.
	end := slices.IndexFunc(lines, isFence)
	if end < 0 {
		d.recordError(start+1, errors.New("the front matter has no closing ---"))
		return
	}
	d.body = strings.TrimSpace(strings.Join(lines[end+1:], "\n"))
	frontMatter := strings.ReplaceAll(strings.Join(lines[:end], "\n"), "\u00a0", " ") // non-breaking spaces from pasted text
	if len(frontMatter) > maxFrontMatterBytes {
		d.recordError(start+1, fmt.Errorf("the front matter exceeds the size limit of %d KiB", maxFrontMatterBytes>>10))
		return
	}
	file, err := parser.ParseBytes([]byte(frontMatter), 0)
	if err != nil {
		file, err = parser.ParseBytes([]byte(quoteInvalidScalars(frontMatter)), 0)
	}
	if yamlErr, ok := errors.AsType[yaml.Error](err); ok && yamlErr.GetToken() != nil {
		d.recordError(yamlErr.GetToken().Position.Line, errors.New("not valid YAML: "+yamlErr.GetMessage()))
	} else if err != nil {
		d.recordError(start+1, err)
	} else if len(file.Docs) > 0 && file.Docs[0].Body != nil {
		d.fields = map[string]ast.Node{}
		d.collectFields(file.Docs[0].Body, "")
	}
}

// quoteInvalidScalars quotes the values that Claude Code accepts but YAML does not: a
// description containing a colon, a hint such as "[file] [line]", and an unquoted
// glob.
func quoteInvalidScalars(frontMatter string) string {
	var out strings.Builder
	for line := range strings.SplitSeq(frontMatter, "\n") {
		key, value, _ := strings.Cut(line, ": ")
		value = strings.TrimSpace(value)
		isProse := (key == "description" || key == "when_to_use") && strings.IndexFunc(value, unicode.IsLetter) == 0
		isGlob := strings.HasPrefix(value, "*") || key == "paths" && strings.HasPrefix(value, "{")
		if isProse || isGlob || key == "argument-hint" && value != "" {
			line = key + ": '" + strings.ReplaceAll(value, "'", "''") + "'"
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

func (d *document) collectFields(node ast.Node, prefix string) {
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		d.recordError(node.GetToken().Position.Line, errors.New("expected lines of the form key: value"))
		return
	}
	for _, pair := range mapping.Values {
		switch key := prefix + normalizeKey(pair.Key.GetToken().Value); {
		case pair.Value.Type() == ast.NullType:
		case key == "permissions":
			d.collectFields(pair.Value, key+".")
		default:
			d.fields[key] = pair.Value
		}
	}
}

// normalizeKey maps allowed-tools, allowed_tools and allowedTools to the same key.
func normalizeKey(key string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(key, "-", ""), "_", ""))
}

func (d *document) getField(key string) ast.Node {
	d.accessedKeys[normalizeKey(key)] = true
	return d.fields[normalizeKey(key)]
}

func (d *document) hasField(key string) bool { return d.getField(key) != nil }

// findMisspelledKeys returns a warning for each unread field whose name is similar to one of keys.
func (d *document) findMisspelledKeys(keys ...string) (warnings []string) {
	for _, key := range slices.Sorted(maps.Keys(d.fields)) {
		if nearestMatch := suggest.FindNearest(key, keys); nearestMatch != "" && !d.accessedKeys[key] {
			warnings = append(warnings, fmt.Sprintf("%s:%d: unknown key; did you mean %s?", d.file, d.fields[key].GetToken().Position.Line, nearestMatch))
		}
	}
	return warnings
}

func (d *document) recordFieldError(key string, err error) {
	if err != nil {
		line := 1
		if d.hasField(key) {
			line = d.getField(key).GetToken().Position.Line
		}
		d.recordError(line, fmt.Errorf("%s: %w", key, err))
	}
}

// getStrings returns the field key, which is a scalar or a list of scalars.
func (d *document) getStrings(key string) (items []string) {
	nodes := []ast.Node{d.getField(key)}
	if list, ok := nodes[0].(*ast.SequenceNode); ok {
		nodes = list.Values
	}
	for _, node := range nodes {
		switch node := node.(type) {
		case nil:
		case *ast.LiteralNode:
			items = append(items, strings.TrimSpace(node.Value.Value))
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
			items = append(items, strings.TrimSpace(node.GetToken().Value))
		default:
			d.recordFieldError(key, fmt.Errorf("must be a string or a list of strings, got a YAML %s node; quote the value", node.Type()))
		}
	}
	return items
}

func (d *document) getString(key string) string { return strings.Join(d.getStrings(key), " ") }

func (d *document) getBool(key string, defaultValue bool) bool {
	switch strings.ToLower(d.getString(key)) {
	case "":
		return defaultValue
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	d.recordFieldError(key, fmt.Errorf("must be true or false, got %.40q", d.getString(key)))
	return defaultValue
}

func (d *document) getPositiveInt(key string) int {
	if !d.hasField(key) {
		return 0
	}
	n, err := strconv.Atoi(d.getString(key))
	if err != nil || n < 1 {
		d.recordFieldError(key, fmt.Errorf("must be a positive integer, got %.40q", d.getString(key)))
	}
	return n
}

func (d *document) getRules(keys ...string) (allRules []permission.Rule) {
	for _, key := range keys {
		for _, item := range d.getStrings(key) {
			rules, err := permission.ParseRules(item, d.source)
			d.recordFieldError(key, err)
			allRules = append(allRules, rules...)
		}
	}
	return allRules
}
