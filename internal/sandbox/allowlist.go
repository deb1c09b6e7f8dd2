package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/process"
)

// allowList is the set of network destinations that --allow-net permits.
type allowList struct {
	allowsAll, registries bool
	hosts                 []hostPattern
	// localPorts lists the allowed ports on the host's loopback interface.
	localPorts []int
}

// hostPattern is a host name, an IP address or "*.domain", with a port. Port 0 matches any port.
type hostPattern struct {
	name string
	port int
}

// CheckAllowNet returns an error for the first of entries that is invalid in [Settings.AllowNet].
func CheckAllowNet(entries ...string) error {
	_, err := parseAllowList(entries)
	return err
}

func parseAllowList(entries []string) (list allowList, err error) {
	for _, entry := range entries {
		for field := range strings.FieldsFuncSeq(strings.ToLower(entry), func(r rune) bool { return r == ',' || r == ' ' }) {
			if err := list.addEntry(field); err != nil {
				return list, fmt.Errorf("%s: %w", field, err)
			}
		}
	}
	return list, nil
}

func (l *allowList) addEntry(entry string) error {
	switch entry {
	case "all":
		l.allowsAll = true
		return nil
	case "registries":
		l.registries = true
		return nil
	}
	if _, rest, isURL := strings.Cut(entry, "://"); isURL {
		entry, _, _ = strings.Cut(rest, "/")
	}
	name := strings.Trim(entry, "[]")
	port := 0
	if host, portText, err := net.SplitHostPort(entry); err == nil {
		port, _ = strconv.Atoi(portText)
		if port < 1 || port > 65535 {
			return fmt.Errorf("the port must be a number from 1 to 65535, got %q", portText)
		}
		name = host
	}
	name = canonicalizeHost(name)
	_, parseErr := netip.ParseAddr(name)
	domain := strings.TrimPrefix(name, "*.")
	switch {
	case parseErr != nil && (domain == "" || strings.Trim(domain, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != ""):
		return errors.New("the entry must be HOST, HOST:PORT, *.DOMAIN, localhost:PORT, registries or all")
	case name != "localhost":
		l.hosts = append(l.hosts, hostPattern{name, port})
	case port == 0:
		return errors.New("a port is required, as in localhost:5432")
	case !slices.Contains(l.localPorts, port):
		l.localPorts = append(l.localPorts, port)
	}
	return nil
}

func canonicalizeHost(host string) string {
	if host == "127.0.0.1" || host == "::1" {
		return "localhost"
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// matchDestination reports whether host and port are allowed, and whether host matched exactly
// instead of by wildcard.
func (l *allowList) matchDestination(host string, port int) (isAllowed, exactMatch bool) {
	host = canonicalizeHost(host)
	if host == "localhost" {
		return slices.Contains(l.localPorts, port), true
	}
	for _, pattern := range l.hosts {
		if pattern.port != 0 && pattern.port != port {
			continue
		}
		if pattern.name == host {
			return true, true
		}
		domain, isWildcard := strings.CutPrefix(pattern.name, "*")
		isAllowed = isAllowed || isWildcard && strings.HasSuffix(host, domain)
	}
	return isAllowed, false
}

// commandTimeout limits the duration of a git or package manager query.
const commandTimeout = 10 * time.Second

// runQuery runs argv and returns its stdout, which is empty if the program is not installed. The
// working directory is /, so that no project configuration applies.
func runQuery(hostLauncher process.Launcher, argv ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var out strings.Builder
	_, _ = process.Run(ctx, hostLauncher, process.Spec{Argv: argv, Dir: "/", Stdout: &out, Unsupervised: true})
	return out.String()
}

// addRegistries allows the registry hosts that the user's package managers are configured to use.
func (l *allowList) addRegistries(hostLauncher process.Launcher, p resolvedPaths) {
	// PyPI serves files from a second host, whose name is available only from pip's source code.
	const pipHosts = `from pip._internal.models.index import PyPI; print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)`
	queries := [][]string{
		{"go", "env", "GOSUMDB"},
		{"npm", "config", "get", "registry"},
		{"python3", "-I", "-m", "pip", "config", "list"},
		{"python3", "-I", "-c", pipHosts},
	}
	outputs := make([]string, len(queries))
	var group sync.WaitGroup
	for i, argv := range queries {
		group.Go(func() { outputs[i] = runQuery(hostLauncher, argv...) })
	}
	group.Wait()
	if sumDB, _, _ := strings.Cut(outputs[0], "+"); strings.Contains(sumDB, ".") {
		outputs[0] += " https://" + sumDB
	}
	if strings.Contains(outputs[2], ".index-url=") {
		outputs[3] = "" // a custom index replaces PyPI
	}
	outputs[2] = filterLines(outputs[2], "index-url=", "find-links=")
	npmrc, _ := os.ReadFile(p.user.resolveHomePath(".npmrc"))
	outputs = append(outputs, p.goProxy, filterLines(string(npmrc), ":registry="), readCargoRegistries(p.user),
		p.user.getenv("UV_DEFAULT_INDEX"), p.user.getenv("UV_INDEX_URL"))
	for _, found := range regexp.MustCompile(`https?://[^\s,|'"\\{]+`).FindAllString(strings.Join(outputs, "\n"), -1) {
		if address, err := url.Parse(found); err == nil {
			_ = l.addEntry(strings.ToLower(formatHostPort(address))) // an invalid host is ignored
		}
	}
}

// readCargoRegistries returns text that contains the registry URLs in Cargo's configuration and in
// its downloaded indexes. Cargo has no stable command that prints them.
func readCargoRegistries(u hostUser) string {
	path, _ := u.findCargoConfig()
	settings, _ := os.ReadFile(path)
	found := []string{filterLines(string(settings), "index", "registry")}
	indexes := filepath.Join(u.getCargoHome(), "registry", "index")
	for _, name := range listEntryNames(indexes) {
		var index struct{ DL string }
		text, _ := os.ReadFile(filepath.Join(indexes, name, "config.json"))
		if host, _, ok := strings.CutLast(name, "-"); ok && json.Unmarshal(text, &index) == nil && !pathExists(filepath.Join(indexes, name, ".git")) {
			found = append(found, "https://"+host, index.DL)
		}
	}
	return strings.Join(found, "\n")
}

// filterLines returns the lines of text that contain one of substrings and are not comments.
func filterLines(text string, substrings ...string) string {
	var matchingLines strings.Builder
	for line := range strings.Lines(text) {
		if containsAny(line, substrings...) && !strings.ContainsAny(strings.TrimSpace(line)[:1], "#;") {
			matchingLines.WriteString(line)
		}
	}
	return matchingLines.String()
}

func containsAny(text string, substrings ...string) bool {
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(text, substring) })
}

func formatHostPort(address *url.URL) string {
	port := "80"
	if address.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
}
