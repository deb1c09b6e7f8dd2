// Package route sets the URL and authorization of requests to cloud platforms. Credentials are
// loaded by the first request that needs them.
package route

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// credentialTimeout is the timeout for loading or refreshing credentials.
const credentialTimeout = 30 * time.Second

// lazyValue caches the first successful load. Errors are not cached, so a long-running process
// recovers after the user logs in.
type lazyValue[T any] struct {
	mutex sync.Mutex
	value *T
}

func (l *lazyValue[T]) getOrLoad(loadValue func() (*T, error)) (*T, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.value == nil {
		value, err := loadValue()
		if err != nil {
			return nil, err
		}
		l.value = value
	}
	return l.value, nil
}

// runWithTimeout returns when loadValue returns, ctx ends or credentialTimeout expires. It uses a
// goroutine because parts of the credential libraries ignore ctx. cloudName is used in the timeout
// error.
func runWithTimeout(ctx context.Context, cloudName string, loadValue func(context.Context) error) error {
	timeoutCtx, cancel := context.WithTimeout(ctx, credentialTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- loadValue(timeoutCtx) }()
	select {
	case err := <-done:
		if timeoutCtx.Err() == nil {
			return err
		}
	case <-timeoutCtx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return wire.Errorf(llm.Unreachable, "timed out after %v loading %s credentials", credentialTimeout, cloudName)
}

func resolveGetenv(getenv func(string) string) func(string) string {
	if getenv == nil {
		return os.Getenv
	}
	return getenv
}

// validateRegion checks that region is safe in a host name. variable is the environment variable
// to suggest in the error.
func validateRegion(region, variable string) error {
	if region == "" || strings.Trim(region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return wire.Errorf(llm.Rejected, "invalid region %q; set %s", region, variable)
	}
	return nil
}
