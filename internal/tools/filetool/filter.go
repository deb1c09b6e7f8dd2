package filetool

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/tools/search"
)

// fileFilter implements Grep's glob and type arguments.
type fileFilter struct {
	includeGlobs, excludeGlobs []string
	typeGlob                   string
	root                       targetPath
}

func newFileFilter(globs, fileType string, root targetPath) (fileFilter, error) {
	filter := fileFilter{root: root}
	if fileType != "" {
		filter.typeGlob = getTypeGlob(strings.ToLower(strings.TrimLeft(fileType, "*.")))
		if err := checkGlob(filter.typeGlob); err != nil {
			return filter, err
		}
	}
	for _, glob := range splitGlobs(globs) {
		glob, isNegated := strings.CutPrefix(glob, "!")
		glob = strings.TrimPrefix(glob, "./")
		if err := checkGlob(glob); err != nil {
			return filter, err
		}
		switch dir, isDir := strings.CutSuffix(glob, "/"); {
		case isNegated:
			filter.excludeGlobs = append(filter.excludeGlobs, dir)
		case isDir:
			filter.includeGlobs = append(filter.includeGlobs, dir+"/**")
		default:
			filter.includeGlobs = append(filter.includeGlobs, glob)
		}
	}
	return filter, nil
}

func checkGlob(pattern string) error {
	if pattern == "" || !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("%q is not a valid glob; use forms such as *.go, src/** and *.{js,ts}", pattern)
	}
	return nil
}

// matchGlob matches name against glob, and retries with literal brackets, for route paths such as
// app/[id]/page.tsx.
func matchGlob(glob, name string) bool {
	return doublestar.MatchUnvalidated(glob, name) ||
		strings.Contains(name, "[") && doublestar.MatchUnvalidated(strings.ReplaceAll(glob, "[", `\[`), name)
}

// splitGlobs splits on the spaces and commas that are outside braces.
func splitGlobs(globs string) (patterns []string) {
	depth := 0
	for _, char := range globs {
		switch char {
		case '{':
			depth++
		case '}':
			depth--
		}
		if isSeparator := depth == 0 && (char == ' ' || char == ','); isSeparator || patterns == nil {
			patterns = append(patterns, "")
			if isSeparator {
				continue
			}
		}
		patterns[len(patterns)-1] += string(char)
	}
	return slices.DeleteFunc(patterns, func(glob string) bool { return glob == "" })
}

// accepts reports whether e passes the filter. A glob without a slash is matched against the base
// name; any other against the absolute path, or the path relative to the search root or the
// working directory.
func (f fileFilter) accepts(e search.Entry) bool {
	matches := func(glob string) bool {
		if !strings.Contains(glob, "/") {
			return matchGlob(glob, e.Name())
		}
		return matchGlob(glob, e.Rel) || matchGlob(glob, path.Join(f.root.name, e.Rel)) ||
			filepath.IsAbs(glob) && matchGlob(glob, path.Join(filepath.ToSlash(f.root.path), e.Rel))
	}
	return !slices.ContainsFunc(f.excludeGlobs, matches) && (e.Type.IsDir() ||
		(f.includeGlobs == nil || slices.ContainsFunc(f.includeGlobs, matches)) && (f.typeGlob == "" || matches(f.typeGlob)))
}

// getTypeGlob returns the glob for a file type name. An unlisted name is treated as an extension.
func getTypeGlob(name string) string {
	for _, fileType := range [...]struct{ names, glob string }{
		{"c", "*.{c,h}"},
		{"cpp c++", "*.{cpp,cc,cxx,hpp,hh,hxx,h,inl}"},
		{"clojure", "*.{clj,cljc,cljs}"},
		{"cmake", "{*.cmake,CMakeLists.txt}"},
		{"csharp", "*.cs"},
		{"css", "*.{css,scss}"},
		{"docker dockerfile", "*Dockerfile*"},
		{"elixir", "*.{ex,exs,eex,heex}"},
		{"erlang", "*.{erl,hrl}"},
		{"golang", "*.go"},
		{"haskell", "*.{hs,lhs}"},
		{"html", "*.{html,htm}"},
		{"js javascript", "*.{js,jsx,mjs,cjs,vue}"},
		{"julia", "*.jl"},
		{"kotlin", "*.{kt,kts}"},
		{"make makefile", "{[Mm]akefile,GNUmakefile,*.mk}"},
		{"md markdown", "*.{md,mdx,markdown}"},
		{"objc", "*.{m,h}"},
		{"ocaml", "*.{ml,mli}"},
		{"perl", "*.{pl,pm,t}"},
		{"protobuf", "*.proto"},
		{"py python", "*.{py,pyi}"},
		{"r", "*.{R,r,Rmd}"},
		{"ruby", "{*.rb,*.gemspec,Gemfile,Rakefile}"},
		{"rust", "*.rs"},
		{"sh shell bash", "*.{sh,bash,zsh}"},
		{"tf terraform", "*.{tf,tfvars}"},
		{"ts typescript", "*.{ts,tsx,mts,cts}"},
		{"yaml yml", "*.{yaml,yml}"},
	} {
		if slices.Contains(strings.Fields(fileType.names), name) {
			return fileType.glob
		}
	}
	return "*." + name
}
