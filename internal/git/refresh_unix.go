//go:build unix

package git

import (
	"encoding/binary"
	"io/fs"
	"syscall"

	"github.com/djherbis/times"
)

// RefreshEntry copies the stat data of file into entry, like `git update-index --refresh`, and
// reports whether it did. The caller must ensure that file has the entry's content, and call
// [Index.UpdateChecksum] afterward. Different entries can be refreshed concurrently.
func (x Index) RefreshEntry(entry Entry, file fs.FileInfo) bool {
	const regularFileMode = 0o100000
	mode := uint32(regularFileMode | 0o644)
	if file.Mode()&0o100 != 0 {
		mode = regularFileMode | 0o755
	}
	if !entry.hasNoFlags || entry.mode != mode {
		return false
	}
	stat := file.Sys().(*syscall.Stat_t)
	changeTime := times.Get(file).ChangeTime()
	modTime := file.ModTime()
	_, err := binary.Encode(x.Data[entry.offset:], binary.BigEndian, []uint32{
		uint32(changeTime.Unix()), uint32(changeTime.Nanosecond()), uint32(modTime.Unix()), uint32(modTime.Nanosecond()),
		uint32(stat.Dev), uint32(stat.Ino), mode, stat.Uid, stat.Gid, uint32(file.Size()),
	})
	return err == nil
}
