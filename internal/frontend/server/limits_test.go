package server

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/permission"
)

// Reason codes of the errors that serverLimits returns.
const (
	reasonEscalation      = "wider_rights"
	reasonInvalid         = "invalid_request"
	reasonSettingsChanged = "settings_changed"
)

func (f *fixture) buildLimits() *serverLimits {
	f.Helper()
	limits, err := newServerLimits(f.Context(), f.Config)
	f.requireNoError(err)
	return limits
}

// requireReason fails the test unless err is an API error with the expected reason code and
// its HTTP status. If expected is empty, err must be nil.
func requireReason(t *testing.T, err error, expected string) {
	t.Helper()
	if expected == "" {
		if err != nil {
			t.Fatalf("expected no error, got %v", err)
		}
		return
	}
	actual, ok := errors.AsType[*apiError](err)
	if !ok || actual.Reason != expected {
		t.Fatalf("expected an API error with reason %q, got %#v", expected, err)
	}
	expectedStatus := map[string]int{
		reasonEscalation:      http.StatusForbidden,
		reasonInvalid:         http.StatusBadRequest,
		reasonSettingsChanged: http.StatusServiceUnavailable,
	}[expected]
	if actual.status != expectedStatus {
		t.Fatalf("expected status %d, got %d", expectedStatus, actual.status)
	}
}

func TestRestrictPermissionsOrdersModes(t *testing.T) {
	// The order is listed here so that a change to permission.Modes fails this test.
	modes := []permission.Mode{
		permission.Plan, permission.DontAsk, permission.Supervise, permission.AcceptEdits, permission.Sandboxed, permission.Unsupervised,
	}
	for serverIndex, serverMode := range modes {
		for requestIndex, requestMode := range modes {
			t.Run(fmt.Sprintf("server=%s/request=%s", serverMode, requestMode), func(t *testing.T) {
				options := errand.Options{PermissionMode: serverMode}
				err := new(serverLimits).restrictPermissions(&options, &runRequest{Mode: requestMode})
				if requestIndex > serverIndex {
					requireReason(t, err, reasonEscalation)
					return
				}
				requireReason(t, err, "")
				if options.PermissionMode != requestMode {
					t.Errorf("expected mode %s, got %s", requestMode, options.PermissionMode)
				}
			})
		}
	}
}

func TestRestrictPermissionsDisablesAuto(t *testing.T) {
	for name, test := range map[string]struct {
		request      runRequest
		expectedAuto bool
	}{
		"no restriction":        {runRequest{}, true},
		"deny rule":             {runRequest{Deny: []string{"Bash"}}, true},
		"same mode":             {runRequest{Mode: permission.Sandboxed}, true},
		"more restrictive mode": {runRequest{Mode: permission.Supervise}, false},
		"ask rule":              {runRequest{Ask: []string{"Bash"}}, false},
		"permission prompts":    {runRequest{Questions: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			options := errand.Options{PermissionMode: permission.Sandboxed, Auto: true}
			limits := serverLimits{approvalsEnabled: true}
			requireReason(t, limits.restrictPermissions(&options, &test.request), "")
			if options.Auto != test.expectedAuto {
				t.Errorf("expected Auto %t, got %t", test.expectedAuto, options.Auto)
			}
		})
	}
}

func TestRestrictTools(t *testing.T) {
	for name, test := range map[string]struct {
		server, requestedTools, expected []string
		expectedReason                   string
	}{
		"omitted":                 {server: []string{"Read"}, expected: []string{"Read"}},
		"subset":                  {server: []string{"Read", "Grep"}, requestedTools: []string{"Grep"}, expected: []string{"Grep"}},
		"server has all tools":    {requestedTools: []string{"Bash"}, expected: []string{"Bash"}},
		"empty list":              {requestedTools: []string{}, expected: []string{}},
		"superset":                {server: []string{"Read"}, requestedTools: []string{"Read", "Bash"}, expectedReason: reasonEscalation},
		"superset, in lower case": {server: []string{"Read"}, requestedTools: []string{"bash"}, expectedReason: reasonEscalation},
		"server has no tools":     {server: []string{}, requestedTools: []string{"Read"}, expectedReason: reasonEscalation},
		"unknown tool":            {requestedTools: []string{"Reed"}, expectedReason: reasonInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			options := errand.Options{Tools: test.server}
			requireReason(t, restrictTools(&options, test.requestedTools), test.expectedReason)
			// Tools is nil only if all tools are enabled, which no case expects.
			if test.expectedReason == "" && (options.Tools == nil || !slices.Equal(options.Tools, test.expected)) {
				t.Errorf("expected tools %#v, got %#v", test.expected, options.Tools)
			}
		})
	}
}

