package shellanalysis

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/git"
)

// DangerDiscardsWork is the Command.Danger of a command such as git reset --hard.
const DangerDiscardsWork = "discards uncommitted work"

func (a *analyzer) analyzeGit(cmd *Command, c invocation) {
	globalArgs := parseOptions(c.args[1:], "-C -c --git-dir --work-tree --namespace --config-env --attr-source", true)
	cmd.NormalizedArgs = append([]string{"git"}, globalArgs.operands...)
	for _, option := range globalArgs.options {
		switch {
		case option.name == "-C":
			c.state = c.state.withDir(option.value)
			cmd.Files = append(cmd.Files, File{Path: c.state.dir, Use: List})
		case option.name == "-c":
			a.analyzeGitConfigOption(cmd, c, option.value, globalArgs.operands)
		case option.name == "--config-env":
			a.recordOpaque(c.source)
		case !isInList(option.name, "-P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects"):
			cmd.ExecutionAltered = true
		}
		if maySplit(option.value) {
			a.recordSideEffect(c.source)
			cmd.NormalizedArgs = append([]string{"git", unknownWords}, globalArgs.operands...)
		}
	}
	if len(globalArgs.operands) == 0 {
		return
	}
	subcommand := globalArgs.operands[0]
	args := globalArgs.operands[1:]
	o := parseOptions(args, getGitValueOptions(subcommand), subcommand == "config")
	if isReadOnlyGitCommand(subcommand, args, o) {
		cmd.Effect = ReadOnly
	}
	cmd.Danger = describeGitDanger(subcommand, args, o, c.state)
	a.recordGitFiles(cmd, c, subcommand, o)

	scripts := o.getValues("--extcmd --upload-pack --receive-pack --open-files-in-pager")
	switch {
	case subcommand == "rebase", subcommand == "difftool":
		scripts = append(scripts, o.getValues("-x --exec")...)
	case subcommand == "submodule" && slices.Contains(args, "foreach"):
		scripts = []string{strings.Join(parseOptions(args[slices.Index(args, "foreach")+1:], "", true).operands, " ")}
	case subcommand == "bisect" && len(args) > 0 && args[0] == "run":
		a.analyzeInvocation(c.newWrappedCall(args[1:]))
	}
	for _, script := range scripts {
		a.analyzeNestedScript(cmd, script, c.state.newChildState(), c.coveredByWrapper)
	}
}

// analyzeGitConfigOption analyzes git -c key=value. The value of many keys is a command that git executes.
func (a *analyzer) analyzeGitConfigOption(cmd *Command, c invocation, setting string, remainingArgs []string) {
	key, value, _ := strings.Cut(setting, "=")
	key = strings.ToLower(key)
	section, _, _ := strings.Cut(key, ".")
	switch {
	case isInList(section, "user color advice") || isInList(key, "core.quotepath core.autocrlf init.defaultbranch safe.directory"),
		key == "commit.gpgsign" && value == "false", key == "core.pager" && value == "cat", key == "core.editor" && value == "true":
		return
	case section == "alias":
		script, isShell := strings.CutPrefix(value, "!")
		if !isShell {
			script = "git " + script
		}
		a.analyzeNestedScript(cmd, script+" "+strings.Join(remainingArgs[min(1, len(remainingArgs)):], " "), c.state.newChildState(), c.coveredByWrapper)
	case !IsKnown(key), section == "include", key == "help.autocorrect":
		a.recordOpaque(c.source)
	case section == "pager" || containsEntryFunc("pager editor command cmd external fsmonitor helper program textconv clean smudge driver askpass",
		func(suffix string) bool { return strings.HasSuffix(key, suffix) }):
		a.analyzeNestedScript(cmd, strings.TrimPrefix(value, "!"), c.state.newChildState(), c.coveredByWrapper)
	}
	cmd.ExecutionAltered = true
}

func getGitValueOptions(subcommand string) string {
	switch subcommand {
	case "branch", "tag":
		return "--sort --format --points-at"
	case "checkout", "switch":
		return "-b -B -c -C --orphan"
	case "commit", "stash", "merge":
		return "-m --message"
	case "config":
		return "-f --file --type --default"
	case "clean":
		return "-e --exclude"
	case "grep":
		return "-e -f -A -B -C -m"
	case "rebase", "difftool":
		return "-x --exec --extcmd"
	case "restore":
		return "-s --source"
	case "log", "show", "diff":
		return "-S -G -L -n --grep --author --output"
	}
	return ""
}

// isReadOnlyGitCommand reports whether the git subcommand has no side effects with these arguments.
func isReadOnlyGitCommand(subcommand string, args []string, o parsedArgs) bool {
	action := ""
	if len(o.operands) > 0 {
		action = o.operands[0]
	}
	if isInList(subcommand, "stash worktree notes submodule") && action != "" && action != args[0] {
		return false // an operand after an option is not an action, as in git stash -- list
	}
	const listOptions = "-l --list --contains --no-contains --merged --no-merged --points-at"
	switch subcommand {
	case "status", "rev-parse", "ls-files", "ls-tree", "merge-base", "show-ref", "for-each-ref", "name-rev",
		"check-ignore", "check-attr", "count-objects", "cherry", "show-branch", "version":
		return true
	case "describe":
		return !o.mayHaveOption("--dirty --broken") // these refresh the index
	case "log", "show", "diff", "blame", "annotate", "shortlog", "whatchanged", "rev-list", "range-diff",
		"diff-tree", "diff-files", "diff-index", "cat-file":
		return !o.mayHaveOption("--output --ext-diff --filters")
	case "grep":
		return !o.mayHaveOption("-O --open-files-in-pager")
	case "branch", "tag":
		return o.hasOnlyOptions(listOptions+" -a -r -v -n -i --all --remotes --verbose --show-current --sort --format --color --no-color") &&
			(action == "" || o.hasOption(listOptions))
	case "config":
		const getOptions = "-l --list --get --get-all --get-regexp"
		return o.hasOnlyOptions(getOptions+" -f -z --file --global --local --system --show-origin --show-scope --name-only --bool --type --default") &&
			(o.hasOption(getOptions) || isInList(action, "get list") || len(o.operands) == 1 && strings.Contains(action, "."))
	case "remote":
		return !o.hasUnknown && (action == "" || action == "get-url")
	case "reflog":
		return (action == "" || isInList(action, "show HEAD")) && !o.mayHaveOption("--output --ext-diff")
	case "stash":
		return isInList(action, "list show") && !o.mayHaveOption("--output --ext-diff")
	case "worktree", "notes":
		return action == "list"
	case "submodule":
		return action == "status"
	case "symbolic-ref":
		return len(o.operands) == 1 && o.hasOnlyOptions("-q --quiet --short")
	}
	return false
}

