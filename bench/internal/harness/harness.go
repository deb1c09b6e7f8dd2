// Package harness contains the code that the benchmarks share: installing agents and running them
// without network access.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Module is the path of errand's module.
const Module = "github.com/errand/errand"

// PiPackage is the npm package of pi, the peer that both benchmarks run.
const PiPackage = "@earendil-works/pi-coding-agent@1.12.0"

// InstallNPM installs the npm package name under dir without running its lifecycle scripts.
func InstallNPM(dir, name string) error {
	return RunQuietly(exec.Command("npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", name))
}

// InstallErrand creates dir/errand as a symlink to binary, or builds it if binary is empty.
func InstallErrand(dir, binary string) error {
	target := filepath.Join(dir, "errand")
	if binary != "" {
		binary, err := filepath.Abs(binary)
		return errors.Join(err, os.Symlink(binary, target))
	}
	return Build(".", Module+"/cmd/errand", target)
}

// Build compiles the package command of the module in dir to target, with the release build flags.
func Build(dir, command, target string) error {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", target, command)
	build.Dir = dir
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return RunQuietly(build)
}

// WriteFile writes content to path, creating the parent directories.
func WriteFile(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
}

// ListNames returns the String value of each element of all.
func ListNames[T fmt.Stringer](allItems []T) []string {
	var list []string
	for _, item := range allItems {
		list = append(list, item.String())
	}
	return list
}

// SelectByName returns the elements of all that the comma-separated list names.
func SelectByName[T fmt.Stringer](allItems []T, list string) ([]T, error) {
	var selectedItems []T
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(ListNames(allItems), strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("unknown name %q; choose from %s", name, strings.Join(ListNames(allItems), ", "))
		}
		selectedItems = append(selectedItems, allItems[i])
	}
	return selectedItems, nil
}

// RunQuietly runs cmd and discards its output, unless it fails, in which case the error includes the
// output.
func RunQuietly(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
