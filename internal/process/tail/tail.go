// Package tail retains the last bytes of a process's output for use in error messages.
package tail

import (
	"strings"
	"sync"
)

const maxBytes = 2 << 10

// Buffer is a writer that retains the last 2 KiB written to it. It is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p[max(0, len(p)-maxBytes):]...)
	b.data = b.data[max(0, len(b.data)-maxBytes):]
	return len(p), nil
}

// FormatErrorSuffix formats the buffered output as a suffix for an error message. It returns "" if the output
// is blank.
func (b *Buffer) FormatErrorSuffix() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := strings.TrimSpace(strings.ToValidUTF8(string(b.data), ""))
	if text == "" {
		return ""
	}
	return "; its last output was:\n" + text
}
