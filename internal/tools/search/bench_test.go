//go:build unix

package search

import (
	"go/build"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand/internal/test/testenv"
)

func getGoSourceTree(b *testing.B) Tree {
	root, err := filepath.EvalSymlinks(filepath.Join(build.Default.GOROOT, "src"))
	if err != nil {
		b.Fatal(err)
	}
	return Tree{Root: root}
}

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkGrep counts matches in the Go source tree, alternating with ripgrep, and reports the
// ratios of wall and CPU time.
func BenchmarkGrep(b *testing.B) {
	rg := testenv.RequireProgram(b, "rg")
	tree := getGoSourceTree(b)
	for _, expr := range []string{
		`ErrUnexpectedEOF`, `err`, `(?i)deadline exceeded`, `TODO|FIXME|XXX|HACK`, `(?i)mutex|channel|atomic|semaphore`,
		`\w+Error\(`, `^func \(\w+ \*?\w+\) Close\(`, `\d{4}-\d{2}-\d{2}`, `[A-Z]{3,}_[A-Z]{3,}`, `\s+$`,
		`\b[a-z]+[A-Z][a-z]+[A-Z]\w*\b`, `^.{120,}$`, `\w{5}\s\w{5}\s\w{5}\s\w{5}`, `[^\x00-\x7f]`,
	} {
		b.Run(expr, func(b *testing.B) {
			var wallTime, cpuTime, rgWall, rgCPU time.Duration
			for b.Loop() {
				start := time.Now()
				startCPUTime := getCPUTime()
				query := Query{Pattern: mustCompile(b, expr, false, false), Mode: ModeCounts}
				if len(slices.Collect(Grep(b.Context(), tree.Files(b.Context()), query))) == 0 {
					b.Fatal("no matches")
				}
				wallTime += time.Since(start)
				cpuTime += getCPUTime() - startCPUTime

				b.StopTimer()
				start = time.Now()
				cmd := exec.Command(rg, "--no-config", "--hidden", "-c", expr, tree.Root)
				if _, err := cmd.Output(); err != nil {
					b.Fatal(err)
				}
				rgWall += time.Since(start)
				rgCPU = rgCPU + cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				b.StartTimer()
			}
			b.ReportMetric(float64(cpuTime.Milliseconds())/float64(b.N), "cpu-ms")
			b.ReportMetric(float64(wallTime)/float64(rgWall), "wall/rg")
			b.ReportMetric(float64(cpuTime)/float64(rgCPU), "cpu/rg")
		})
	}
}

func BenchmarkListing(b *testing.B) {
	tree := getGoSourceTree(b)
	for b.Loop() {
		tree.FormatListing(600)
	}
}
