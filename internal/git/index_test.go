package git

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

// forEachIndexFormat has git write an index in every version and hash format, and calls visit for each.
func forEachIndexFormat(t testing.TB, runTest func(f *fixture, label string, index Index)) {
	for _, hashName := range []string{"sha1", "sha256"} {
		f := newFixture(t, "--object-format="+hashName)
		f.writeFiles(map[string]string{
			"repo/a": "", "repo/dir/" + strings.Repeat("n", 200): "long name", "repo/dir/next": "text", "repo/é": "x",
		})
		f.runGit("repo", "add", "-A")
		for _, version := range []string{"2", "3", "4"} {
			if version == "3" { // git writes version 3 only if an entry has extended flags
				f.runGit("repo", "update-index", "--skip-worktree", "dir/next")
			}
			f.runGit("repo", "update-index", "--index-version", version)
			runTest(f, hashName+" version "+version, ReadIndex(f.repo.IndexPath(), f.repo.Format(t.Context(), "")))
		}
	}
}

func TestReadIndexMatchesGit(t *testing.T) {
	forEachIndexFormat(t, func(f *fixture, label string, index Index) {
		var expected, actual []string
		for record := range strings.SplitSeq(strings.TrimSuffix(f.runGit("repo", "ls-files", "--stage", "-z"), "\x00"), "\x00") {
			fields := strings.Fields(record)
			expected = append(expected, fields[1]+" "+fields[3])
		}
		for _, entry := range index.Entries {
			actual = append(actual, entry.ID+" "+entry.Name)
		}
		assertSlicesEqual(t, label, expected, actual)
		assertEqual(t, label+" blob ID", f.runGit("repo", "hash-object", "dir/next"), index.Format.BlobID([]byte("text")))
	})
}

func TestParseIndexRejectsExcessiveNameExpansion(t *testing.T) {
	const entryCount = 1000
	data := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x04"), entryCount)
	suffix := strings.Repeat("n", 100_000)
	for range entryCount { // each entry keeps the whole previous name as its prefix
		data = append(data, make([]byte, 40+sha1.Size+2+1)...)
		data = append(data, suffix+"\x00"...)
		suffix = "n"
	}
	assertEqual(t, "entry count", 0, len(parseIndex(data, sha1.Size)))
}

func FuzzParseIndex(f *testing.F) {
	forEachIndexFormat(f, func(_ *fixture, _ string, index Index) { f.Add(index.Data, index.Format.SHA256) })
	f.Fuzz(func(t *testing.T, data []byte, isSHA256 bool) {
		index := Index{Data: bytes.Clone(data), Format: Format{SHA256: isSHA256}}
		idSize := index.Format.newHash().Size()
		index.Entries = parseIndex(index.Data, idSize)
		if len(index.Entries) > 0 {
			assertEqual(t, "entry count", int(binary.BigEndian.Uint32(data[8:])), len(index.Entries))
		}
		var names []string
		for _, entry := range index.Entries {
			names = append(names, entry.Name)
			assertEqual(t, "ID length", 2*idSize, len(entry.ID))
			assertEqual(t, "size at the entry's offset", entry.Size, binary.BigEndian.Uint32(data[entry.offset+36:]))
		}
		slices.Sort(names)
		for i, position := range index.FindEntries(names) {
			if position >= 0 {
				assertEqual(t, "name at the returned position", names[i], index.Entries[position].Name)
			}
		}
		// This writes at the parsed offsets, so it panics if one is out of range.
		index.IntersectSkipWorktree(index)
	})
}