func TestRestrictLimits(t *testing.T) {
	type limitValues struct {
		maxTurns int
		costUSD  float64
		timeout  time.Duration
	}
	limited := limitValues{5, 1, time.Minute}
	lowerRequest := runRequest{MaxTurns: new(2.0), MaxCost: new(0.5), MaxSeconds: new(1.5)}
	lowered := limitValues{2, 0.5, 1500 * time.Millisecond}
	for name, test := range map[string]struct {
		server, expected limitValues
		request          runRequest
		expectedReason   string
	}{
		"omitted":          {server: limited, expected: limited},
		"equal":            {server: limited, request: runRequest{MaxTurns: new(5.0), MaxCost: new(1.0), MaxSeconds: new(60.0)}, expected: limited},
		"lower":            {server: limited, request: lowerRequest, expected: lowered},
		"unlimited server": {request: lowerRequest, expected: lowered},
		"more turns":       {server: limited, request: runRequest{MaxTurns: new(6.0)}, expectedReason: reasonEscalation},
		"higher cost":      {server: limited, request: runRequest{MaxCost: new(1.01)}, expectedReason: reasonEscalation},
		"longer time":      {server: limited, request: runRequest{MaxSeconds: new(60.5)}, expectedReason: reasonEscalation},
		"zero cost":        {server: limited, request: runRequest{MaxCost: new(0.0)}, expectedReason: reasonInvalid},
		"negative turns":   {server: limited, request: runRequest{MaxTurns: new(-1.0)}, expectedReason: reasonInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			options := errand.Options{MaxTurns: test.server.maxTurns, MaxCost: test.server.costUSD, MaxTime: test.server.timeout}
			requireReason(t, restrictLimits(&options, &test.request), test.expectedReason)
			actual := limitValues{options.MaxTurns, options.MaxCost, options.MaxTime}
			if test.expectedReason == "" && actual != test.expected {
				t.Errorf("expected %+v, got %+v", test.expected, actual)
			}
		})
	}
}

func TestBuildRunOptionsRequiresOffers(t *testing.T) {
	f := newFixture(t)
	f.Offers = Offers{Models: []string{"local/offered.gguf"}, Agents: []string{"review"}, Checks: []string{"make test"}}
	limits := f.buildLimits()
	for name, test := range map[string]struct {
		request        runRequest
		expectedReason string
	}{
		"default model":                 {runRequest{Model: f.model.Model().Name}, ""},
		"offered model":                 {runRequest{Model: "local/offered.gguf"}, ""},
		"other model":                   {runRequest{Model: "local/other.gguf"}, reasonEscalation},
		"offered agent":                 {runRequest{Agent: "review"}, ""},
		"other agent":                   {runRequest{Agent: "code"}, reasonEscalation},
		"offered check":                 {runRequest{Checks: []string{"make test"}}, ""},
		"offered check with a suffix":   {runRequest{Checks: []string{"make test install"}}, reasonEscalation},
		"other check before an offered": {runRequest{Checks: []string{"make install", "make test"}}, reasonEscalation},
		"prompts without approvals":     {runRequest{Questions: true}, reasonEscalation},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := limits.buildRunOptions(&test.request)
			requireReason(t, err, test.expectedReason)
		})
	}
}

func TestBuildRunOptionsDoesNotShareSlices(t *testing.T) {
	f := newFixture(t)
	f.Options.Deny = []string{"Bash"}
	f.Options.Ask = []string{"Write"}
	f.Options.Checks = []string{"make lint"}
	f.Options.FailOnDenied = true
	f.Offers.Checks = []string{"make first", "make second"}
	limits := f.buildLimits()
	// With spare capacity, an in-place append would overwrite the first run's entries.
	limits.options.Deny = slices.Grow(limits.options.Deny, 4)
	limits.options.Ask = slices.Grow(limits.options.Ask, 4)
	limits.options.Checks = slices.Grow(limits.options.Checks, 4)

	firstOptions, err := limits.buildRunOptions(&runRequest{Deny: []string{"Grep"}, Ask: []string{"Edit"}, Checks: []string{"make first"}})
	f.requireNoError(err)
	secondOptions, err := limits.buildRunOptions(&runRequest{Deny: []string{"Glob"}, Ask: []string{"Read"}, Checks: []string{"make second"}})
	f.requireNoError(err)
	f.assertEqual(firstOptions.Deny, []string{"Bash", "Grep"})
	f.assertEqual(firstOptions.Ask, []string{"Write", "Edit"})
	f.assertEqual(firstOptions.Checks, []string{"make lint", "make first"})
	f.assertEqual(firstOptions.FailOnDenied, true)
	f.assertEqual(secondOptions.Deny, []string{"Bash", "Glob"})
}

