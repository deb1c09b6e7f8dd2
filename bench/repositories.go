//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/errand/errand/bench/internal/harness"
)

const sampleFileCount = 50

// ensureSampleRepository returns a git repository of 20 KB files, creating it on the first call.
func (b *benchmark) ensureSampleRepository() (string, error) {
	dir := filepath.Join(b.scratchDir, "sample")
	if os.Mkdir(dir, 0o755) != nil {
		return dir, nil
	}
	for i := range sampleFileCount {
		var text strings.Builder
		for line := 0; text.Len() < 20_000; line++ {
			fmt.Fprintf(&text, "Line %d of file %d holds enough plain words to be about as long as a line of code.\n", line, i)
		}
		if err := harness.WriteFile(filepath.Join(dir, fmt.Sprint("file", i, ".txt")), fmt.Sprintf("%sEnd of file %d.\n", &text, i)); err != nil {
			return "", err
		}
	}
	return dir, commitAll(dir)
}

// commitAll initializes a repository in dir and commits its files. core.bigFileThreshold=1 makes git
// write a single pack file, as in a clone.
func commitAll(dir string) error {
	return harness.RunQuietly(newCleanCommand(dir, "sh", "-c", `git init -q && git -c core.bigFileThreshold=1 -c pack.compression=1 add -A &&
		git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm start --allow-empty`))
}

// newCleanCommand returns a command whose environment contains only PATH, so it reads no user
// configuration.
func newCleanCommand(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

func findGoSource() (string, error) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	return filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(goroot)), "src"))
}

// ensureGoRepository returns a repository of Go's src/runtime or, if scaled is set, of all of src,
// which is about 10 times larger.
func (b *benchmark) ensureGoRepository(isScaled bool) (string, error) {
	source, err := findGoSource()
	if !isScaled {
		source = filepath.Join(source, "runtime")
	}
	dir := filepath.Join(b.scratchDir, "go-"+filepath.Base(source))
	if err != nil || os.Mkdir(dir, 0o755) != nil {
		return dir, err
	}
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		return "", err
	}
	return dir, commitAll(dir)
}

// getRuntimeDir returns the path of Go's runtime package in that repository, relative to scratchDir.
func getRuntimeDir(isScaled bool) string {
	if isScaled {
		return "go-src/runtime"
	}
	return "go-runtime"
}

func (b *benchmark) ensureLargeRepository() (string, error) {
	const (
		files        = 50_000
		perDirectory = 20
	)
	dir := filepath.Join(b.scratchDir, "large")
	if os.Mkdir(dir, 0o755) != nil {
		return dir, nil
	}
	for i := range files {
		if err := harness.WriteFile(filepath.Join(dir, fmt.Sprintf("p%d/d%d/f%d.txt", i/1000, i/perDirectory, i)), fmt.Sprintln("file", i)); err != nil {
			return "", err
		}
	}
	if err := commitAll(dir); err != nil {
		return "", err
	}
	// Refresh the index: git rereads every file that is not older than the index.
	return dir, harness.RunQuietly(newCleanCommand(dir, "git", "status"))
}
