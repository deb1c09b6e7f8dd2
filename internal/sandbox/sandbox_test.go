//go:build unix

package sandbox

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/sandbox/linux"
)

func TestExplicitTier(t *testing.T) {
	var settings Settings
	if err := json.Unmarshal([]byte(`{"tier":" Landlock"}`), &settings); err != nil {
		t.Errorf("Unmarshal: %v", err)
	}
	if settings.Tier != Landlock {
		t.Errorf("tier: expected %q, got %q", Landlock, settings.Tier)
	}
	unsupportedTier := Seatbelt
	if runtime.GOOS == "darwin" {
		unsupportedTier = Landlock
	}
	for _, tier := range []Tier{unsupportedTier, "docker"} {
		if _, err := New(Config{Tier: tier}); err == nil || !strings.Contains(err.Error(), string(tier)) {
			t.Errorf("expected an error that names tier %q, got %v", tier, err)
		}
	}
	sandbox, _ := New(Config{Tier: None})
	if _, err := sandbox.Start(process.Spec{Argv: []string{"true"}}); err == nil {
		t.Error("Start with tier none: expected an error, got nil")
	}
	if err := sandbox.Close(); err != nil {
		t.Errorf("Close: expected no error, got %v", err)
	}
}

func TestAllowList(t *testing.T) {
	list, err := parseAllowList([]string{"API.example.test., *.cdn.test:443", "https://git.test/path", "127.0.0.1:5432", "[fd00::1]:80"})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		host     string
		port     int
		expected bool
	}{
		{"api.example.test", 8443, true}, {"Api.Example.Test.", 443, true}, {"xapi.example.test", 443, false},
		{"api.example.test.evil.test", 443, false}, {"a.b.cdn.test", 443, true}, {"a.cdn.test", 80, false}, {"evilcdn.test", 443, false},
		{"git.test", 443, true}, {"localhost", 5432, true}, {"::1", 5432, true}, {"localhost", 22, false}, {"fd00::1", 80, true},
	} {
		if actual, _ := list.matchDestination(tc.host, tc.port); actual != tc.expected {
			t.Errorf("%s:%d: expected allowed=%t, got %t", tc.host, tc.port, tc.expected, actual)
		}
	}
	for _, invalidEntry := range []string{"localhost", "a.test:0", "a.test:http", "*", "*.", "a*.test", "10.0.0.0/8", "u@a.test", ":80"} {
		if _, err := parseAllowList([]string{invalidEntry}); err == nil {
			t.Errorf("parseAllowList(%q): expected an error, got nil", invalidEntry)
		}
	}
}

func TestCheckResolvedAddress(t *testing.T) {
	for address, expected := range map[string][2]bool{ // allowed after a wildcard match, and after an exact match
		"192.0.2.1:80": {true, true}, "10.0.0.1:80": {false, true}, "127.0.0.1:80": {false, true}, "100.64.0.1:80": {false, true},
		"169.254.7.7:80": {false, false}, "[::ffff:169.254.7.7]:80": {false, false},
	} {
		if actual := [2]bool{checkResolvedAddress(address, false) == nil, checkResolvedAddress(address, true) == nil}; actual != expected {
			t.Errorf("%s: expected %v, got %v", address, expected, actual)
		}
	}
}

func TestStripCredentials(t *testing.T) {
	for text, expected := range map[string]string{
		"registry=https://r.test/\r\n//r.test/:_authToken=s\r\n_password = s\r\n": "registry=https://r.test/\r\n",
		"\uFEFF_auth=s\nindex-url = https://me:p@ss@r.test/simple\n":              "index-url = https://r.test/simple\n",
		"[registry]\ntoken = \"s\"\n[build]\njobs = 2":                            "[registry]\n[build]\njobs = 2",
		"npmAuthIdent: s\n\"//r.test/:_authToken\" \"s\"\nnodeLinker: pnp\n":      "nodeLinker: pnp\n",
	} {
		if actual := stripCredentials(text); actual != expected {
			t.Errorf("stripCredentials(%q): expected %q, got %q", text, expected, actual)
		}
	}
}

func TestSeatbeltProfile(t *testing.T) {
	v := new(fileSystemView)
	v.addRules(linux.Write, "/Users/u/p", `/tmp/x") (allow default\`)
	v.addRules(linux.Hidden, "/Users/u/p/conf/.env", "/Users", "/Users/u")
	v.addRules(linux.Read, "/", "/Users/u/.rustup")
	profile := buildSeatbeltProfile(v.rules.Minimal(), []string{"/Users/u/p/.git/hooks"}, false)
	const expected = `(allow file-read-data file-read-xattr (subpath "/"))
(deny file-write* (subpath "/"))
(deny file-read-data file-read-xattr file-write* (subpath "/Users"))
(allow file-read-data file-read-xattr (subpath "/Users/u/.rustup"))
(deny file-write* (subpath "/Users/u/.rustup"))
(allow file-read-data file-read-xattr file-write* (subpath "/Users/u/p"))
(deny file-read-data file-read-xattr file-write* (subpath "/Users/u/p/conf/.env"))
(allow file-read-data file-read-xattr file-write* (subpath "/tmp/x\") (allow default\\"))
(deny file-write* (subpath "/Users/u/p/.git/hooks"))
(deny file-write-unlink (literal "/Users/u/p/.git"))
(deny file-write-unlink (literal "/Users/u/p"))
(allow file-read-data (literal "/Users/u"))
(allow file-read-data (literal "/Users"))
(allow network-bind network-outbound (subpath "/Users/u/p"))
(deny file-write-unlink (literal "/Users/u/p/conf"))
(allow network-bind network-outbound (subpath "/tmp/x\") (allow default\\"))
`
	if expectedProfile := seatbeltBase + expected + seatbeltDevices; profile != expectedProfile {
		t.Errorf("expected profile:\n%s\ngot:\n%s", expectedProfile, profile)
	}
	if prefix := "(version 1)\n(deny default)\n"; !strings.HasPrefix(profile, prefix) {
		t.Errorf("expected prefix %q, got:\n%s", prefix, profile)
	}
	const networkRule = "(remote ip)"
	if strings.Contains(profile, networkRule) {
		t.Errorf("openNetwork=false: expected no %q, got:\n%s", networkRule, profile)
	}
	if actual := buildSeatbeltProfile(nil, nil, true); !strings.Contains(actual, networkRule) {
		t.Errorf("openNetwork=true: expected %q, got:\n%s", networkRule, actual)
	}
}