// Each case changes the user settings or the project policy after the server has started.
func TestPrepareRunComparesEffectiveConfig(t *testing.T) {
	const (
		settingsPath = ".config/errand/settings.json"
		policyPath   = ".errand/policy.json"
		denyRule     = `{"permissions":{"deny":["Bash(rm *)"]}}`
		askRule      = `{"permissions":{"ask":["Bash(rm *)"]}}`
		allowRule    = `{"permissions":{"allow":["Bash(rm *)"]}}`
		policyRule   = `{"deny":["Bash(rm *)"]}`
		deleted      = ""
	)
	for name, test := range map[string]struct {
		path, before, after string
		rejected            bool
		expectedMessage     string
	}{
		"unchanged":                {settingsPath, denyRule, denyRule, false, ""},
		"deny rule added":          {settingsPath, `{}`, denyRule, false, ""},
		"ask rule added":           {settingsPath, `{}`, askRule, false, ""},
		"allow rule removed":       {settingsPath, allowRule, `{}`, false, ""},
		"model changed":            {settingsPath, `{}`, `{"model":"opus"}`, false, ""},
		"deny rule removed":        {settingsPath, denyRule, `{}`, true, "Bash(rm *)"},
		"ask rule removed":         {settingsPath, askRule, `{}`, true, "Bash(rm *)"},
		"deny rule changed to ask": {settingsPath, denyRule, askRule, true, "Bash(rm *)"},
		"allow rule added":         {settingsPath, `{}`, allowRule, true, "Bash(rm *)"},
		"network allowed":          {settingsPath, `{}`, `{"sandbox":{"allowNet":["example.test"]}}`, true, ""},
		"hook added":               {settingsPath, `{}`, `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"true"}]}]}}`, true, ""},
		"policy rule added":        {policyPath, `{}`, policyRule, false, ""},
		"policy rule removed":      {policyPath, policyRule, `{}`, true, "Bash(rm *)"},
		"intent no longer needed":  {policyPath, `{"requireIntent":true}`, `{}`, true, "intent"},
		"policy deleted":           {policyPath, `{}`, deleted, true, "policy.json"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			path := filepath.Join(f.workDir, test.path)
			if test.path == settingsPath {
				path = filepath.Join(f.homeDir, test.path)
			}
			f.writeFile(path, test.before)
			limits := f.buildLimits()
			if test.after == deleted {
				f.requireNoError(os.Remove(path))
			} else {
				f.writeFile(path, test.after)
			}
			options, err := limits.buildRunOptions(&runRequest{Intent: "T-1"})
			f.requireNoError(err)
			_, err = limits.prepareRun(options)
			if !test.rejected {
				requireReason(t, err, "")
				return
			}
			requireReason(t, err, reasonSettingsChanged)
			if !strings.Contains(err.Error(), test.expectedMessage) {
				t.Errorf("expected a message containing %q, got %q", test.expectedMessage, err)
			}
		})
	}
}

func TestPrepareRunComparesRulePathsInSubdirectory(t *testing.T) {
	for name, test := range map[string]struct {
		allow, deny    []string
		expectedReason string
	}{
		"deny rule without a path":      {deny: []string{"Bash(rm *)"}},
		"deny rule with a home path":    {deny: []string{"Read(~/private/**)"}},
		"allow rule with absolute path": {allow: []string{"Edit(//srv/docs/**)"}},
		"deny rule with relative path":  {deny: []string{"Read(private/**)"}, expectedReason: reasonEscalation},
		"allow rule with relative path": {allow: []string{"Edit(docs/**)"}, expectedReason: reasonEscalation},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.writeFile("sub/a.txt", "")
			f.Options.Allow = test.allow
			f.Options.Deny = test.deny
			limits := f.buildLimits()
			options, err := limits.buildRunOptions(&runRequest{Dir: "sub"})
			f.requireNoError(err)
			_, err = limits.prepareRun(options)
			requireReason(t, err, test.expectedReason)
		})
	}
}
