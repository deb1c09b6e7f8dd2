package git

import "io/fs"

// RefreshEntry returns false on Windows, where git refreshes the entry itself.
func (Index) RefreshEntry(Entry, fs.FileInfo) bool { return false }
