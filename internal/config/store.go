package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/base/textfile"
	"github.com/errand/errand/internal/config/jsonc"
)

// Each trust record and each API key is a separate file that is replaced atomically,
// so concurrent processes need no lock.

// TrustVariable is the environment variable that, if set to 1, trusts the workspace for one process.
const TrustVariable = "ERRAND_TRUST_WORKSPACE"

var errNoHome = errors.New("cannot save without a home directory; set HOME")

type trustRecord struct {
	Version jsonc.Version `json:"version"`
	Root    string        `json:"root"`
}

type keyRecord struct {
	Version  jsonc.Version `json:"version"`
	Provider string        `json:"provider"`
	Key      string        `json:"key"`
}

func isTrustedByEnv(getenv func(string) string) bool {
	isTrusted, _ := strconv.ParseBool(getenv(TrustVariable))
	return isTrusted
}

// getTrustPath returns the path of the trust record for root. It resolves symlinks, so
// that retargeting a symlink does not transfer trust.
func (d Dirs) getTrustPath(root string) (path, realRoot string, err error) {
	if d.State == "" {
		return "", "", errNoHome
	}
	realRoot, err = filepath.EvalSymlinks(root)
	return filepath.Join(d.State, "trust", fmt.Sprintf("%x.json", sha256.Sum256([]byte(realRoot)))), realRoot, err
}

// IsTrusted reports whether the user recorded trust in exactly this workspace. A
// repository cloned inside a trusted one is not covered.
func (d Dirs) IsTrusted(root string) bool {
	path, _, err := d.getTrustPath(root)
	var record trustRecord
	return err == nil && readRecord(path, &record) == nil && record.Version == jsonc.CurrentVersion
}

// Trust records trust in a workspace.
func (d Dirs) Trust(root string) error {
	path, realRoot, err := d.getTrustPath(root)
	if err != nil {
		return err
	}
	return writeRecord(path, trustRecord{jsonc.CurrentVersion, realRoot})
}

// RevokeTrust deletes the trust record of root, and reports whether it existed.
func (d Dirs) RevokeTrust(root string) (bool, error) {
	path, _, err := d.getTrustPath(root)
	if err != nil {
		return false, err
	}
	return removeIfExists(path)
}

func (d Dirs) getKeyPath(provider string) string {
	return filepath.Join(d.State, "keys", url.QueryEscape(strings.ToLower(provider))+".json")
}

// Keys returns the stored API keys by provider. On error it still returns the readable keys.
func (d Dirs) Keys() (map[string]string, error) {
	if d.State == "" {
		return nil, nil
	}
	dir := filepath.Join(d.State, "keys")
	entries, err := os.ReadDir(dir)
	if err != nil && isInaccessible(dir) {
		return nil, nil
	}
	keys := map[string]string{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		var record keyRecord
		switch {
		case filepath.Ext(path) != ".json":
		case readRecord(path, &record) != nil || record.Key == "":
			err = &jsonc.Error{File: path, Err: errors.New("cannot read the stored API key; run `errand login` again, or delete the file")}
		case record.Version > jsonc.CurrentVersion:
			err = &jsonc.Error{File: path, Err: record.Version.Validate()}
		default:
			keys[record.Provider] = record.Key
		}
	}
	return keys, err
}

// SaveKey stores a provider's key where only the user can read it, and returns the file's path.
func (d Dirs) SaveKey(provider, key string) (string, error) {
	key = strings.TrimSpace(key)
	switch {
	case d.State == "":
		return "", errNoHome
	case key == "":
		return "", errors.New("the API key is empty")
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("the API key must be printable ASCII without whitespace; pass only the API key")
	}
	return d.getKeyPath(provider), writeRecord(d.getKeyPath(provider), keyRecord{jsonc.CurrentVersion, provider, key})
}

// RemoveKey deletes the key of provider, and reports whether it existed.
func (d Dirs) RemoveKey(provider string) (bool, error) {
	if d.State == "" {
		return false, nil
	}
	return removeIfExists(d.getKeyPath(provider))
}

// SetUserSetting sets one top-level key in the user's settings file, and preserves the
// remaining text, including comments.
func (d Dirs) SetUserSetting(key string, value any) error {
	path := d.SettingsFile()
	if path == "" {
		return errNoHome
	}
	path = pathutil.ResolveIfExists(path) // The file may be a symlink into a dotfiles repository.
	text, err := textfile.ReadStrict(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	root, err := jsonc.Parse(path, text)
	if err != nil {
		return err
	}
	object, ok := root.Value.(*hujson.Object)
	if !ok {
		return &jsonc.Error{File: path, Err: jsonc.ErrNotObject}
	}
	encodedValue, err := json.Marshal(value)
	if err != nil {
		return err
	}
	newline := "\n"
	if strings.Contains(string(text), "\r\n") {
		newline = "\r\n"
	}
	setMember(object, key, hujson.Literal(encodedValue), newline)
	return replaceFile(path, root.Pack())
}

func setMember(object *hujson.Object, key string, value hujson.Literal, newline string) {
	for i, member := range object.Members {
		if strings.EqualFold(member.Name.Value.(hujson.Literal).String(), key) {
			object.Members[i].Value.Value = value
			return
		}
	}
	if len(object.Members) == 0 && len(object.AfterExtra) == 0 {
		object.AfterExtra = hujson.Extra(newline)
	}
	// Prepend the member, since appending could require a comma before a trailing comment.
	object.Members = append([]hujson.ObjectMember{{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(newline + "  "), Value: hujson.String(key)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value},
	}}, object.Members...)
}

// isInaccessible reports whether path does not exist or is in a directory that the user cannot search.
func isInaccessible(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)
}

func readRecord(path string, record any) error {
	text, err := textfile.ReadStrict(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, record)
}

func writeRecord(path string, record any) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return replaceFile(path, append(text, '\n'))
}

// replaceFile atomically writes content to path with mode 0600.
func replaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return fileutil.WriteDurable(path, content, 0o600)
}

func removeIfExists(path string) (bool, error) {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
