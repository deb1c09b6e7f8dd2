package permission

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/tools"
)

// accessOrigin describes which part of a call accesses a file.
type accessOrigin struct {
	// inScript is set for a shell script, and isRedirect for its redirections.
	inScript, isRedirect bool
	// editsApproved is set when the tool or command has been evaluated itself, so
	// that its edits to unprotected workspace files need no separate approval.
	editsApproved bool
	// commandAllowed is set when an allow rule's pattern matches the command.
	commandAllowed bool
	// scriptRule matches the script literally. scriptAllowed is set if it is an allow rule.
	scriptRule    Rule
	scriptAllowed bool
}

func (e *evaluation) evaluateFile(f shellanalysis.File, origin accessOrigin) {
	isWrite := f.Use >= shellanalysis.Write
	e.hasSideEffects = e.hasSideEffects || isWrite
	switch {
	case !shellanalysis.IsKnown(f.Path):
		e.evaluateUnknownPath(f, origin)
		return
	case f.Use == shellanalysis.UnknownUse && !e.mayBeSecret(f.Path):
		return
	}
	resolvePath := pathutil.Resolve
	if f.Use == shellanalysis.Remove {
		resolvePath = pathutil.ResolveParent
	}
	linkPath := filepath.Clean(f.Path)
	target := resolvePath(f.Path)
	if f.Use == shellanalysis.Write {
		e.writtenPaths = append(e.writtenPaths, target)
	}
	e.applyFileRestrictions(f, linkPath, target, origin)
	if origin.scriptAllowed || f.Use == shellanalysis.UnknownUse && origin.commandAllowed {
		return
	}

	requirement := e.getFileRequirement(f, linkPath, target, origin)
	isAllowedByRule := func(path string) bool {
		requiredText := requirement.requiredText
		if requiredText != noPathRuleAllowed && !strings.Contains(strings.ToLower(path), requiredText) {
			requiredText = "" // the requirement applies to the other end of the symlink
		}
		return e.matchAllowRule(func(m *ruleMatcher) bool {
			// Permission to edit a file lets the editing tools read it.
			isApplicable := m.appliesToAccess(e.toolName, isWrite) || !isWrite && !origin.inScript && m.toolFamily == tools.Edit && m.appliesToTool(e.toolName)
			if m.Pattern == "" {
				return isApplicable && isWrite && requirement.requiredText == "" && e.paths.isInWorkspace(target)
			}
			return isApplicable && m.matchesPath(path) && m.patternContains(requiredText)
		})
	}
	e.targetAllowed = isAllowedByRule(linkPath) && isAllowedByRule(target)
	if e.targetAllowed || requirement.reason == "" {
		return
	}
	for _, path := range slices.Compact([]string{target, linkPath}) {
		fileFinding := finding{restrictionLevel: requirement.restrictionLevel, subject: e.formatFileSubject(f.Use, path), reason: requirement.reason, advice: requirement.advice, suggestedRule: e.suggestFileRule(isWrite, path), extraDir: requirement.extraDir}
		if requirement.requiredText == noPathRuleAllowed {
			fileFinding.suggestedRule = origin.scriptRule
		}
		if isWrite {
			e.requireApproval(fileFinding)
		} else {
			e.requireReadApproval(fileFinding)
		}
	}
}

// appliesToAccess reports whether the allow rule applies to the named tool's reads or, if isWrite is set, writes.
func (m *ruleMatcher) appliesToAccess(name string, isWrite bool) bool {
	if isWrite {
		return m.toolFamily == tools.Edit && (m.Tool == tools.Edit || m.Tool == name)
	}
	return m.toolFamily == tools.Read && (m.Tool == tools.Read || m.Tool == name)
}

// restrictsUse reports whether the deny or ask rule applies to this kind of file access.
func (m *ruleMatcher) restrictsUse(fileUse shellanalysis.Use) bool {
	if fileUse >= shellanalysis.Write {
		return m.toolFamily == tools.Edit || m.toolFamily == tools.Read && m.verdict == Deny
	}
	return m.toolFamily == tools.Read && fileUse != shellanalysis.List
}

func (e *evaluation) applyFileRestrictions(f shellanalysis.File, linkPath, target string, origin accessOrigin) {
	if len(e.denyRules)+len(e.askRules) == 0 {
		return
	}
	subject := e.formatFileSubject(f.Use, linkPath)
	e.applyRestrictingRules(subject, func(m *ruleMatcher) bool {
		switch {
		case !m.restrictsUse(f.Use):
			return false
		case m.Pattern == "":
			return m.Tool == tools.Edit && !pathutil.IsWithinAny(target, e.paths.tempDirs)
		case f.Use == shellanalysis.Remove && slices.ContainsFunc(m.globs, func(g pathGlob) bool { return pathutil.IsWithin(g.baseDir, target) && pathutil.Exists(g.baseDir) }):
			return true
		}
		return m.matchesPath(linkPath) || m.matchesPath(target)
	})
	if f.Recursive && f.Use == shellanalysis.Read && !origin.scriptAllowed && !e.sandboxEnforcesReadDeny() && pathutil.IsDir(target) {
		e.applyPossiblyMatchingRules(subject, "is a recursive read", origin.scriptRule, func(m *ruleMatcher) bool {
			return m.toolFamily == tools.Read && e.walkMatchingFiles(m, target, func(path string) bool {
				return len(f.IncludeGlobs) == 0 || pathutil.IsDir(path) || slices.ContainsFunc(f.IncludeGlobs, func(glob string) bool {
					isMatch, err := filepath.Match(glob, filepath.Base(path))
					return isMatch || err != nil || !shellanalysis.IsKnown(glob)
				})
			})
		})
	}
}