func describeGitDanger(subcommand string, args []string, o parsedArgs, s shellState) string {
	discardsWork := false
	switch subcommand {
	case "push", "send-pack", "http-push":
		return "publishes commits"
	case "subtree", "lfs":
		if slices.Contains(o.operands, "push") {
			return "publishes commits"
		}
	case "reset":
		discardsWork = o.hasOption("--hard --merge")
	case "clean":
		discardsWork = !o.hasOption("-n --dry-run")
	case "restore":
		discardsWork = (!o.hasOption("-S --staged") || o.hasOption("-W --worktree")) && !o.hasOption("--ours --theirs")
	case "checkout":
		isPath := func(word string) bool {
			return pathutil.Exists(s.resolvePath(word)) && !isBranch(word, s) || strings.ContainsAny(word, "*:")
		}
		paths := slices.Contains(args[:max(len(args)-1, 0)], "--") || len(o.operands) > 1 || slices.ContainsFunc(o.operands, isPath)
		discardsWork = o.hasOption("-f --force --pathspec-from-file") || paths && !o.hasOption("-b -B --orphan --ours --theirs")
	case "switch":
		discardsWork = o.hasOption("-f --force --discard-changes")
	case "rm", "checkout-index":
		discardsWork = o.hasOption("-f --force") && !o.hasOption("--cached")
	case "read-tree":
		discardsWork = o.hasOption("--reset") && o.hasOption("-u")
	case "stash":
		discardsWork = len(args) > 0 && isInList(args[0], "drop clear")
	case "worktree", "submodule":
		discardsWork = len(args) > 0 && isInList(args[0], "remove deinit") && o.hasOption("-f --force")
	}
	if discardsWork {
		return DangerDiscardsWork
	}
	return ""
}

// isBranch reports whether word names a local branch, which git checkout
// prefers to a file with the same name.
func isBranch(word string, s shellState) bool {
	return IsKnown(s.dir) && git.Repo{Root: s.dir}.HasLooseBranch(word)
}

func (a *analyzer) recordGitFiles(cmd *Command, c invocation, subcommand string, o parsedArgs) {
	c.recordAccess(cmd, Write, false, o.getValues("--output")...)
	switch {
	case subcommand == "config" && o.hasOption("-f --file"):
		accessKind := Write
		if cmd.Effect == ReadOnly {
			accessKind = Read
		}
		c.recordAccess(cmd, accessKind, false, o.getValues("-f --file")...)
	case subcommand == "config" && cmd.Effect != ReadOnly && o.hasOption("--global --system"):
		c.recordAccess(cmd, Write, false, "~/.gitconfig")
	case subcommand == "config" && cmd.Effect != ReadOnly,
		subcommand == "remote" && len(o.operands) > 0 && isInList(o.operands[0], "add remove rm rename set-url"):
		c.recordAccess(cmd, Write, false, ".git/config")
	case subcommand == "grep":
		paths := o.operands
		if !o.hasOption("-e -f") && len(paths) > 0 {
			paths = paths[1:]
		}
		if len(paths) == 0 || slices.ContainsFunc(paths, func(path string) bool { return !pathutil.Exists(c.state.resolvePath(path)) }) {
			paths = []string{"."} // a revision or a pattern
		}
		c.recordAccess(cmd, Read, true, append(o.getValues("-f"), paths...)...)
	case isInList(subcommand, "diff show log blame annotate cat-file whatchanged"):
		for _, operand := range append(o.getValues("--contents"), o.operands...) {
			operand = resolveGitObjectPath(operand, c.state)
			if IsKnown(operand) {
				c.recordAccess(cmd, Read, o.hasOption("--no-index"), operand)
			}
		}
		for _, lines := range o.getValues("-L") { // from,to:path
			if _, path, ok := strings.CutLast(lines, ":"); subcommand == "log" && ok && IsKnown(lines) {
				c.recordAccess(cmd, Read, false, path)
			}
		}
	case subcommand == "commit", subcommand == "tag":
		c.recordAccess(cmd, Read, false, parseOptions(cmd.NormalizedArgs[2:], "-m --message -F --file", false).getValues("-F --file")...)
	}
}

// resolveGitObjectPath returns the file named by revision:path or :stage:path, which is relative
// to the root of the work tree. It returns any other word unchanged.
func resolveGitObjectPath(word string, s shellState) string {
	revision, path, ok := strings.Cut(word, ":")
	if !ok {
		return word
	}
	if revision == "" && len(path) > 2 && path[1] == ':' {
		path = path[2:]
	}
	if strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../") || !IsKnown(s.dir) {
		return path
	}
	if root, found := git.FindRoot(s.dir); found {
		return filepath.Join(root, path)
	}
	return path
}
