package filetool

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

//go:embed applypatch.md
var applyPatchDescription string

type patchArgs struct {
	Input    string `json:"input"`
	sections []*patchSection
	targets  []*targetPath
}

// ApplyPatch returns the ApplyPatch tool.
func (f *Files) ApplyPatch() tool.Tool {
	return tool.New(tool.Def[*patchArgs]{
		Name:        tools.ApplyPatch,
		Description: applyPatchDescription,
		Schema:      `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`,
		Needs:       f.declarePatchAccess,
		Preview:     func(in *patchArgs) string { return f.planPatch(in).previewDiff() },
		Run: func(ctx context.Context, call *tool.Call, in *patchArgs) (tool.Result, error) {
			result, err := f.executePlan(ctx, call, f.planPatch(in), in.targets...)
			if err != nil {
				err = fmt.Errorf("the patch was not applied: %w", err)
			}
			return result, err
		},
	})
}

func (f *Files) declarePatchAccess(in *patchArgs) (accesses []tool.Access, err error) {
	sections, err := parsePatch(in.Input)
	if err != nil {
		return nil, err
	}
	declareTarget := func(t *targetPath, path string) {
		pathAccesses, declareErr := f.declareAccess(t, tool.Write, path)
		accesses = append(accesses, pathAccesses...)
		in.targets = append(in.targets, t)
		err = cmp.Or(err, declareErr)
	}
	for _, s := range sections {
		s.file.noFollowLast = s.operation == "Delete" || s.moveTo != ""
		declareTarget(&s.file, s.path)
		if s.moveTo != "" {
			s.destination.noFollowLast = true
			declareTarget(&s.destination, s.moveTo)
		}
	}
	in.sections = sections
	return accesses, err
}

func (f *Files) planPatch(in *patchArgs) changePlan {
	return func() (changes []*fileChange, summary string, err error) {
		plannedChanges := map[string]*fileChange{}
		for _, s := range in.sections {
			if c := cmp.Or(plannedChanges[s.file.resolvedPath], plannedChanges[s.file.path]); c != nil {
				// Delete File followed by Add File for the same path replaces the content.
				if !c.isDeletion || s.operation != "Add" || !c.info.Mode().IsRegular() {
					return nil, "", fmt.Errorf("duplicate section for %s; put all its hunks in one section", s.file.name)
				}
				c.isDeletion = false
				c.contentKnown = true
				if err := c.replaceAllText(s.getAddedContent()); err != nil {
					return nil, "", err
				}
				continue
			}
			c, err := f.planSection(s)
			if err != nil {
				return nil, "", err
			}
			if to := s.destination.resolvedPath; s.moveTo != "" && to != s.file.resolvedPath {
				if _, err := os.Lstat(to); err == nil || plannedChanges[to] != nil {
					return nil, "", fmt.Errorf("%s exists; delete it in an earlier call, or use a different destination path", s.destination.name)
				}
				c.moveTo = &s.destination
				plannedChanges[to] = c
			}
			changes = append(changes, c)
			plannedChanges[s.file.resolvedPath] = c
			plannedChanges[s.file.path] = c
		}
		lines := make([]string, len(changes))
		for i, c := range changes {
			lines[i] = c.formatSummary()
		}
		return changes, strings.Join(lines, "\n"), nil
	}
}

func (s *patchSection) getAddedContent() string {
	if len(s.hunks) == 0 {
		return ""
	}
	return joinLines(s.hunks[0].newLines)
}