func (e *evaluation) sandboxEnforcesReadDeny() bool {
	return e.runsInSandbox() && e.config.SandboxEnforcesReadDeny
}

// mayBeSecret reports whether path exists and may be a credential file or match a Read
// rule. It lets most arguments of unknown programs skip the full evaluation.
func (e *evaluation) mayBeSecret(path string) bool {
	isReadRule := func(m *ruleMatcher) bool { return m.toolFamily == tools.Read }
	return (findMatcher(e.denyRules, isReadRule) != nil || findMatcher(e.askRules, isReadRule) != nil || e.paths.findCredentialName(filepath.Clean(path), false) != "") && pathutil.Exists(path)
}

// fileRequirement describes why a file access requires approval. The zero value means that it does not.
type fileRequirement struct {
	restrictionLevel
	reason, advice string
	// requiredText must appear literally in an allow rule's pattern, so that a broad
	// wildcard does not grant access to a sensitive file.
	requiredText string
	// extraDir is the directory that must also be made accessible in the sandbox.
	extraDir string
}

// noPathRuleAllowed is the requiredText of an access that no path rule can allow.
const noPathRuleAllowed = wildcard

func (e *evaluation) getFileRequirement(f shellanalysis.File, linkPath, target string, origin accessOrigin) fileRequirement {
	p := &e.paths
	isWrite := f.Use >= shellanalysis.Write
	for _, path := range slices.Compact([]string{linkPath, target}) {
		requiredText := p.findCredentialName(path, f.Recursive && f.Use == shellanalysis.Read && !e.runsInSandbox())
		if requiredText != "" {
			return fileRequirement{restrictionLevel: levelUserApproval, reason: "stores credentials", requiredText: requiredText}
		}
	}
	if f.Use == shellanalysis.UnknownUse {
		return fileRequirement{}
	}
	isSandboxed := origin.inScript && e.runsInSandbox() && e.mode == Sandboxed
	isTemporary := pathutil.IsWithinAny(target, p.tempDirs) || isSandboxed && (isNewInSharedTemp(target) || p.isGlobalGitConfig(linkPath))
	for _, path := range slices.Compact([]string{linkPath, target}) {
		if f.Use != shellanalysis.List && !isTemporary && isEnvFile(path) && (isWrite || pathutil.Exists(path)) {
			return fileRequirement{reason: "is an .env file and may contain secrets", requiredText: ".env"}
		}
		if requiredText := p.findProtectedName(path); isWrite && !isTemporary && requiredText != "" && (!f.Recursive || filepath.Base(path) != ".git") {
			requirement := fileRequirement{reason: "modifies a protected path", requiredText: requiredText}
			if requiredText == ".git" {
				requirement.advice = "To set an option for one git command, pass git -c key=value."
			}
			return requirement
		}
	}
	switch isInWorkspace := p.isInWorkspace(target); {
	case !isInWorkspace && !isTemporary && !e.allowsOutsideWorkspace(f, target, origin):
		return e.getOutsideWorkspaceRequirement(isWrite, target, origin)
	case !isWrite, origin.editsApproved, isTemporary && origin.isRedirect:
	case !e.mode.allowsEdits():
		return fileRequirement{reason: "changes a file"}
	case origin.inScript && !e.isSandboxAvailableOrDisabled():
		return fileRequirement{reason: "is written by a command, and this system has no sandbox", advice: "Use the Edit and Write tools."}
	}
	return fileRequirement{}
}

func (e *evaluation) getOutsideWorkspaceRequirement(isWrite bool, target string, origin accessOrigin) fileRequirement {
	requirement := fileRequirement{reason: "is outside the workspace"}
	isSharedTemp := findSharedTempEntry(target) != ""
	if isWrite || isSharedTemp {
		requirement.advice = "Write temporary files to $TMPDIR (" + e.config.TempDir + ")."
	}
	if origin.inScript && e.runsInSandbox() && !pathutil.IsWithin(target, "/dev") && (isWrite || isSharedTemp || pathutil.IsWithinAny(target, e.paths.homeDirs)) {
		for requirement.extraDir = target; !pathutil.IsDir(requirement.extraDir) && requirement.extraDir != filepath.Dir(requirement.extraDir); {
			requirement.extraDir = filepath.Dir(requirement.extraDir)
		}
	}
	return requirement
}

