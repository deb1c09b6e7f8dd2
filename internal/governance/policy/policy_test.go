package policy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tailscale/hujson"
)

const testPublicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINEgXSNX7Pn8fAqBXsXrW/Xz90H5dedDQY1uvESB1vIE"

func loadPolicyText(t *testing.T, text string) (*Policy, error) {
	dir := t.TempDir()
	path := filepath.Join(dir, "policy.json")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "KEY", testPublicKey)), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Sources{System: path, Root: dir, Cwd: dir})
}

func TestLoadErrorsIncludeLineAndKey(t *testing.T) {
	for text, expected := range map[string]string{
		`// nothing`:                             "the file is empty",
		`null`:                                   "must be an object",
		`{"requireIntent": "yes"}`:               ":1: requireIntent: must be true or false",
		`{"deny": [], "deny": []}`:               "deny: duplicate key",
		"{\"deny\": [\"Bash\",\n\"Bsh(rm *)\"]}": `:2: deny[1]: rule "Bsh(rm *)": unknown tool`,
		`{"deny": ["Bash(rm\u00a0*)"]}`:          "contains the invisible character U+00A0",
		`{"deny": [null]}`:                       "deny[0]: must be a rule",
		`{"approvals": [{"signers": ["KEY"]}]}`:  "approvals[0].rule: must be a rule",
		`{"approvals": [{"rule": "Bash"}]}`:      "approvals[0].signers: must list",
		"{\"approvals\": [{\"rule\": \"Bash\", \"signers\": [\"KEY\",\n\"ann\"]}]}":        ":2: approvals[0].signers[1]: must be one SSH public key",
		`{"approvals": [{"rule": "Bash", "signers": ["KEY\nKEY"]}]}`:                       "must be one SSH public key",
		`{"approvals": [{"rule": "Bash", "signers": ["cert-authority KEY"]}]}`:             "not supported",
		`{"approvals": [{"rule": "Bash", "signers": ["KEY"], "threshold": 0}]}`:            "threshold: must be from 1",
		`{"approvals": [{"rule": "Bash", "signers": ["KEY a", "KEY b"], "threshold": 2}]}`: "distinct signers, which is 1",
	} {
		if _, err := loadPolicyText(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected an error containing %q, actual %v", text, expected, err)
		}
	}
}

func TestLoadAcceptsBOMAndCRLF(t *testing.T) {
	p, err := loadPolicyText(t, "\ufeff{\r\n\"RequireIntent\": true, // why\r\n\"customTools\": [\"Deploy\"], \"deny\": [\"Deploy, fw_flash\"],\r\n}")
	if err != nil {
		t.Fatal(err)
	}
	if p.IntentRequiredBy == "" {
		t.Error("IntentRequiredBy: expected the policy's path, actual empty")
	}
	if len(p.Deny) != 2 {
		t.Errorf("expected 2 deny rules, actual %v", p.Deny)
	}
}

func TestDocumentedExampleMatchesSchemaAndTypes(t *testing.T) {
	manual, _ := os.ReadFile("../../../docs/governance.md")
	example := regexp.MustCompile("(?s)```jsonc\n(.*?)```").FindSubmatch(manual)[1]
	p, err := loadPolicyText(t, string(example))
	if err != nil {
		t.Fatal(err)
	}
	if actual := p.Approvals[0].Threshold; actual != 2 {
		t.Fatalf("threshold: expected 2, actual %d", actual)
	}
	text, _ := os.ReadFile("../../../schema/policy.schema.json")
	var schema jsonschema.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		t.Fatal(err)
	}
	for typ, described := range map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[policyFile](): &schema, reflect.TypeFor[approvalEntry](): schema.Properties["approvals"].Items} {
		for field := range typ.Fields() {
			if described.Properties[field.Tag.Get("json")] == nil {
				t.Errorf("expected a schema property for %s.%s, actual none", typ, field.Name)
			}
		}
		if len(described.Properties) != typ.NumField() {
			t.Errorf("%s: expected %d schema properties, actual %d", typ, typ.NumField(), len(described.Properties))
		}
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	var value any
	example, _ = hujson.Standardize(example)
	_ = json.Unmarshal(example, &value)
	if err := resolved.Validate(value); err != nil {
		t.Error(err)
	}
}

func TestIsFlashCommand(t *testing.T) {
	for expected, commands := range map[bool][]string{
		true: {
			"avrdude -U flash:w:a.hex", "esptool.py --port x write-flash 0 a.bin", "python3 -u -m esptool erase_flash",
			"python tools/idf.py -p COM3 build flash", "make -j4 flash", "cargo flash", "cargo-flash --chip x", "JLinkExe", "jlink -CommandFile x",
			"pio run --target=upload", "dd if=a.img of=/dev/disk/by-id/usb-x", "STM32_Programmer_CLI.exe -w a.bin", "west flash",
		},
		false: {
			"", "avrdude --version", "esptool.py image_info a.bin", "make", "make flash-attn", "cargo test", "car", "grep avrdude README",
			"python3 -m pytest flash", "python3", "dd if=/dev/sda of=/dev/null", "jlink --module-path mods", "pio run", "west build",
		},
	} {
		for _, command := range commands {
			if actual := IsFlashCommand(strings.Fields(command)); actual != expected {
				t.Errorf("IsFlashCommand(%q): expected %t, actual %t", command, expected, actual)
			}
		}
	}
}
