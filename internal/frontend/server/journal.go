package server

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

const (
	// indexInterval is the number of events between entries in a journal's offset index.
	indexInterval = 256
	// linesPerFrame is the number of lines in an SSE frame: id, data and a blank line.
	linesPerFrame = 3
)

// journal is an append-only file of a run's events as SSE frames. Each client reads from its own
// offset, so a slow client cannot block the run, and events are not kept in memory.
type journal struct {
	file *os.File
	// onWriteError is called when a write to file fails.
	onWriteError func(error)

	mu          sync.Mutex
	bytesOnDisk int64
	// overflow buffers the frames written after a write error. It stays small, because the error cancels
	// the run.
	overflow    []byte
	offsetIndex []int64
	head        journalPosition
	// lastEventOffset is the offset of the most recent event's JSON.
	lastEventOffset int64
	// changed is closed when head next changes. It is allocated only when a reader is waiting.
	changed  chan struct{}
	refCount int
}

// journalPosition is a journal's event count, size in bytes and end state.
type journalPosition struct {
	eventCount, size int64
	hasEnded         bool
}

func newJournal(dir string, onWriteError func(error)) (*journal, error) {
	file, err := os.CreateTemp(dir, "errand-events-")
	if err != nil {
		return nil, err
	}
	// Unlink the file, so that other runs cannot open it and it is deleted when the server exits. This
	// fails on Windows, where release deletes it.
	_ = os.Remove(file.Name())
	return &journal{file: file, onWriteError: onWriteError, refCount: 1}, nil
}

// Write appends one event; line must be a line of JSON. It never returns an error.
func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.head.eventCount%indexInterval == 0 {
		j.offsetIndex = append(j.offsetIndex, j.head.size)
	}
	j.head.eventCount++
	frame := fmt.Appendf(make([]byte, 0, len(line)+32), "id: %d\ndata: ", j.head.eventCount)
	j.lastEventOffset = j.head.size + int64(len(frame))
	frame = append(append(frame, line...), '\n')
	j.head.size += int64(len(frame))
	j.storeFrame(frame)
	j.notifyReaders()
	return len(line), nil
}

func (j *journal) storeFrame(frame []byte) {
	if j.overflow == nil {
		_, err := j.file.Write(frame)
		if err == nil {
			j.bytesOnDisk += int64(len(frame))
			return
		}
		j.onWriteError(err)
	}
	j.overflow = append(j.overflow, frame...)
}

// markEnded records that no more events will be written.
func (j *journal) markEnded() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.head.hasEnded = true
	j.notifyReaders()
}

func (j *journal) notifyReaders() {
	if j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
}

func (j *journal) position() journalPosition {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head
}

// watchPosition returns the current position and a channel that is closed when the position changes.
func (j *journal) watchPosition() (journalPosition, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	return j.head, j.changed
}

// newSectionReader returns a reader for the byte range [startOffset, endOffset), which must already have been
// written.
func (j *journal) newSectionReader(startOffset, endOffset int64) io.Reader {
	j.mu.Lock()
	defer j.mu.Unlock()
	diskReader := io.NewSectionReader(j.file, startOffset, max(min(endOffset, j.bytesOnDisk)-startOffset, 0))
	if endOffset <= j.bytesOnDisk {
		return diskReader
	}
	return io.MultiReader(diskReader, bytes.NewReader(j.overflow[max(startOffset-j.bytesOnDisk, 0):endOffset-j.bytesOnDisk]))
}

// newLastEventReader returns a reader for the JSON of the last event. The journal must have ended.
func (j *journal) newLastEventReader() io.Reader {
	return j.newSectionReader(j.lastEventOffset, j.position().size-1)
}

// findOffsetAfter returns the offset that follows the event with the given id, which must exist. An id
// of 0 returns the start of the journal.
func (j *journal) findOffsetAfter(id int64) (int64, error) {
	j.mu.Lock()
	head := j.head
	offsetIndex := j.offsetIndex
	j.mu.Unlock()
	if id == head.eventCount {
		return head.size, nil
	}
	offset := offsetIndex[id/indexInterval]
	frames := bufio.NewReader(j.newSectionReader(offset, head.size))
	for lines := id % indexInterval * linesPerFrame; lines > 0; {
		chunk, err := frames.ReadSlice('\n')
		offset += int64(len(chunk))
		if err == nil {
			lines--
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return 0, err
		}
	}
	return offset, nil
}

// retain increments the reference count, so that the file stays open even if the run is evicted. The
// caller must call release.
func (j *journal) retain() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.refCount++
}

func (j *journal) release() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.refCount--
	if j.refCount == 0 {
		_ = j.file.Close()
		_ = os.Remove(j.file.Name())
	}
}