// allowsOutsideWorkspace reports whether the mode allows access f to target, a path outside the workspace.
func (e *evaluation) allowsOutsideWorkspace(f shellanalysis.File, target string, origin accessOrigin) bool {
	isSandboxed := origin.inScript && e.runsInSandbox()
	switch {
	case f.Use <= shellanalysis.Read && pathutil.IsWithinAny(target, e.paths.readableDirs):
		return true
	case isSandboxed && (pathutil.IsWithinAny(target, e.paths.sandboxWrites) || f.Use <= shellanalysis.Read && pathutil.IsWithinAny(target, e.paths.sandboxReads)):
		return true
	case e.mode != Sandboxed:
		return false
	case f.Use <= shellanalysis.Read && e.paths.isToolchain(target):
		return true
	}
	// Defer to the sandbox for directory listings, nonexistent paths, installed
	// software, and loopback connections, which bash exposes as /dev/tcp paths.
	return isSandboxed && (f.Use == shellanalysis.List || f.Use == shellanalysis.Read && (findContainingEntry(target, "/usr /opt", false) != "" || !pathutil.Exists(target)) ||
		findContainingEntry(target, "/dev/tcp/localhost /dev/tcp/127.0.0.1", false) != "")
}

// evaluateUnknownPath evaluates an access whose path is not statically known in full.
func (e *evaluation) evaluateUnknownPath(f shellanalysis.File, origin accessOrigin) {
	prefix, suffix := splitKnownAffixes(f.Path)
	if dir := filepath.Dir(prefix + "x"); prefix != "" { // the known directory prefix must be accessible
		if dir == "/proc" {
			dir = "/proc/self/…"
		}
		e.evaluateFile(shellanalysis.File{Path: dir, Use: min(f.Use, shellanalysis.Write)}, origin)
	}
	if origin.scriptAllowed || f.Use <= shellanalysis.List {
		return
	}
	subject := e.formatFileSubject(f.Use, f.Path)
	isWrite := f.Use >= shellanalysis.Write
	e.applyPossiblyMatchingRules(subject, "is not statically known", origin.scriptRule, func(m *ruleMatcher) bool {
		if m.toolFamily == tools.Edit {
			return isWrite && (m.Pattern != "" || m.Tool == tools.Edit)
		}
		return m.toolFamily == tools.Read && !e.sandboxEnforcesReadDeny() && slices.ContainsFunc(e.listMatchingFiles(m), func(path string) bool {
			return strings.HasSuffix(strings.ToLower(path), strings.ToLower(suffix)) || strings.Contains(strings.TrimPrefix(suffix, "/"), "/") || pathutil.IsDir(path)
		})
	})

	fileFinding := finding{subject: subject, reason: "may resolve to any path", advice: "Use literal file paths, so that they can be checked.", suggestedRule: origin.scriptRule}
	switch {
	case isEnvFile(suffix):
		fileFinding.reason = "is an .env file and may contain secrets"
		fileFinding.advice = ""
	case e.mode == Sandboxed && e.isSandboxAvailableOrDisabled(), !isWrite && e.runsInSandbox(), origin.commandAllowed, e.toolAllowed:
		return
	}
	if isWrite {
		e.requireApproval(fileFinding)
	} else {
		e.requireReadApproval(fileFinding)
	}
}

// listMatchingFiles returns the existing paths that m matches. The result is cached for the evaluation.
func (e *evaluation) listMatchingFiles(m *ruleMatcher) []string {
	paths, isCached := e.matchingFiles[m]
	if !isCached {
		e.walkMatchingFiles(m, "", func(path string) bool {
			paths = append(paths, path)
			return false
		})
		if e.matchingFiles == nil {
			e.matchingFiles = map[*ruleMatcher][]string{}
		}
		e.matchingFiles[m] = paths
	}
	return paths
}

func selectFileTool(isWrite bool) string {
	if isWrite {
		return tools.Edit
	}
	return tools.Read
}

func (e *evaluation) formatFileSubject(fileUse shellanalysis.Use, path string) string {
	if remainder, ok := cutDirPrefix(path, e.config.Cwd, false); ok && remainder != "" {
		path = remainder
	}
	return formatSubject(selectFileTool(fileUse >= shellanalysis.Write), path)
}

func (e *evaluation) suggestFileRule(isWrite bool, path string) Rule {
	pattern := "//" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	if remainder, ok := cutDirPrefix(path, e.config.Cwd, false); ok {
		pattern = "./" + remainder
	} else if remainder, ok := cutDirPrefix(path, e.config.Home, false); ok {
		pattern = "~/" + remainder
	}
	return Rule{Tool: selectFileTool(isWrite), Pattern: shellanalysis.Escape(pattern, globMetacharacters)}
}
