package governance

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/errand/errand/internal/governance/approval"
	"github.com/errand/errand/internal/governance/policy"
	"github.com/errand/errand/permission"
)

// newApprovalConfig returns a configuration in which rule requires the signatures of all signers.
func newApprovalConfig(t *testing.T, rule string, signers ...ssh.Signer) Config {
	config := newConfig(t)
	quorum := approval.Quorum{Threshold: len(signers)}
	for _, signer := range signers {
		quorum.Signers = append(quorum.Signers, ssh.FingerprintSHA256(signer.PublicKey()))
	}
	config.Policy.Approvals = []policy.Approval{{Rule: parseRules(t, rule)[0], Quorum: quorum}}
	return config
}

// requestApproval submits call, which must be refused, and returns the action of the stored request.
func requestApproval(t *testing.T, enforcer *Enforcer, call Call) approval.Action {
	t.Helper()
	assertErrorContains(t, "needs signed approval", executeCall(t, enforcer, call, doNothing))
	requests := enforcer.records.ListRequests()
	if len(requests) != 1 {
		t.Fatalf("expected 1 request, actual %v", requests)
	}
	return requests[0].Action
}

func signAction(t *testing.T, enforcer *Enforcer, action approval.Action, signer ssh.Signer, validity time.Duration) {
	t.Helper()
	_, err := enforcer.records.Sign(action, signer, time.Now().Add(validity))
	requireNoError(t, err)
}

func TestApprovalRequiresQuorumAndIsSingleUse(t *testing.T) {
	firstSigner := newSigner(t)
	secondSigner := newSigner(t)
	enforcer := startEnforcer(t, newApprovalConfig(t, "Bash(deploy *)", firstSigner, secondSigner))
	call := newBashCall("deploy now")
	action := requestApproval(t, enforcer, call)

	signAction(t, enforcer, action, firstSigner, time.Hour)
	signAction(t, enforcer, action, firstSigner, time.Hour)
	signAction(t, enforcer, action, secondSigner, -time.Hour)
	signAction(t, enforcer, action, newSigner(t), time.Hour)
	assertErrorContains(t, "has 1 of 2", executeCall(t, enforcer, call, doNothing))
	assertEqual(t, "approved call count below the quorum", 0, len(enforcer.DescribeApprovedCalls(false)))

	signAction(t, enforcer, action, secondSigner, time.Hour)
	assertEqual(t, "approved call count", 1, len(enforcer.DescribeApprovedCalls(false)))
	assertErrorContains(t, "has 0 of 2", executeCall(t, enforcer, newBashCall("deploy later"), doNothing))
	requireNoError(t, executeCall(t, enforcer, call, doNothing))
	assertErrorContains(t, "has 0 of 2", executeCall(t, enforcer, call, doNothing))
}

func TestApprovalIsBoundToIntent(t *testing.T) {
	signer := newSigner(t)
	config := newApprovalConfig(t, "Bash(deploy *)", signer)
	config.Intent = "OPS-1"
	enforcer := startEnforcer(t, config)
	call := newBashCall("deploy now")
	signAction(t, enforcer, requestApproval(t, enforcer, call), signer, time.Hour)
	config.Intent = "OPS-2"
	assertErrorContains(t, "has 0 of 1", executeCall(t, startEnforcer(t, config), call, doNothing))
	requireNoError(t, executeCall(t, enforcer, call, doNothing))
}

func TestApprovalRequestMasksSecrets(t *testing.T) {
	const token = "dummy-token-0123456789"
	config := newApprovalConfig(t, "Bash(deploy *)", newSigner(t))
	config.Masker.Add(token)
	action := requestApproval(t, startEnforcer(t, config), newBashCall("deploy "+token))
	if strings.Contains(string(action.Arguments), token) {
		t.Errorf("expected masked arguments, actual %s", action.Arguments)
	}
	assertEqual(t, "digest", approval.Digest([]byte(`{"command":"deploy `+token+`"}`)), action.Unmasked)
}

func TestDeniedCallRequestsNoApproval(t *testing.T) {
	enforcer := startEnforcer(t, newApprovalConfig(t, "Bash(deploy *)", newSigner(t)))
	call := newBashCall("deploy now")
	call.Decision.Verdict = permission.Deny
	_, err := enforcer.Authorize(call)
	requireNoError(t, err)
	assertEqual(t, "request count", 0, len(enforcer.records.ListRequests()))
}

func TestFileThatRequiresApprovalIsHiddenFromSearch(t *testing.T) {
	config := newApprovalConfig(t, "Read(private/**)", newSigner(t))
	enforcer := startEnforcer(t, config)
	for name, expected := range map[string]bool{"private/a.txt": true, "a.txt": false} {
		assertEqual(t, name, expected, enforcer.IsHidden(filepath.Join(config.Tree, name)))
	}
}
