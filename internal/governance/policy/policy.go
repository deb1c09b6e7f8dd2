// Package policy loads an organization's policy files, and identifies the commands that require
// interactive confirmation.
package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/config/jsonc"
	"github.com/errand/errand/internal/governance/approval"
	"github.com/errand/errand/permission"
)

// SystemFile returns the path of the system-wide policy. No environment variable overrides it.
func SystemFile() string {
	if runtime.GOOS == "windows" {
		return `C:\ProgramData\errand\policy.json`
	}
	return "/etc/errand/policy.json"
}

// Policy combines the requirements of all policy files. Each one applies independently, so no file
// can weaken another.
type Policy struct {
	// Files lists the paths of the loaded policy files.
	Files []string
	// IntentRequiredBy is a file that sets requireIntent, if any does.
	IntentRequiredBy string
	Deny             []permission.Rule
	Approvals        []Approval
}

// Approval requires a quorum of signatures for the calls that match Rule.
type Approval struct {
	Rule permission.Rule
	approval.Quorum
}

// WithRelocatedRules returns a policy that also applies to a copy of the work tree. relocate rewrites the
// original's paths in a string to the copy's.
func (p *Policy) WithRelocatedRules(rewritePaths func(string) string) *Policy {
	combinedPolicy := &Policy{slices.Clone(p.Files), p.IntentRequiredBy, slices.Clone(p.Deny), slices.Clone(p.Approvals)}
	relocateRule := func(rule permission.Rule) permission.Rule {
		rule.Pattern = rewritePaths(rule.Pattern)
		rule.Source.Root = rewritePaths(rule.Source.Root)
		return rule
	}
	for _, file := range p.Files {
		combinedPolicy.Files = append(combinedPolicy.Files, rewritePaths(file))
	}
	for _, rule := range p.Deny {
		combinedPolicy.Deny = append(combinedPolicy.Deny, relocateRule(rule))
	}
	for _, requirement := range p.Approvals {
		combinedPolicy.Approvals = append(combinedPolicy.Approvals, Approval{relocateRule(requirement.Rule), requirement.Quorum})
	}
	return combinedPolicy
}

// Sources lists the locations of policy files. All paths must be absolute.
type Sources struct {
	// System may be missing. Explicit must exist unless it is empty.
	System, Explicit string
	// Each directory from Cwd up to Root may have a policy.
	Root, Cwd string
	// Tools names the run's custom tools.
	Tools []string
}

// policyFile is the format that schema/policy.schema.json describes.
type policyFile struct {
	Schema        string          `json:"$schema"`
	Version       jsonc.Version   `json:"version"`
	RequireIntent bool            `json:"requireIntent"`
	CustomTools   []string        `json:"customTools"`
	Deny          []string        `json:"deny"`
	Approvals     []approvalEntry `json:"approvals"`
}

type approvalEntry struct {
	Rule      string   `json:"rule"`
	Signers   []string `json:"signers"`
	Threshold *int     `json:"threshold"`
}

// Load reads all policy files in sources. For a file that exists but is invalid, the error is a [*jsonc.Error].
func Load(sources Sources) (*Policy, error) {
	p := &Policy{}
	err := p.loadFile(sources.System, sources.Root, sources.Tools, readOptionalFile)
	if err == nil && sources.Explicit != "" {
		err = p.loadFile(sources.Explicit, sources.Root, sources.Tools, readRequiredFile)
	}
	for dir := sources.Cwd; err == nil; dir = filepath.Dir(dir) {
		err = p.loadFile(filepath.Join(dir, ".errand", "policy.json"), dir, sources.Tools, readOptionalFile)
		if len(dir) <= len(sources.Root) {
			break
		}
	}
	return p, err
}

func readRequiredFile(path string) ([]byte, error) {
	text, err := textfile.ReadFileOrPipe(path)
	if info, _ := os.Stat(path); err == nil && len(text) == 0 && info != nil && !info.Mode().IsRegular() {
		return nil, errors.New("the pipe is empty; a pipe can be read only once, by a single headless run, so pass a regular file")
	}
	return text, err
}

var errNoPolicyFile = errors.New("the policy file does not exist")

// readOptionalFile returns errNoPolicyFile if path does not exist. A dangling symlink is an error.
func readOptionalFile(path string) ([]byte, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, errNoPolicyFile
	}
	return textfile.ReadStrict(path)
}

func (p *Policy) loadFile(path, root string, tools []string, readFile func(string) ([]byte, error)) error {
	if slices.Contains(p.Files, path) {
		return nil
	}
	text, err := readFile(path)
	if errors.Is(err, errNoPolicyFile) {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return &jsonc.Error{File: path, Err: fmt.Errorf("the policy cannot be read: %w", err)}
	}
	var f policyFile
	document, err := jsonc.Decode(path, text, &f)
	if err != nil {
		return err
	}
	p.Files = append(p.Files, path)
	return p.addRequirements(f, document, permission.Source{Name: path, Root: root, Tools: slices.Concat(tools, f.CustomTools, []string{flashTool})})
}

func (p *Policy) addRequirements(f policyFile, document *jsonc.Document, source permission.Source) error {
	if f.RequireIntent {
		p.IntentRequiredBy = source.Name
	}
	for i, text := range f.Deny {
		rules, err := parseRules(text, source)
		if err != nil {
			return document.WrapError(fmt.Sprintf("deny[%d]", i), err)
		}
		p.Deny = append(p.Deny, rules...)
	}
	for i, d := range f.Approvals {
		keyPrefix := fmt.Sprintf("approvals[%d].", i)
		rules, err := parseRules(d.Rule, source)
		if err != nil {
			return document.WrapError(keyPrefix+"rule", err)
		}
		quorum, key, err := d.parseQuorum()
		if err != nil {
			return document.WrapError(keyPrefix+key, err)
		}
		for _, rule := range rules {
			p.Approvals = append(p.Approvals, Approval{rule, quorum})
		}
	}
	return nil
}

func parseRules(text string, source permission.Source) ([]permission.Rule, error) {
	rules, err := permission.ParseRules(text, source)
	switch {
	case errors.Is(err, permission.ErrUnknownTool):
		return nil, fmt.Errorf("%w (list custom tools under customTools)", err)
	case err == nil && len(rules) == 0:
		return nil, fmt.Errorf(`must be a rule, such as "Bash(terraform apply *)", got %q`, text)
	}
	return rules, err
}

// parseQuorum returns the JSON key of the invalid value along with any error.
func (d approvalEntry) parseQuorum() (quorum approval.Quorum, key string, err error) {
	for i, line := range d.Signers {
		signer, err := approval.Fingerprint(line)
		if err != nil {
			return quorum, fmt.Sprintf("signers[%d]", i), err
		}
		if !slices.Contains(quorum.Signers, signer) {
			quorum.Signers = append(quorum.Signers, signer)
		}
	}
	quorum.Threshold = 1
	if d.Threshold != nil {
		quorum.Threshold = *d.Threshold
	}
	switch signerCount := len(quorum.Signers); {
	case signerCount == 0:
		return quorum, "signers", errors.New("must list at least one SSH public key")
	case quorum.Threshold < 1 || quorum.Threshold > signerCount:
		return quorum, "threshold", fmt.Errorf("must be from 1 to the number of distinct signers, which is %d, got %d", signerCount, quorum.Threshold)
	}
	return quorum, "", nil
}
