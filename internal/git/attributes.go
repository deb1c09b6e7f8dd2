package git

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/process"
)

// DetectUnconverted returns a predicate that reports whether an entry's blob is byte-identical to
// the file that was staged: no filter or line ending conversion applied. env is git's environment,
// and untracked lists the [AttributesFile]s that are not in index.
func (r Repo) DetectUnconverted(ctx context.Context, env []string, index Index, untrackedPaths ...string) (func(Entry) bool, error) {
	config := r.ListConfig(ctx)
	attributesFile, _ := config.Lookup("core.attributesfile")
	autoCRLF, _ := config.Lookup("core.autocrlf")
	rules, isComplete := r.readAttributeRules(env, index, untrackedPaths)
	maySet := func(attributes ...string) bool {
		return !isComplete || attributesFile != "" || slices.ContainsFunc(strings.Fields(rules), func(word string) bool {
			name, _, _ := strings.Cut(word, "=")
			return slices.Contains(attributes, name)
		})
	}
	var filtered []string
	var group errgroup.Group
	mayFilter := maySet("filter", "ident", "working-tree-encoding")
	if mayFilter {
		group.Go(func() (err error) {
			filtered, err = r.OutputFields(ctx, "ls-files", "-z", "--", ".", ":(exclude,attr:!filter !ident !working-tree-encoding)")
			return err
		})
	}
	// Line ending conversion changes the size, so comparing sizes detects it.
	var sizes map[string]int64
	if mayFilter || maySet("text", "eol", "crlf") || cmp.Or(autoCRLF, "false") != "false" {
		sizes, _ = r.GetBlobSizes(ctx, index.IDs()) // in a partial clone, entries with a missing blob count as converted
	}
	return func(entry Entry) bool {
		size, known := sizes[entry.ID]
		_, isFiltered := slices.BinarySearch(filtered, entry.Name)
		return !isFiltered && (sizes == nil || known && uint32(size) == entry.Size)
	}, group.Wait()
}

// readAttributeRules concatenates the files that gitattributes(5) lists. complete is false if one is unreadable.
func (r Repo) readAttributeRules(env []string, index Index, untrackedPaths []string) (rules string, isComplete bool) {
	program, _ := process.LookPath(env, "git")
	getenv := func(name string) string { return process.Getenv(env, name) }
	user := User{Home: getenv("HOME"), Getenv: getenv}
	optionalPaths := []string{
		"/etc/gitattributes", filepath.Join(program, "..", "..", "etc", "gitattributes"),
		user.getConfigDirPath("attributes"), filepath.Join(r.CommonDir(), "info", "attributes"),
	}
	paths := slices.Clone(optionalPaths)
	for _, name := range untrackedPaths {
		paths = append(paths, r.Path(name))
	}
	for _, entry := range index.Entries {
		if strings.HasSuffix(entry.Name, AttributesFile) {
			paths = append(paths, r.Path(entry.Name))
		}
	}
	var content strings.Builder
	for i, path := range paths {
		text, err := textfile.Read(path)
		// If a tracked attributes file is missing from the work tree, git reads it from the index.
		if err != nil && (i >= len(optionalPaths) || !errors.Is(err, fs.ErrNotExist)) {
			return "", false
		}
		content.WriteString(string(text) + "\n")
	}
	return content.String(), true
}
