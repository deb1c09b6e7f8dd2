package process

import (
	"io"
	"os"
	"reflect"
	"sync"
)

// childStreams converts the reader and writers of a Spec to the standard files of a child.
type childStreams struct {
	files       [3]*os.File
	childEnds   []*os.File // closed after the child has inherited them
	stdinWriter *os.File   // the parent's end of the stdin pipe
	outputs     []*outputCopier
}

func openStreams(spec Spec) (*childStreams, error) {
	s := new(childStreams)
	var err error
	s.files[0], err = s.openInput(spec.Stdin)
	if err == nil {
		s.files[1], err = s.openOutput(spec.Stdout)
	}
	s.files[2] = s.files[1]
	if err == nil && !isSameWriter(spec.Stdout, spec.Stderr) {
		s.files[2], err = s.openOutput(spec.Stderr)
	}
	if err != nil {
		s.closeChildEnds()
		s.finishCopying()
		return nil, err
	}
	return s, nil
}

func isSameWriter(a, b io.Writer) bool {
	return (a == nil || reflect.ValueOf(a).Comparable()) && a == b
}

func (s *childStreams) openNullDevice(flag int) (*os.File, error) {
	file, err := os.OpenFile(os.DevNull, flag, 0)
	s.childEnds = append(s.childEnds, file)
	return file, err
}

func (s *childStreams) openInput(source io.Reader) (*os.File, error) {
	switch source := source.(type) {
	case nil:
		return s.openNullDevice(os.O_RDONLY)
	case *os.File:
		return source, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.childEnds = append(s.childEnds, r)
	s.stdinWriter = w
	go func() {
		_, _ = io.Copy(w, source) // the child may exit without reading stdin
		closeFiles(w)
	}()
	return r, nil
}

func (s *childStreams) openOutput(destination io.Writer) (*os.File, error) {
	switch destination := destination.(type) {
	case nil:
		return s.openNullDevice(os.O_WRONLY)
	case *os.File:
		return destination, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	out := &outputCopier{pipe: r, destination: destination, copyDone: make(chan struct{})}
	s.childEnds = append(s.childEnds, w)
	s.outputs = append(s.outputs, out)
	go out.copyPipe()
	return w, nil
}

func (s *childStreams) closeChildEnds() { closeFiles(s.childEnds...) }

// finishCopying flushes the output that the child wrote before it exited, and discards later
// output.
func (s *childStreams) finishCopying() {
	closeFiles(s.stdinWriter)
	for _, out := range s.outputs {
		out.flush()
		out.mu.Lock()
		out.destination = io.Discard
		out.mu.Unlock()
	}
}

// outputCopier copies data from a pipe to a writer.
type outputCopier struct {
	pipe        *os.File
	copyDone    chan struct{}
	mu          sync.Mutex
	destination io.Writer
}

// Write never returns an error, so that a failing writer cannot block the child on a full pipe.
func (o *outputCopier) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.destination.Write(p); err != nil {
		o.destination = io.Discard
	}
	return len(p), nil
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (o *outputCopier) copyPipe() {
	defer o.pipe.Close()
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	_, err := io.CopyBuffer(o, struct{ io.Reader }{o.pipe}, buffer[:])
	if err != nil {
		o.drainPipe(buffer[:])
	}
	copyBuffers.Put(buffer)
	close(o.copyDone)
	if err != nil {
		// Closing now would kill a background process with SIGPIPE.
		_, _ = io.Copy(io.Discard, o.pipe)
	}
}
