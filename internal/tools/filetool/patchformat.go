package filetool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// patchSection is the part of a patch that applies to one file.
type patchSection struct {
	operation    string // Add, Update or Delete
	path, moveTo string
	hunks        []patchHunk

	file, destination targetPath
}

type patchHunk struct {
	// headings are the @@ lines, such as a function signature, that precede the change.
	headings           []string
	oldLines, newLines []string
	hasChanges         bool
	atEOF              bool
}

// parsePatch parses OpenAI's patch format. Text outside the markers, such as a code fence, is
// ignored. A patch without the end marker may be truncated, and is rejected.
func parsePatch(patch string) (sections []*patchSection, err error) {
	lines := splitLines(normalizeToLF(patch))
	beginIndex := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "*** Begin Patch" })
	end := len(lines) - 1
	for end > beginIndex && strings.TrimSpace(lines[end]) != "*** End Patch" {
		end--
	}
	if beginIndex < 0 || end <= beginIndex {
		return nil, errors.New(`a patch must start with "*** Begin Patch" and end with "*** End Patch"; resend the complete patch`)
	}
	for i := beginIndex + 1; i < end; i++ {
		line := lines[i]
		marker, isMarker := strings.CutPrefix(line, "*** ")
		verb, path, _ := strings.Cut(marker, " File:")
		switch {
		case isMarker && (verb == "Add" || verb == "Update" || verb == "Delete"):
			sections = append(sections, &patchSection{operation: verb, path: strings.TrimSpace(path)})
		case line == "" && (sections == nil || endsSection(lines[i:end])):
		case sections == nil:
			err = errors.New(`expected "*** Add File: ", "*** Update File: " or "*** Delete File: " and a path`)
		default:
			err = sections[len(sections)-1].addLine(line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the patch, %q: %w", i+1, truncateUTF8(line, 80), err)
		}
	}
	if sections == nil {
		return nil, errors.New("the patch is empty")
	}
	return sections, nil
}

// endsSection reports whether remainingLines has only empty lines before the next marker, hunk or end of input.
func endsSection(remainingLines []string) bool {
	nextIndex := slices.IndexFunc(remainingLines, func(line string) bool { return line != "" })
	return nextIndex < 0 || strings.HasPrefix(remainingLines[nextIndex], "*** ") || strings.HasPrefix(remainingLines[nextIndex], "@@")
}

func (s *patchSection) addLine(line string) error {
	switch {
	case s.operation == "Delete":
		return errors.New("a Delete File section must not contain lines")
	case s.operation == "Add" && line != "" && line[0] != '+':
		return errors.New("lines of an Add File section must start with +")
	}
	if path, ok := strings.CutPrefix(line, "*** Move to:"); ok {
		s.moveTo = strings.TrimSpace(path)
		return nil
	}
	heading, isHeading := strings.CutPrefix(line, "@@")
	if n := len(s.hunks); n == 0 || isHeading && len(s.hunks[n-1].oldLines)+len(s.hunks[n-1].newLines) > 0 {
		s.hunks = append(s.hunks, patchHunk{})
	}
	h := &s.hunks[len(s.hunks)-1]
	switch text := line[min(len(line), 1):]; {
	case isHeading:
		if strings.HasPrefix(heading, " -") && strings.Contains(heading, " @@") {
			_, heading, _ = strings.Cut(heading, " @@") // a unified diff's line numbers
		}
		if !isBlank(heading) {
			h.headings = append(h.headings, heading)
		}
	case strings.TrimSpace(line) == "*** End of File":
		h.atEOF = true
	case line == "" || line[0] == ' ':
		h.oldLines = append(h.oldLines, text)
		h.newLines = append(h.newLines, text)
	case line[0] == '-':
		h.oldLines = append(h.oldLines, text)
		h.hasChanges = true
	case line[0] == '+':
		h.newLines = append(h.newLines, text)
		h.hasChanges = true
	case line != `\ No newline at end of file`:
		return errors.New("hunk lines must start with a space, - or +")
	}
	return nil
}
