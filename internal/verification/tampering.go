package verification

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/workspace/snapshot"
)

// Tampering lists the changed files that can affect the result of a check. Changing them is often
// part of the task, so it is reported and not treated as a failure.
type Tampering struct {
	Tests []string
	// CommandFiles lists, for each command, the changed files that are its arguments or its configuration.
	CommandFiles [][]string
	// Preexisting lists the files in Tests or CommandFiles that existed before the run.
	Preexisting []string
}

// FindTampering classifies changes, whose names are relative to root, against commands that run in dir.
func FindTampering(changes snapshot.Changes, root, dir string, commands []string) Tampering {
	tampering := Tampering{CommandFiles: make([][]string, len(commands))}
	var matchers []func(path string) bool
	for _, command := range commands {
		matchers = append(matchers, newUsageMatcher(command, dir))
	}
	for _, change := range changes {
		affectsChecks := IsTestFile(change.Name)
		if affectsChecks {
			tampering.Tests = append(tampering.Tests, change.Name)
		}
		for i, usesFile := range matchers {
			if usesFile(filepath.Join(root, change.Name)) {
				affectsChecks = true
				tampering.CommandFiles[i] = append(tampering.CommandFiles[i], change.Name)
			}
		}
		if affectsChecks && change.Before.Exists() {
			tampering.Preexisting = append(tampering.Preexisting, change.Name)
		}
	}
	return tampering
}

// newUsageMatcher returns a predicate that reports whether a file is an argument of command or
// configures a program in it.
func newUsageMatcher(command, dir string) func(path string) bool {
	words := strings.FieldsFunc(command, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`;&|<>()'"=:`, r) })
	dirs := []string{dir}
	var patterns []string
	for i, word := range words {
		switch isDirArgument := i > 0 && (words[i-1] == "cd" || words[i-1] == "-C"); {
		case isDirArgument && filepath.IsAbs(word):
			dirs = append(dirs, word)
		case isDirArgument:
			dirs = append(dirs, filepath.Join(dir, word))
		default:
			patterns = append(append(patterns, filepath.Clean(word)), listConfigPatterns(path.Base(word))...)
		}
	}
	return func(file string) bool {
		// Match relative names instead of prefixing the patterns, because a directory name may contain
		// glob characters.
		names := []string{file}
		for _, dir := range dirs {
			if name, err := filepath.Rel(dir, file); err == nil {
				names = append(names, name)
			}
		}
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			return slices.ContainsFunc(names, func(name string) bool {
				isMatch, _ := filepath.Match(pattern, name)
				return isMatch || pattern == name
			})
		})
	}
}

func listConfigPatterns(program string) []string {
	switch program {
	case "make", "gmake":
		return []string{"[Mm]akefile", "GNUmakefile"}
	case "npm", "npx", "pnpm", "yarn", "bun", "jest", "vitest":
		return []string{"package.json", "jest.config.*", "vitest.config.*"}
	case "pytest", "tox":
		return []string{"pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"}
	case "just":
		return []string{"[Jj]ustfile"}
	case "cargo":
		return []string{"Cargo.toml"}
	case "mvn", "gradle", "gradlew":
		return []string{"pom.xml", "build.gradle*"}
	}
	return nil
}

// IsTestFile reports whether name follows a common naming convention for tests.
func IsTestFile(name string) bool {
	splitWords := func(text string) []string {
		return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune("/._-", r) })
	}
	stem := strings.TrimSuffix(path.Base(name), path.Ext(name))
	return !strings.HasSuffix(name, ".pyc") && (strings.HasSuffix(stem, "Test") || strings.HasSuffix(stem, "Tests") || slices.ContainsFunc(splitWords(name), func(word string) bool {
		return slices.Contains([]string{"test", "tests", "spec", "testdata", "conftest", "snap"}, word)
	}))
}