func (f *Files) planSection(s *patchSection) (*fileChange, error) {
	link, err := os.Lstat(s.file.resolvedPath)
	isLink := err == nil && link.Mode()&fs.ModeSymlink != 0
	switch {
	case s.operation == "Add":
		c, err := f.beginChange(s.file)
		if err != nil {
			return nil, err
		}
		return c, cmp.Or(f.tracker.checkFullyRead(s.file, c.version), c.replaceAllText(s.getAddedContent()))
	case isLink && s.operation == "Delete":
		return &fileChange{file: s.file, info: link, doc: &document{}, isDeletion: true}, nil
	case isLink:
		return nil, fmt.Errorf("%s is a symlink; move it with Bash", s.file.name)
	case s.operation == "Delete":
		c, err := f.beginChange(s.file)
		if err != nil {
			return nil, err
		} else if c.info == nil {
			return nil, notFoundError{s.file}
		}
		c.isDeletion = true
		return c, nil
	}
	c, err := f.beginEdit(s.file)
	if err != nil {
		return nil, err
	}
	if s.moveTo == "" && !slices.ContainsFunc(s.hunks, func(h patchHunk) bool { return h.hasChanges }) {
		return nil, fmt.Errorf("%s: no line starts with - or +, so the section is a no-op", s.file.name)
	}
	for _, h := range s.hunks {
		if err := c.checkText(slices.Concat(h.newLines, h.oldLines)...); err != nil {
			return nil, err
		}
	}
	edits, err := locateHunks(indexLines(c.doc.text), s.hunks)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.file.name, err)
	}
	return c, c.setText(c.doc.applyEdits(edits))
}

// locateHunks converts hunks to edits, searching for each hunk after the end of the previous one.
func locateHunks(file *lineIndex, hunks []patchHunk) (edits []udiff.Edit, err error) {
	startIndex := 0
	for i, h := range hunks {
		firstLine, lines, err := h.locate(file, startIndex)
		if err != nil {
			return nil, fmt.Errorf("hunk %d: %w", i+1, err)
		}
		startIndex = firstLine + len(h.oldLines)
		edits = append(edits, file.replaceLines(firstLine, startIndex, lines))
	}
	return edits, nil
}

// locate returns the index of the first line that h replaces, and the replacement lines. As the
// format specifies, the first exact match is used; a whitespace-insensitive match must be unique.
func (h patchHunk) locate(file *lineIndex, startIndex int) (firstLine int, lines []string, err error) {
	for i, heading := range collapseWhitespace(h.headings) {
		remainingLines := file.getNormalized().lines[startIndex:]
		at := slices.Index(remainingLines, heading)
		if at < 0 {
			at = slices.IndexFunc(remainingLines, func(line string) bool { return strings.HasPrefix(line, heading) })
		}
		switch {
		case at >= 0:
			startIndex += at
			if i < len(h.headings)-1 || len(h.oldLines) == 0 { // otherwise the heading may be the hunk's first line
				startIndex++
			}
		case len(h.oldLines) > 0 && slices.Contains(file.getNormalized().lines[:startIndex], heading): // the heading precedes the previous hunk
		case len(h.oldLines) == 0 || len(file.getNormalized().findLines(collapseWhitespace(h.oldLines), startIndex, 2)) > 1:
			return 0, nil, fmt.Errorf("the @@ line was not found; %s", file.describeClosestMatch([]string{heading}))
		}
	}
	if h.atEOF || len(h.oldLines)+len(h.headings) == 0 {
		startIndex = max(startIndex, len(file.lines)-len(h.oldLines))
	}
	if len(h.oldLines) == 0 {
		return startIndex, h.newLines, nil
	}
	if matches := file.findLines(h.oldLines, startIndex, 1); matches != nil {
		return matches[0], h.newLines, nil
	}
	switch matches := file.getNormalized().findLines(collapseWhitespace(h.oldLines), startIndex, 2); {
	case len(matches) > 1:
		return 0, nil, errors.New("no exact match, and multiple matches ignoring whitespace; copy the lines exactly")
	case len(matches) == 1:
		if lines, ok := reindentLines(file.lines[matches[0]:matches[0]+len(h.oldLines)], h.oldLines, h.newLines); ok {
			return matches[0], lines, nil
		}
	case file.findLines(h.oldLines, 0, 1) != nil:
		return 0, nil, errors.New("it matches before the previous hunk; sort hunks and avoid overlaps")
	}
	return 0, nil, fmt.Errorf("lines not found; %s", file.describeClosestMatch(h.oldLines))
}
