package approval

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/errand/errand/internal/governance/recorddir"
)

const (
	// Namespace is the SSH signature namespace. Signatures made for other purposes are invalid here.
	Namespace         = "errand-approval"
	signatureSuffix   = ".sig"
	maxSignatureBytes = 16 << 10
	statementVersion  = 1
)

// signedStatement is the payload of a signature.
type signedStatement struct {
	Version int       `json:"version"`
	Action  Action    `json:"action"`
	Expires time.Time `json:"expires"`
	// Nonce distinguishes a new approval from a used one for the same action.
	Nonce string `json:"nonce"`
}

// Sign stores a single-use approval of action that is valid until expires, and returns the path of
// the signed statement.
func (r Records) Sign(action Action, signer ssh.Signer, expiresAt time.Time) (string, error) {
	nonce := strings.ToLower(rand.Text()[:12])
	text := encodeJSON(signedStatement{statementVersion, action, expiresAt.UTC(), nonce})
	signature, err := sshsig.Sign(bytes.NewReader(text), signer, sshsig.HashSHA512, Namespace)
	if err != nil {
		return "", fmt.Errorf("cannot sign the approval: %w", err)
	}
	dir := getActionDir(r.workTrees[0], action.ID())
	name := "approval-" + nonce + ".json"
	if err := dir.Write(name, text); err != nil {
		return "", err
	}
	return dir.Path(name), dir.Write(name+signatureSuffix, sshsig.Armor(signature))
}

// Quorum lists the fingerprints of the authorized signers, and the number of them that must sign.
type Quorum struct {
	Signers   []string
	Threshold int
}

// Signature is a cryptographically valid signature of an action.
type Signature struct {
	Signer        string
	Expired, Used bool
	// markerName is the name of the file that marks the signature as used. It is derived from the
	// statement and the signer, because a signature can be re-encoded and remain valid.
	markerName string
}

// CountSigners returns the number of q.Signers that have an unused, unexpired signature in signatures.
func (q Quorum) CountSigners(signatures []Signature) (n int) {
	for _, signer := range q.Signers {
		if slices.ContainsFunc(signatures, func(s Signature) bool { return s.Signer == signer && s.isUsable() }) {
			n++
		}
	}
	return n
}

// ExplainRejected returns the reasons why signatures were not counted, as " (reasons)", or "" if there are none.
func (q Quorum) ExplainRejected(signatures []Signature, invalidCount int) string {
	var reasons []string
	for _, s := range signatures {
		switch {
		case !slices.Contains(q.Signers, s.Signer):
			reasons = append(reasons, s.Signer+" is not a signer")
		case s.Used:
			reasons = append(reasons, "a signature was used already")
		case s.Expired:
			reasons = append(reasons, "a signature has expired")
		}
	}
	if invalidCount > 0 {
		reasons = append(reasons, "a signature is invalid or for another action")
	}
	slices.Sort(reasons)
	if len(reasons) == 0 {
		return ""
	}
	return " (" + strings.Join(slices.Compact(reasons), ", ") + ")"
}

func (s Signature) isUsable() bool { return !s.Expired && !s.Used }

// LoadSignatures returns the valid signatures of action by any key, and the number of invalid ones
// stored under its ID.
func (r Records) LoadSignatures(action Action, now time.Time) (validSignatures []Signature, invalidCount int) {
	for _, tree := range r.workTrees {
		dir := getActionDir(tree, action.ID())
		entries, _ := dir.List()
		for _, entry := range entries {
			name, isSignature := strings.CutSuffix(entry.Name(), signatureSuffix)
			if !isSignature {
				continue
			}
			signature, ok := verifySignature(dir, name, action, now)
			if !ok {
				invalidCount++
				continue
			}
			signature.Used = slices.ContainsFunc(r.listMarkerDirs(action), func(markerDir recorddir.Dir) bool {
				_, err := os.Lstat(markerDir.Path(signature.markerName))
				return err == nil
			})
			validSignatures = append(validSignatures, signature)
		}
	}
	// Sorting removes duplicates, and makes concurrent runs consume signatures in the same order, so
	// that exactly one succeeds.
	slices.SortFunc(validSignatures, func(a, b Signature) int { return strings.Compare(a.markerName, b.markerName) })
	return slices.Compact(validSignatures), invalidCount
}

func verifySignature(dir recorddir.Dir, name string, action Action, now time.Time) (_ Signature, ok bool) {
	armoredSignature, _ := dir.Read(name+signatureSuffix, maxSignatureBytes)
	signature, err := sshsig.Unarmor(armoredSignature)
	if err != nil {
		return Signature{}, false
	}
	text, _ := dir.Read(name, maxRecordBytes)
	var statement signedStatement
	ok = sshsig.Verify(bytes.NewReader(text), signature, signature.PublicKey, signature.HashAlgorithm, Namespace) == nil &&
		json.Unmarshal(text, &statement) == nil && statement.Version == statementVersion && statement.Action.equal(action)
	signer := ssh.FingerprintSHA256(signature.PublicKey)
	return Signature{Signer: signer, Expired: !now.Before(statement.Expires), markerName: "used-" + Digest(append(text, signer...))[:32]}, ok
}

// listMarkerDirs returns the directories that contain the usage markers of action.
func (r Records) listMarkerDirs(action Action) (markerDirs []recorddir.Dir) {
	if r.stateDir != "" {
		_ = os.MkdirAll(r.stateDir, 0o700)
		if state, err := filepath.EvalSymlinks(r.stateDir); err == nil {
			markerDirs = append(markerDirs, recorddir.Dir{Root: state, Name: "approvals"})
		}
	}
	for _, tree := range r.workTrees {
		markerDirs = append(markerDirs, getActionDir(tree, action.ID()))
	}
	return markerDirs
}

// Consume marks the usable signatures of action as used. It fails if another run used one first,
// or if no marker can be written.
func (r Records) Consume(action Action, signatures []Signature) error {
	markerDirs := r.listMarkerDirs(action)
	markerDirs = markerDirs[:len(markerDirs)-len(r.workTrees)+1] // a linked worktree's directory is read-only here
	for _, signature := range signatures {
		if !signature.isUsable() {
			continue
		}
		var failures []error
		for _, markerDir := range markerDirs {
			switch err := markerDir.CreateExclusive(signature.markerName); {
			case errors.Is(err, fs.ErrExist):
				return errors.New("a concurrent call consumed its approval")
			case err != nil:
				failures = append(failures, err)
			}
		}
		if len(failures) == len(markerDirs) {
			return fmt.Errorf("its approval cannot be marked as used: %w", failures[0])
		}
	}
	_ = getActionDir(r.workTrees[0], action.ID()).Remove(requestFile) // the signed statements also contain the action
	return nil
}
