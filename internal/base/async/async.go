// Package async makes blocking calls cancelable.
package async

import "context"

// Await calls operation on a new goroutine and returns its result. If ctx is
// canceled first, Await returns the context's cause and operation keeps running.
func Await[T any](ctx context.Context, operation func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result, 1)
	go func() {
		value, err := operation()
		results <- result{value, err}
	}()
	select {
	case result := <-results:
		return result.value, result.err
	case <-ctx.Done():
		var zeroValue T
		return zeroValue, context.Cause(ctx)
	}
}
