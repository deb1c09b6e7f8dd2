//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// sectionEnvironment is the block of the page that lists the hardware and software versions.
const sectionEnvironment section = "environment"

// publishResults replaces the marked blocks of b.pagePath and writes the SVG chart of the same name.
// The per-feature tables are only printed.
func (b *benchmark) publishResults(results map[section]*resultTable) error {
	blocks := map[section]string{sectionEnvironment: b.describeEnvironment()}
	for s, t := range results {
		blocks[s] = t.renderMarkdown(b.agents)
	}
	page, err := renderPage(b.pagePath, blocks)
	if err != nil {
		return err
	}
	chart := strings.TrimSuffix(b.pagePath, ".md") + ".svg"
	return cmp.Or(os.WriteFile(b.pagePath, []byte(page), 0o644), os.WriteFile(chart, []byte(results[sectionComparison].renderChart(b.agents[0])), 0o644))
}

// renderPage returns the file at path with the text between <!-- NAME --> and <!-- /NAME --> replaced
// by blocks[NAME], for each published section.
func renderPage(path string, blocks map[section]string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	page := string(text)
	for _, name := range []section{sectionEnvironment, sectionComparison, sectionGrep, sectionLoad} {
		startMarker := fmt.Sprintf("<!-- %s -->", name)
		endMarker := fmt.Sprintf("<!-- /%s -->", name)
		prefix, remainder, _ := strings.Cut(page, startMarker)
		_, suffix, found := strings.Cut(remainder, endMarker)
		if !found {
			return "", fmt.Errorf("%s must contain the marker %s followed by %s", path, startMarker, endMarker)
		}
		page = prefix + startMarker + "\n" + blocks[name] + endMarker + suffix
	}
	return page, nil
}

// describeEnvironment returns a Markdown table of the hardware and software versions.
func (b *benchmark) describeEnvironment() string {
	var system unix.Utsname
	var memory unix.Sysinfo_t
	_ = unix.Uname(&system)
	_ = unix.Sysinfo(&memory)
	processors, _ := os.ReadFile("/proc/cpuinfo")
	var peers []string
	for _, a := range b.agents {
		if !a.isErrand() {
			peers = append(peers, "`"+a.getPackageID()+"`")
		}
	}
	return fmt.Sprintf("| | |\n| --- | --- |\n| errand | %s |\n| Machine | %d cores of %s (%s), %.0f GB; Linux %s |\n| Tools | Go %s, git %s, Node.js %s, `%s` |\n| Peers | %s |\n\n",
		getVersion(filepath.Join(b.scratchDir, "errand")), runtime.NumCPU(), findSubmatch(`model name\s*: (.*)`, processors), runtime.GOARCH, float64(memory.Totalram)*float64(memory.Unit)/(1<<30), findSubmatch(versionPattern, system.Release[:]),
		findSubmatch(versionPattern, []byte(runtime.Version())), getVersion("git"), getVersion("node"), getTemporalCLI().getPackageID(), strings.Join(slices.Compact(peers), ", "))
}

const versionPattern = `(\d+(\.\d+)+)`

func getVersion(program string) string {
	output, _ := exec.Command(program, "--version").Output()
	return findSubmatch(versionPattern, output)
}

// findSubmatch returns the first capture group of pattern in text, or "unknown".
func findSubmatch(pattern string, text []byte) string {
	if found := regexp.MustCompile(pattern).FindSubmatch(text); found != nil {
		return string(found[1])
	}
	return "unknown"
}
