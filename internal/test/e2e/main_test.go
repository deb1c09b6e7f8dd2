package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	// This import invalidates cached test results when the product changes.
	_ "github.com/errand/errand/internal/cli"
)

var (
	binDir string
	// closedAddr is a loopback address that refuses connections.
	closedAddr string
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	// The local port of an open connection is reserved, but has no listener.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	closedAddr = conn.LocalAddr().String()

	binDir, err = os.MkdirTemp("", "errand-bin")
	if err != nil {
		return err
	}
	defer os.RemoveAll(binDir)
	if err := os.Chmod(binDir, 0o755); err != nil {
		return err
	}
	m.Run()
	return nil
}

var buildErrand = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "errand")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if prebuiltBinary := os.Getenv("ERRAND_BIN"); prebuiltBinary != "" {
		return path, os.Symlink(prebuiltBinary, path)
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "../../../cmd/errand")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building errand: %w\n%s", err, out)
	}
	return path, nil
})
