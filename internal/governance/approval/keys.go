package approval

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/errand/errand/internal/base/textfile"
)

// Fingerprint returns the SHA-256 fingerprint of the key in line, a line of a .pub file, as
// ssh-keygen -l prints it.
func Fingerprint(line string) (string, error) {
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil || strings.Contains(strings.TrimSpace(line), "\n") {
		return "", errors.New(`must be one SSH public key in .pub file format, such as "ssh-ed25519 AAAA… name"`)
	}
	if _, isCertificate := key.(*ssh.Certificate); isCertificate || len(options) > 0 {
		return "", errors.New("must start with the key type; principals, options and certificates are not supported")
	}
	return ssh.FingerprintSHA256(key), nil
}

// Keyring provides access to keys that are encrypted or held by ssh-agent.
type Keyring struct {
	// Agent is a connection to ssh-agent, or nil.
	Agent io.ReadWriter
	// Passphrase prompts for a key's passphrase. It is nil in non-interactive mode.
	Passphrase func() (string, error)
}

// LoadSigner loads the private key at path. If path is a public or encrypted key, it first looks for
// the key in ssh-agent.
func (k Keyring) LoadSigner(path string) (ssh.Signer, error) {
	text, err := textfile.ReadFileOrPipe(path)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return signer, nil
	}
	passphraseErr, isEncrypted := errors.AsType[*ssh.PassphraseMissingError](err)
	publicKey := parsePublicKey(text)
	if isEncrypted {
		publicKey = passphraseErr.PublicKey
	}
	if publicKey == nil {
		publicKeyText, _ := textfile.Read(path + ".pub")
		publicKey = parsePublicKey(publicKeyText)
	}
	switch agentSigner := k.findAgentSigner(publicKey); {
	case agentSigner != nil:
		return agentSigner, nil
	case isEncrypted && k.Passphrase != nil:
		passphrase, err := k.Passphrase()
		if err != nil {
			return nil, err
		}
		return ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
	case isEncrypted:
		return nil, fmt.Errorf("%s has a passphrase; run this at a terminal, or ssh-add the key", path)
	case publicKey != nil:
		return nil, fmt.Errorf("ssh-agent has no private key for %s; ssh-add it, or pass the path of the private key", path)
	}
	return nil, fmt.Errorf("%s is not an SSH key; create one with ssh-keygen -t ed25519", path)
}

func parsePublicKey(text []byte) ssh.PublicKey {
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

func (k Keyring) findAgentSigner(publicKey ssh.PublicKey) ssh.Signer {
	if k.Agent == nil || publicKey == nil {
		return nil
	}
	signers, _ := agent.NewClient(k.Agent).Signers()
	for _, signer := range signers {
		if bytes.Equal(signer.PublicKey().Marshal(), publicKey.Marshal()) {
			return signer
		}
	}
	return nil
}
