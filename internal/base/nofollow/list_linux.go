package nofollow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

type listBuffer [16 << 10]byte

var listBuffers = sync.Pool{New: func() any { return new(listBuffer) }}

// ListDir calls visitEntry with the path and type of each entry of the directory path, in unspecified
// order, until visitEntry returns false. It parses getdents records directly, because the allocations
// of os.File.ReadDir measurably slow a search.
func ListDir(path string, visitEntry func(path string, fileType fs.FileMode) bool) error {
	const ( // field offsets in struct linux_dirent64
		sizeOffset = 16
		typeOffset = 18
		nameOffset = 19
	)
	dir, err := openDir(path, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	buf := listBuffers.Get().(*listBuffer)
	defer listBuffers.Put(buf)
	for parent := strings.TrimSuffix(path, "/"); ; {
		n, err := unix.Getdents(dir, buf[:])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return &fs.PathError{Op: "list", Path: path, Err: err}
		case n == 0:
			return nil
		}
		for unparsedEntries := buf[:n]; len(unparsedEntries) > 0; unparsedEntries = unparsedEntries[binary.NativeEndian.Uint16(unparsedEntries[sizeOffset:]):] {
			name := unparsedEntries[nameOffset : nameOffset+bytes.IndexByte(unparsedEntries[nameOffset:], 0)]
			if string(name) == "." || string(name) == ".." {
				continue
			}
			if entry := parent + "/" + string(name); !visitEntry(entry, getEntryType(entry, unparsedEntries[typeOffset])) {
				return nil
			}
		}
	}
}

func getEntryType(path string, direntType byte) fs.FileMode {
	switch direntType {
	case unix.DT_REG:
		return 0
	case unix.DT_DIR:
		return fs.ModeDir
	}
	info, err := os.Lstat(path) // other types are rare, and some file systems report DT_UNKNOWN
	if err != nil {
		return fs.ModeIrregular
	}
	return info.Mode().Type()
}
