package snapshot

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand/errand/internal/git"
)

// PartitionShareable returns the changes that a patch or a commit may include, and the names of the others:
// files that satisfy hidden, copies of those, and files whose content is not stored. Excluded
// changes are in neither result.
func (c Changes) PartitionShareable(isHidden func(name string) bool) (sharedChanges Changes, withheldPaths []string) {
	private := map[string]bool{}
	for _, change := range c {
		if change.Before.Size > 0 && isHidden(change.Name) {
			private[change.Before.id] = true
		}
	}
	for _, change := range c {
		switch {
		case change.Excluded:
		case isHidden(change.Name) || change.After.Exists() && private[change.After.id] || !change.Before.isRestorable() || !change.After.isRestorable():
			withheldPaths = append(withheldPaths, change.Name)
		default:
			sharedChanges = append(sharedChanges, change)
		}
	}
	return sharedChanges, withheldPaths
}

// PatchOptions configures [Changes.FormatPatch].
type PatchOptions struct {
	// Brief omits the content of binary files. The patch is then for display only.
	Brief bool
	// Withhold, if not nil, receives the text that a file's patch would expose, and returns true to omit the file.
	Withhold func(text string) bool
}

// FormatPatch returns the changes in `git apply` format, and the names of the files that options.Withhold omitted.
func (c Changes) FormatPatch(options PatchOptions) (patch []byte, withheld []string, err error) {
	var out bytes.Buffer
	for _, p := range c.buildFilePatches() {
		oldContent, beforeErr := p.Before.readContent()
		newContent, afterErr := p.After.readContent()
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return nil, nil, err
		}
		text := p.formatHeader(oldContent, newContent)
		exposed := ""
		switch {
		case bytes.Equal(oldContent, newContent):
		case isText(oldContent) && isText(newContent):
			exposed = udiff.Unified(formatFileLabel("a/", p.oldName, p.Before), formatFileLabel("b/", p.Name, p.After), string(oldContent), string(newContent))
			text += exposed
		case options.Brief:
			text += "Binary files differ\n"
		default:
			exposed = string(oldContent) + string(newContent)
			text += "GIT binary patch\n" + encodeBinaryHunk(newContent) + encodeBinaryHunk(oldContent)
		}
		if options.Withhold != nil && options.Withhold(exposed) {
			withheld = append(withheld, p.Name)
		} else if p.oldName != p.Name || p.Before.gitMode() != p.After.gitMode() || !bytes.Equal(oldContent, newContent) {
			out.WriteString(text)
		}
	}
	return out.Bytes(), withheld, nil
}

// filePatch is the section of a patch for one file.
type filePatch struct {
	oldName string
	Change
}

// buildFilePatches detects exact renames, and splits a type change into a deletion and a creation.
func (c Changes) buildFilePatches() (patches []filePatch) {
	key := func(v Version) string { return v.id + v.gitMode() }
	deleted := map[string][]Change{}
	moved := map[string]bool{}
	for _, change := range c {
		if !change.After.Exists() && change.Before.Size > 0 {
			deleted[key(change.Before)] = append(deleted[key(change.Before)], change)
		}
	}
	for _, change := range c {
		switch sources := deleted[key(change.After)]; {
		case !change.Before.Exists() && len(sources) > 0:
			change.Before = sources[0].Before
			deleted[key(change.After)] = sources[1:]
			moved[sources[0].Name] = true
			patches = append(patches, filePatch{sources[0].Name, change})
		case change.Before.Exists() && change.After.Exists() && change.Before.isLink() != change.After.isLink():
			patches = append(patches, filePatch{change.Name, Change{Name: change.Name, Before: change.Before}}, filePatch{change.Name, Change{Name: change.Name, After: change.After}})
		default:
			patches = append(patches, filePatch{change.Name, change})
		}
	}
	return slices.DeleteFunc(patches, func(p filePatch) bool { return moved[p.Name] })
}

func (p filePatch) formatHeader(oldContent, newContent []byte) string {
	text := fmt.Sprintf("diff --git %s %s\n", quotePath("a/"+p.oldName), quotePath("b/"+p.Name))
	oldMode := p.Before.gitMode()
	newMode := p.After.gitMode()
	switch {
	case p.oldName != p.Name:
		return text + fmt.Sprintf("similarity index 100%%\nrename from %s\nrename to %s\n", quotePath(p.oldName), quotePath(p.Name))
	case oldMode == "":
		text += "new file mode " + newMode + "\n"
	case newMode == "":
		text += "deleted file mode " + oldMode + "\n"
	case oldMode != newMode:
		text += "old mode " + oldMode + "\nnew mode " + newMode + "\n"
		if bytes.Equal(oldContent, newContent) {
			return text
		}
	}
	format := git.FormatOf(cmp.Or(p.Before.id, p.After.id))
	id := func(v Version, data []byte) string {
		if !v.Exists() {
			return strings.Repeat("0", len(format.BlobID(nil)))
		}
		return format.BlobID(data)
	}
	text += "index " + id(p.Before, oldContent) + ".." + id(p.After, newContent)
	if oldMode == newMode {
		text += " " + newMode
	}
	return text + "\n"
}

func (v Version) gitMode() string {
	switch {
	case !v.Exists():
		return ""
	case v.isLink():
		return "120000"
	case v.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

func formatFileLabel(prefix, name string, v Version) string {
	if !v.Exists() {
		return "/dev/null"
	}
	if strings.Contains(name, " ") {
		return quotePath(prefix+name) + "\t"
	}
	return quotePath(prefix + name)
}

// quotePath quotes name as git does, with octal escapes for special and non-ASCII bytes.
func quotePath(name string) string {
	var quotedPath strings.Builder
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&quotedPath, `\%03o`, b)
		} else {
			quotedPath.WriteByte(b)
		}
	}
	if quotedPath.Len() == len(name) {
		return name
	}
	return `"` + quotedPath.String() + `"`
}

func isText(data []byte) bool { return bytes.IndexByte(data, 0) < 0 && utf8.Valid(data) }

// encodeBinaryHunk returns data as a literal hunk: deflated, in git's base 85, with a length prefix on each line.
func encodeBinaryHunk(data []byte) string {
	const (
		digits       = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
		bytesPerLine = 52
	)
	var deflatedData bytes.Buffer
	w, _ := zlib.NewWriterLevel(&deflatedData, zlib.BestSpeed) // the level is valid, and writes to a buffer cannot fail
	_, _ = w.Write(data)
	_ = w.Close()
	text := fmt.Appendf(nil, "literal %d\n", len(data))
	for line := range slices.Chunk(deflatedData.Bytes(), bytesPerLine) {
		text = append(text, digits[9+len(line)])
		for group := range slices.Chunk(line, 4) {
			var paddedChunk [4]byte
			copy(paddedChunk[:], group)
			for n, unit := binary.BigEndian.Uint32(paddedChunk[:]), uint32(85*85*85*85); unit > 0; unit /= 85 {
				text = append(text, digits[n/unit%85])
			}
		}
		text = append(text, '\n')
	}
	return string(text) + "\n"
}
