package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/sanitize"
)

// Names and descriptions are sent with every request, so their length is limited.
const (
	maxNameLength        = 64
	maxDescriptionLength = 1024
)

// definition holds the fields common to skills and agents.
type definition struct {
	Name, Description string
	// File is empty for a built-in definition or one from the SDK.
	File string

	isUntrusted bool
}

func (p *Project) newDefinition(d *document, source sourceDir, defaultName, description string) definition {
	return definition{
		Name:        strings.ReplaceAll(sanitize.Line(cmp.Or(d.getString("name"), defaultName), maxNameLength), " ", "-"),
		Description: sanitize.Line(description, maxDescriptionLength),
		File:        d.file,
		isUntrusted: source.inProject && !p.opts.Trusted,
	}
}

func (d *definition) base() *definition { return d }

type definitionHolder interface{ base() *definition }

func findByName[D definitionHolder](definitions []D, name string) int {
	return slices.IndexFunc(definitions, func(d D) bool { return strings.EqualFold(d.base().Name, name) })
}

// registerDefinition adds newEntry to definitions, or replaces the definition with the same name.
// An untrusted project cannot replace a user or built-in definition: `--agent plan`
// must stay read-only.
func registerDefinition[D definitionHolder](p *Project, definitions []D, newEntry D) []D {
	i := findByName(definitions, newEntry.base().Name)
	switch {
	case i < 0:
		return append(definitions, newEntry)
	case newEntry.base().isUntrusted && !definitions[i].base().isUntrusted:
		p.Ignored = append(p.Ignored, fmt.Sprintf("%s, which would replace %s", p.getDisplayPath(newEntry.base().File), definitions[i].base().Name))
	default:
		definitions[i] = newEntry
	}
	return definitions
}

func (p *Project) recordIgnored(keys []string, file string) {
	if len(keys) > 0 {
		p.Ignored = append(p.Ignored, strings.Join(keys, ", ")+" in "+p.getDisplayPath(file))
	}
}
