package shellanalysis

import (
	"slices"
	"strings"
)

// The find primaries and operators that have no side effects.
const (
	findFlags = "( ) ! , -a -and -o -or -not -print -print0 -ls -prune -quit -true -false -empty -depth -xdev -mount " +
		"-readable -writable -executable -nouser -nogroup -daystart -noleaf -follow"
	findValueOptions = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -ilname -type -xtype " +
		"-maxdepth -mindepth -size -perm -user -group -uid -gid -links -inum -samefile -fstype -printf " +
		"-mtime -mmin -atime -amin -ctime -cmin -newer -anewer -cnewer -newermt"
)

// analyzeFind analyzes a find command, and returns the partially known paths that it prints.
func (a *analyzer) analyzeFind(cmd *Command, c invocation) string {
	args := c.args[1:]
	for len(args) > 0 && isInList(args[0], "-H -L -P -E") {
		args = args[1:]
	}
	start := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") || isInList(arg, "( !") })
	if start < 0 {
		start = len(args)
	}
	roots := args[:start]
	expr := args[start:]
	if len(roots) == 0 {
		roots = []string{"."}
	}
	c.recordAccess(cmd, List, true, roots...)
	found := predictFindPaths(roots, expr)
	output := strings.Join(found, "\n")

	cmd.Effect = ReadOnly
	if slices.ContainsFunc(roots, mayBeOption) || slices.ContainsFunc(expr, maySplit) {
		cmd.Effect = ArbitraryEffects
	}
	for i := 0; i < len(expr); i++ {
		switch word := expr[i]; {
		case isInList(word, findFlags):
		case isInList(word, findValueOptions):
			i++
			if word == "-printf" {
				output = Unknown
			}
		case word == "-delete":
			cmd.Effect = ArbitraryEffects
			c.recordAccess(cmd, Remove, true, found...)
		case isInList(word, "-exec -execdir -ok -okdir"):
			length := slices.IndexFunc(expr[i:], func(arg string) bool { return arg == ";" || arg == "+" })
			if length < 0 {
				length = len(expr) - i
			} else if expr[i+length] == "+" && expr[i+length-1] != "{}" { // "+" is a terminator only after "{}"
				a.recordOpaque(c.source)
			}
			a.analyzeFindExec(cmd, c, word, expr[i+1:i+length], found)
			i += length
			output = Unknown
		case isInList(word, "-fprint -fprint0 -fprintf -fls") && i+1 < len(expr):
			c.recordAccess(cmd, Write, false, expr[i+1])
			fallthrough
		default:
			cmd.Effect = ArbitraryEffects
		}
	}
	return output
}

func (a *analyzer) analyzeFindExec(cmd *Command, c invocation, action string, words, found []string) {
	if strings.HasSuffix(action, "dir") {
		c.state = c.state.withDir(Unknown)
	}
	for _, path := range found {
		index := len(a.result.Commands)
		a.analyzeInvocation(c.newWrappedCall(replacePlaceholder(words, "{}", path)))
		// Running rm on every match is equivalent to a recursive delete.
		if len(a.result.Commands) > index && a.result.Commands[index].NormalizedArgs[0] == "rm" && slices.Contains(words, "{}") {
			c.recordAccess(cmd, Remove, true, path)
		}
	}
}

// predictFindPaths returns patterns for the paths that expr selects: a root, an
// unknown directory, and the value of -name.
func predictFindPaths(roots, expr []string) (paths []string) {
	var names []string
	if len(expr) > maxVariables { // too long to analyze, so assume that it matches every path
		expr = nil
	}
	for i, word := range expr {
		if isInList(word, "-exec -execdir -delete -print -print0") {
			if slices.ContainsFunc(expr[i:], func(laterWord string) bool { return isInList(laterWord, "-o -or ,") }) {
				names = nil
			}
			break
		}
		isNegated := slices.Contains(expr[:i], "(") && slices.ContainsFunc(expr[:i], isNegation) || i > 0 && isNegation(expr[i-1])
		switch {
		case word == "-prune" && i+1 < len(expr) && isInList(expr[i+1], "-o -or"):
			names = nil
		case isInList(word, "-o -or ,") && (len(names) == 0 && !slices.Contains(expr, "-prune") || i+1 == len(expr) || expr[i+1] != "-name"):
			names = append(names, "*")
		case word == "-name" && i+1 < len(expr) && !isNegated:
			names = append(names, expr[i+1])
		}
	}
	if len(names) == 0 || len(names)*len(roots) > maxVariables {
		names = []string{"*"}
	}
	for _, root := range roots {
		for _, name := range names {
			if lastWildcardIndex := strings.LastIndexAny(name, "*?]"); lastWildcardIndex >= 0 {
				name = Unknown + name[lastWildcardIndex+1:]
			}
			paths = append(paths, root+"/"+Unknown+"/"+name)
		}
	}
	return paths
}

func isNegation(word string) bool { return word == "!" || word == "-not" }
