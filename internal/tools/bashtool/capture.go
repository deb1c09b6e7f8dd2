package bashtool

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// The tail is larger because results and errors are usually printed last.
	headSize = 8 << 10
	tailSize = 16 << 10
	// maskMargin is the number of extra bytes buffered at each truncation point until masking is done.
	// It exceeds the length of any secret, including a PEM key.
	maskMargin = 8 << 10
	// bufferSize is the maximum size of output that is buffered completely.
	bufferSize = headSize + tailSize + 2*maskMargin
)

// outputCapture buffers the head and tail of a script's output, and saves long output to a file.
type outputCapture struct {
	shell *Shell

	mu         sync.Mutex
	totalBytes int64
	head       []byte // the first bufferSize bytes
	tail       []byte // the last bytes; nil until the total exceeds bufferSize
	file       *os.File
	savedBytes int64
}

func (c *outputCapture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.totalBytes += int64(len(p))
	if c.totalBytes <= bufferSize {
		c.head = append(c.head, p...)
		return len(p), nil
	}
	if c.tail == nil {
		c.file, _ = c.shell.createFile("output-*.log") // on failure, only the head and tail are reported
		c.writeToFile(c.head)
		c.tail = append(make([]byte, 0, 4*bufferSize), c.head...)
		c.head = append(c.head, p[:bufferSize-len(c.head)]...)
	}
	c.writeToFile(p)
	if len(c.tail)+len(p) > cap(c.tail) {
		c.tail = append(c.tail[:0], lastBytes(c.tail, bufferSize)...)
	}
	c.tail = append(c.tail, lastBytes(p, bufferSize)...)
	return len(p), nil
}

func lastBytes(p []byte, n int) []byte { return p[max(0, len(p)-n):] }

func (c *outputCapture) writeToFile(p []byte) {
	if c.file != nil && c.savedBytes < maxOutputFileSize {
		n, _ := c.file.Write(p[:min(int64(len(p)), maxOutputFileSize-c.savedBytes)])
		c.savedBytes += int64(n)
	}
}

func (c *outputCapture) maskSecrets(p []byte) string {
	if c.shell.Mask == nil {
		return string(p)
	}
	return c.shell.Mask(string(p))
}

// getMaskedTail returns the masked end of the output, without the margin that could contain a
// truncated secret.
func (c *outputCapture) getMaskedTail() string {
	if c.tail == nil {
		return c.maskSecrets(c.head)
	}
	text := c.maskSecrets(lastBytes(c.tail, bufferSize))
	return text[min(maskMargin, len(text)):]
}

func (c *outputCapture) finishOutput() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	head := c.maskSecrets(c.head)
	if c.tail == nil && len(head) <= headSize+tailSize+maskMargin {
		return strings.ToValidUTF8(head, "\uFFFD")
	}
	if c.tail == nil {
		c.file, _ = c.shell.createFile("output-*.log")
		c.writeToFile(c.head)
	}
	head = takeHead(head, min(headSize, len(head)-maskMargin))
	location := ""
	if c.file != nil {
		location = "; all of it is in " + c.file.Name()
		if c.savedBytes < c.totalBytes {
			location = fmt.Sprintf("; its first %d bytes are in %s", c.savedBytes, c.file.Name())
		}
		c.shell.savedOutputs.retainFile(c.file)
	}
	text := fmt.Sprintf("%s\n[the middle of %d bytes of output is left out%s]\n%s", head, c.totalBytes, location, takeTail(c.getMaskedTail(), tailSize))
	return strings.ToValidUTF8(text, "\uFFFD")
}

// maxLineSnap is the maximum number of bytes that a truncation point moves to reach a line boundary.
const maxLineSnap = 200

// takeHead returns at most the first n bytes of text. n must be less than len(text).
func takeHead(text string, n int) string {
	n = max(n, 0)
	if i := strings.LastIndexByte(text[:n], '\n'); i >= 0 && n-i <= maxLineSnap {
		return text[:i]
	}
	for backtrackCount := 1; backtrackCount < utf8.UTFMax && n > 0 && !utf8.RuneStart(text[n]); backtrackCount++ {
		n--
	}
	return text[:n]
}

// takeTail returns at most the last n bytes of text.
func takeTail(text string, n int) string {
	text = text[max(0, len(text)-n):]
	if i := strings.IndexByte(text, '\n'); i >= 0 && i <= maxLineSnap {
		return text[i+1:]
	}
	for skippedBytes := 1; skippedBytes < utf8.UTFMax && text != "" && !utf8.RuneStart(text[0]); skippedBytes++ {
		text = text[1:]
	}
	return text
}

// startProgress calls progress every interval until stop returns.
func (c *outputCapture) startProgress(progress func(string), interval time.Duration) (stop func()) {
	if progress == nil {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		startTime := time.Now()
		ticks := time.Tick(interval)
		for {
			select {
			case <-done:
				return
			case <-ticks:
				progress(strings.TrimSpace(time.Since(startTime).Round(time.Second).String() + " " + c.getLastCompleteLine()))
			}
		}
	}()
	return func() { done <- struct{}{} }
}

// getLastCompleteLine ignores an unterminated line, which may end in a partial secret.
func (c *outputCapture) getLastCompleteLine() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := c.getMaskedTail()
	text = strings.TrimSpace(text[:strings.LastIndexAny(text, "\r\n")+1])
	return strings.ToValidUTF8(takeTail(text[strings.LastIndexAny(text, "\r\n")+1:], maxLineSnap), "\uFFFD")
}
