package git

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Index is a parsed index file. Its stat data lets a snapshot skip reading unchanged files, and no
// git command prints that data in a stable format.
type Index struct {
	Data    []byte
	ModTime time.Time
	// Entries is empty if the file is corrupt or has an unsupported version.
	Entries []Entry
	Format  Format
}

// Entry is an index entry: a file's path, blob ID and stat data.
type Entry struct {
	Name, ID string
	// ChangeTime and ModTime are Unix times in nanoseconds. Size is truncated to 32 bits.
	ChangeTime, ModTime int64
	Size                uint32
	mode                uint32
	// offset is the entry's position in Index.Data. extendedFlagsOffset is 0 if it has no extended flags.
	offset, extendedFlagsOffset int
	// hasNoFlags is false for an unmerged, intent-to-add, assume-unchanged or skip-worktree entry.
	hasNoFlags bool
}

// maxNameExpansion bounds the total length of the names, as a multiple of the
// file size. It admits a path of 4096 bytes in every entry.
const maxNameExpansion = 64

const skipWorktree = 0x40 // in the first byte of the extended flags

// IndexPath returns the path of the repository's index file.
func (r Repo) IndexPath() string { return filepath.Join(r.GitDir(), "index") }

// ReadIndex reads the index file at path. The result is empty if the file is missing or unreadable.
func ReadIndex(path string, format Format) Index {
	index := Index{Format: format}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a FIFO must not block
	if err != nil {
		return index
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		data := make([]byte, info.Size())
		if _, err := io.ReadFull(file, data); err == nil {
			index.Data = data
			index.ModTime = info.ModTime()
			index.Entries = parseIndex(data, format.newHash().Size())
		}
	}
	return index
}

// IDs returns the object ID of each entry.
func (x Index) IDs() []string {
	ids := make([]string, len(x.Entries))
	for i, entry := range x.Entries {
		ids[i] = entry.ID
	}
	return ids
}

// FindEntries returns the index in x.Entries of each element of names, or -1. names must be sorted.
func (x Index) FindEntries(names []string) []int {
	indexes := make([]int, len(names))
	cursor := 0
	for i, name := range names {
		for cursor < len(x.Entries) && x.Entries[cursor].Name < name {
			cursor++
		}
		indexes[i] = -1
		if cursor < len(x.Entries) && x.Entries[cursor].Name == name {
			indexes[i] = cursor
		}
	}
	return indexes
}

// IsUnchanged reports whether a file with the given stat data still has the content of entry.
func (x Index) IsUnchanged(entry Entry, changeTime, modTime, size int64) bool {
	// A file that is not older than the index is racily clean: it may have changed within the
	// timestamp resolution. Git records size 0 for such a file if it did change.
	return entry.ChangeTime == changeTime && entry.ModTime == modTime && entry.Size == uint32(size) &&
		changeTime < x.ModTime.UnixNano() && (entry.Size > 0 || entry.ID == x.Format.BlobID(nil))
}

// Create writes the index to path, which must not exist. It preserves ModTime, which git uses to
// detect racily clean entries.
func (x Index) Create(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(x.Data)
	err = cmp.Or(err, file.Close(), os.Chtimes(path, x.ModTime, x.ModTime))
	if err != nil {
		_ = os.Remove(path)
	}
	return err
}

// UpdateChecksum recomputes the trailing checksum of x.Data.
func (x Index) UpdateChecksum() {
	sum := x.Format.newHash()
	if end := len(x.Data) - sum.Size(); end > 0 {
		sum.Write(x.Data[:end])
		copy(x.Data[end:], sum.Sum(nil))
	}
}

// IntersectSkipWorktree clears the skip-worktree bit of each entry that other has without that bit.
func (x Index) IntersectSkipWorktree(otherIndex Index) {
	cleared := map[string]bool{}
	for _, entry := range otherIndex.Entries {
		cleared[entry.Name] = !otherIndex.hasSkipWorktree(entry)
	}
	for _, entry := range x.Entries {
		if x.hasSkipWorktree(entry) && cleared[entry.Name] {
			x.Data[entry.extendedFlagsOffset] &^= skipWorktree
		}
	}
	x.UpdateChecksum()
}

func (x Index) hasSkipWorktree(entry Entry) bool {
	return entry.extendedFlagsOffset > 0 && x.Data[entry.extendedFlagsOffset]&skipWorktree != 0
}

// parseIndex follows gitformat-index(5), versions 2 to 4.
func parseIndex(data []byte, idSize int) (entries []Entry) {
	const headerSize, statDataSize, hasExtended, flagMask = 12, 40, 0x40, 0xf0
	readUint32 := func(offset int) uint32 { return binary.BigEndian.Uint32(data[offset:]) }
	readTime := func(offset int) int64 { return int64(readUint32(offset))*1e9 + int64(readUint32(offset+4)) }
	if len(data) < headerSize || string(data[:4]) != "DIRC" || readUint32(4) < 2 || readUint32(4) > 4 {
		return nil
	}
	isCompressed := readUint32(4) == 4
	offset := headerSize
	previousName := ""
	entries = make([]Entry, 0, min(int(readUint32(8)), len(data)/statDataSize))
	// Version 4 shares prefixes, so a small corrupt file could expand to gigabytes of names.
	remainingNameBytes := maxNameExpansion * len(data)
	for range readUint32(8) {
		start := offset
		flagsOffset := offset + statDataSize + idSize
		offset = flagsOffset + 2
		if offset+2 >= len(data) {
			return nil
		}
		entry := Entry{ChangeTime: readTime(start), ModTime: readTime(start + 8), Size: readUint32(start + 36), ID: hex.EncodeToString(data[start+statDataSize : flagsOffset])}
		entry.offset = start
		entry.mode = readUint32(start + 24)
		entry.hasNoFlags = data[flagsOffset]&flagMask == 0
		if data[flagsOffset]&hasExtended != 0 {
			entry.extendedFlagsOffset = offset
			offset += 2
		}
		if isCompressed {
			stripLength := int(data[offset] & 0x7f)
			for ; data[offset] >= 0x80 && offset+1 < len(data) && stripLength <= len(previousName); offset++ {
				stripLength = (stripLength+1)<<7 | int(data[offset+1]&0x7f)
			}
			offset++
			if stripLength > len(previousName) {
				return nil
			}
			entry.Name = previousName[:len(previousName)-stripLength]
		}
		length := bytes.IndexByte(data[offset:], 0)
		if length < 0 {
			return nil
		}
		entry.Name += string(data[offset : offset+length])
		remainingNameBytes -= len(entry.Name)
		if remainingNameBytes < 0 {
			return nil
		}
		offset += length + 1
		if !isCompressed {
			offset = start + (offset-start+7)&^7
		}
		entries = append(entries, entry)
		previousName = entry.Name
	}
	return entries
}
