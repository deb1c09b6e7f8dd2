package shellanalysis

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
)

// fileMove records a file that the script renames, or deletes if destination is empty.
type fileMove struct{ source, destination string }

// analyzeUtility analyzes a program that is not a wrapper, and returns its output or Unknown.
func (a *analyzer) analyzeUtility(name string, cmd *Command, c invocation) string {
	u, found := lookupUtility(name)
	if !found {
		return a.analyzeUnknownProgram(name, cmd, c)
	}
	o := parseOptions(removeTwoValueOptions(c.args[1:], u.twoValueOptions), u.valueOptions+" "+u.inputOptions+" "+u.outputOptions+" "+u.commandOptions, false)
	cmd.Effect = u.effect
	if o.mayHaveOption(u.unsafeOptions) || o.mayHaveOption(u.outputOptions) || o.mayHaveOption(u.commandOptions) {
		cmd.Effect = ArbitraryEffects
	}
	c.recordAccess(cmd, Read, false, o.getValues(u.inputOptions)...)
	c.recordAccess(cmd, Write, false, o.getValues(u.outputOptions)...)
	for _, script := range o.getValues(u.commandOptions) {
		a.analyzeNestedScript(cmd, script, c.state.newChildState(), c.coveredByWrapper)
	}

	files := o.operands
	leadingOperand := ""
	if u.hasLeadingOperand && !o.hasOption(u.leadingOperandOptions) && len(files) > 0 {
		leadingOperand = files[0]
		if !maySplit(leadingOperand) {
			files = files[1:]
		}
	}
	files = a.applyUtilityRules(name, &u, cmd, c, o, leadingOperand, files)
	isRecursive := u.recursiveOptions == alwaysRecursive || o.hasOption(u.recursiveOptions)
	if len(files) == 0 && (u.defaultsToCwd || isRecursive && u.accessKind == Read && (name != "rg" || !a.isPiped)) {
		files = []string{"."}
	}
	switch firstFileIndex := len(cmd.Files); {
	case u.noFiles:
	case u.accessKind == UnknownUse:
		c.recordPossiblePaths(cmd, c.args[1:])
	default:
		c.recordAccess(cmd, u.accessKind, isRecursive, files...)
		for i := range cmd.Files[firstFileIndex:] {
			cmd.Files[firstFileIndex+i].IncludeGlobs = getIncludeGlobs(name, o)
		}
	}
	a.recordRemovals(cmd)
	return a.predictUtilityOutput(name, c, o)
}

// removeTwoValueOptions returns args without the options in twoValueOptions and their values.
func removeTwoValueOptions(args []string, twoValueOptions string) (remainingArgs []string) {
	if twoValueOptions == "" {
		return args
	}
	for i := 0; i < len(args); i++ {
		if isInList(args[i], twoValueOptions) {
			i += 2
		} else {
			remainingArgs = append(remainingArgs, args[i])
		}
	}
	return remainingArgs
}

// getIncludeGlobs returns the file name globs that restrict a recursive search, or nil.
func getIncludeGlobs(name string, o parsedArgs) []string {
	switch {
	case name == "rg" && !o.mayHaveOption("-. -u -g --hidden --unrestricted --glob --iglob -t --type"):
		return []string{"[^.]*"}
	case o.hasOption("--exclude"): // if --exclude comes first, grep also searches files that match no --include
		return nil
	}
	return o.getValues("--include")
}

// applyUtilityRules applies the program-specific rules that utilitySpec cannot express.
// It returns the operands that are accessed as u.use.
func (a *analyzer) applyUtilityRules(name string, u *utilitySpec, cmd *Command, c invocation, o parsedArgs, leadingOperand string, files []string) []string {
	isUnsafe := false
	switch name {
	case "sed", "gsed":
		scripts := append(o.getValues("-e --expression"), leadingOperand)
		isUnsafe = o.mayHaveOption("-f --file") || !isReadOnlySed(strings.Join(scripts, "\n"))
		if o.hasOption("-i -I --in-place") || (parsedArgs{options: o.afterTerminator}).hasOption("-i -I --in-place") {
			if leadingOperand == "" && !o.hasOption(u.leadingOperandOptions) && len(files) > 1 && !pathutil.Exists(c.state.resolvePath(files[0])) {
				files = files[1:] // the script, in BSD's sed -i '' script file
			}
			c.recordAccess(cmd, Read, false, files...)
			u.accessKind = Write
			cmd.Effect = max(cmd.Effect, EditsFiles)
			// A suffix for -i creates a backup file, which can be at any path.
			isUnsafe = isUnsafe || !o.hasOnlyOptions("-i -e -E -r -n -s -z --expression --regexp-extended") || leadingOperand == "" && !o.hasOption("-e")
		}
	case "awk", "gawk", "mawk", "nawk":
		isUnsafe = !o.hasOnlyOptions("-F -v") || !isReadOnlyAwk(leadingOperand)
	case "uniq", "xxd": // a second operand is the output
		isUnsafe = o.hasUnknown || len(files) > 1
		if len(files) > 1 {
			c.recordAccess(cmd, Write, false, files[1:]...)
		}
	case "date": // an operand other than a +format sets the system clock
		isUnsafe = slices.ContainsFunc(files, func(arg string) bool { return !strings.HasPrefix(arg, "+") })
	case "hostname":
		isUnsafe = len(files) > 0
	case "printf", "test", "[":
		isUnsafe = o.hasOption("-v")
	case "rg":
		if slices.Contains(o.options, parsedOption{name: "--files"}) {
			u.accessKind = List
		}
	case "mkdir":
		for _, dir := range files {
			a.createdDirs = appendBounded(a.createdDirs, filepath.Clean(c.state.resolvePath(dir)))
		}
	case "cp", "mv", "ln", "install", "rsync":
		a.analyzeCopyOrMove(name, cmd, c, o)
	case "curl", "wget":
		a.hasDownload = true
	}
	if isUnsafe {
		cmd.Effect = ArbitraryEffects
	}
	return files
}

