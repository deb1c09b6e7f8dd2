// Package fileutil provides file fingerprints, birth times and atomic writes.
package fileutil

import (
	"fmt"
	"os"
	"strings"
)

// RejectPipes returns an error for the first of paths that can be read only once.
// Call it on files that several runs will each read.
func RejectPipes(paths ...string) error {
	for _, path := range paths {
		info, err := os.Stat(path)
		// On macOS, all readers of /dev/fd/N share one offset, even for a regular file.
		if err == nil && info.Mode()&os.ModeNamedPipe != 0 || path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") {
			return fmt.Errorf("%s is a pipe and can be read only once, but several runs read it; save it to a file", path)
		}
	}
	return nil
}
