// Command manual writes the flag reference or the man page from the flag table and the command tree.
//
//	manual flags|man FILE
package main

//go:generate go run . flags ../../docs/flags.md

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/cli"
)

//go:embed *.tmpl
var templates embed.FS

func main() {
	if err := writePage(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func writePage(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: manual flags|man FILE")
	}
	page, err := renderPage(args[0])
	if err != nil {
		return err
	}
	return os.WriteFile(args[1], []byte(page), 0o644)
}

func renderPage(name string) (string, error) {
	reference := cli.Describe()
	pages, err := template.New("").Funcs(template.FuncMap{
		"version":    func() string { return errand.Version },
		"trim":       strings.TrimSpace,
		"join":       func(words []string) string { return strings.Join(words, ", ") },
		"escapeCell": strings.NewReplacer("|", `\|`).Replace,
		"formatCode": formatFlagsAsCode,
		"escapeRoff": escapeRoff,
		"formatFlag": func(flag cli.Flag) string {
			return strings.TrimSpace(strings.Join(flag.Names, ", ") + " " + flag.Value)
		},
		"sharedFlags": func(command cli.Command) string { return describeSharedFlags(reference, command) },
	}).ParseFS(templates, "*.tmpl")
	if err != nil {
		return "", err
	}
	var page strings.Builder
	err = pages.ExecuteTemplate(&page, name+".tmpl", reference)
	return page.String(), err
}

// describeSharedFlags lists the run flags that command accepts, or those that it excludes if that list is shorter.
func describeSharedFlags(reference cli.Reference, command cli.Command) string {
	var excludedFlags []string
	for _, group := range reference.Groups {
		for _, flag := range group.Flags {
			if name := flag.Names[len(flag.Names)-1]; group.Title != "" && !slices.Contains(command.SharedFlags, name) {
				excludedFlags = append(excludedFlags, name)
			}
		}
	}
	switch {
	case len(excludedFlags) == 0:
		return "all run flags"
	case len(excludedFlags) < len(command.SharedFlags):
		return "all run flags except " + strings.Join(excludedFlags, ", ")
	}
	return strings.Join(command.SharedFlags, ", ")
}

// formatFlagsAsCode wraps each flag in text in Markdown backticks.
func formatFlagsAsCode(text string) string {
	words := strings.Fields(text)
	for i, word := range words {
		if name := strings.TrimRight(word, ",;."); strings.HasPrefix(name, "-") {
			words[i] = "`" + name + "`" + word[len(name):]
		}
	}
	return strings.Join(words, " ")
}

// escapeRoff escapes text so that no line parses as a roff request, and commands copied from the page work in a shell.
func escapeRoff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n.", "\n"+`\&.`).Replace("\n" + text)
	return text[1:]
}