// appendBounded appends item to list, dropping the oldest entries to bound the cost of searching it.
func appendBounded[T any](list []T, item T) []T {
	return append(list[max(0, len(list)-maxVariables):], item)
}

// analyzeCopyOrMove analyzes cp, mv, ln, install and rsync, whose last operand is the destination.
func (a *analyzer) analyzeCopyOrMove(name string, cmd *Command, c invocation, o parsedArgs) {
	sources := o.operands
	targets := o.getValues("--target-directory")
	if name == "cp" || name == "mv" {
		targets = o.getValues("-t --target-directory")
	}
	if len(targets) == 0 && len(sources) > 1 {
		targets = sources[len(sources)-1:]
		sources = sources[:len(sources)-1]
	}
	if len(targets) == 0 || o.hasUnknown {
		targets = append(targets, Unknown)
	}
	for _, target := range targets {
		intoDir := !o.hasOption("-T --no-target-directory") && (strings.HasSuffix(target, "/") || a.isKnownDir(filepath.Clean(c.state.resolvePath(target))))
		for _, source := range sources {
			destination := target
			if intoDir {
				destination += "/" + filepath.Base(source)
			}
			c.recordAccess(cmd, Write, false, destination)
			if name == "mv" {
				a.moves = appendBounded(a.moves, fileMove{filepath.Clean(c.state.resolvePath(source)), filepath.Clean(c.state.resolvePath(destination))})
			}
			if name == "ln" && o.hasOption("-s --symbolic") && !o.hasOption("-r --relative") && !filepath.IsAbs(source) {
				source = filepath.Dir(destination) + "/" + source
			}
			c.recordAccess(cmd, Read, true, source)
			if name == "mv" {
				c.recordAccess(cmd, Remove, false, source)
			}
		}
		if name == "rsync" && o.hasOption("--delete --delete-after --delete-before --delete-during --delete-excluded") {
			c.recordAccess(cmd, Remove, true, target)
		}
	}
}

// recordRemovals records the paths that cmd deletes. Deleting a directory also counts
// as deleting the files that the script moved into it.
func (a *analyzer) recordRemovals(cmd *Command) {
	for _, file := range cmd.Files {
		if file.Use != Remove {
			continue
		}
		path := filepath.Clean(file.Path)
		for _, m := range a.moves {
			if file.Recursive && (pathutil.IsWithin(m.destination, path) || pathutil.IsWithin(path, m.destination)) {
				cmd.Files = append(cmd.Files, File{Path: m.source, Use: Remove, Recursive: true})
			}
		}
		a.createdDirs = slices.DeleteFunc(a.createdDirs, func(createdDir string) bool { return pathutil.IsWithin(createdDir, path) })
		a.moves = appendBounded(a.moves, fileMove{source: path})
	}
}

// predictUtilityOutput returns the output of utilities that are common in command substitutions, or Unknown.
func (a *analyzer) predictUtilityOutput(name string, c invocation, o parsedArgs) string {
	switch text := strings.Join(c.args[1:], " "); {
	case name == "echo" && !strings.HasPrefix(text, "-") && !strings.Contains(text, `\`):
		return text + "\n"
	case name == "pwd" && text == "":
		return c.state.dir
	case name == "cat" && text == "":
		return a.stdin
	case name == "which":
		return predictWhichOutput(o.operands)
	}
	return Unknown
}

// analyzeUnknownProgram analyzes a program that lookupUtility does not know.
func (a *analyzer) analyzeUnknownProgram(name string, cmd *Command, c invocation) string {
	args := c.args[1:]
	switch {
	case name == "dd":
		for _, arg := range args {
			if key, path, _ := strings.Cut(arg, "="); key == "if" {
				c.recordAccess(cmd, Read, false, path)
			} else if key == "of" {
				c.recordAccess(cmd, Write, false, path)
			}
		}
		return Unknown
	case name == "mktemp":
		return a.analyzeMktemp(c)
	case isInterpreter(name):
		o := parseOptions(args, "-c -e -E -m -p -r", true)
		fromStdin := !o.hasOption("-c -e -E -m -p -r") && (len(o.operands) == 0 || o.operands[0] == "-")
		if fromStdin && a.stdin == Unknown || slices.Contains(o.getValues("-c -e"), Unknown) || len(o.operands) > 0 && o.operands[0] == pipePath {
			a.markDownloadedCode(cmd)
		}
	}
	c.recordPossiblePaths(cmd, args)
	return Unknown
}

// analyzeMktemp returns the template path, as a placeholder for the path that mktemp would create.
func (a *analyzer) analyzeMktemp(c invocation) string {
	o := parseOptions(c.args[1:], "-p", false)
	if !o.hasOnlyOptions("-d -q -t -p --directory") || len(o.operands) > 1 {
		return Unknown
	}
	template := cmp.Or(strings.Join(o.operands, ""), "tmp.XXXXXXXXXX")
	if dirs := o.getValues("-p"); len(dirs) > 0 {
		template = dirs[len(dirs)-1] + "/" + template
	} else if len(o.operands) == 0 || o.hasOption("-t") {
		template = c.state.getVariable("TMPDIR") + "/" + template
	}
	if o.hasOption("-d --directory") {
		a.createdDirs = appendBounded(a.createdDirs, filepath.Clean(c.state.resolvePath(template)))
	}
	return template
}
