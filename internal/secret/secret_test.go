package secret_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/test/testenv"
)

const key = "sk-ant-api03-Zx81kQ0pLm4Vw7Yt2Rb9"

func TestEnvFiltersVariables(t *testing.T) {
	cases := []struct {
		variable      string
		host, sandbox bool
	}{
		{"ANTHROPIC_API_KEY=" + key, false, false},
		{"COPY=Bearer " + key, false, false},
		{"OTHER=stored-Key-93hf72hd81", false, false},
		{"OLLAMA_API_KEY=ollama", false, false},
		{"ERRAND_TRUST_WORKSPACE=1", false, false},
		{"OPENAI_API_KEY=sk-passed-4h8G2k9L1m3N", true, true},
		{"NPM_TOKEN=passed", true, true},
		{"GITHUB_TOKEN=x", true, false},
		{"PGPASSWORD=x", true, false},
		{"MYSQL_PWD=x", true, false},
		{"npm_config__authToken=x", true, false},
		{"SSH_AUTH_SOCK=/tmp/agent", true, false},
		{"DATABASE_URL=postgres://app:pw@db/app", true, false},
		{"REDIS_URL=redis://:pw@db", true, false},
		{"REMOTE=ssh://git@example.com/repo", true, true},
		{"PROVIDER=ollama", true, true},
		{"PWD=/work", true, true},
		{"PATH=/bin", true, true},
		{"GIT_AUTHOR_NAME=A", true, true},
		{"TOKENIZERS_PARALLELISM=false", true, true},
		{"KEYBOARD=us", true, true},
	}
	env := secret.Env{
		KeyNames:    []string{"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OLLAMA_API_KEY"},
		Keys:        []string{"stored-Key-93hf72hd81"},
		Passthrough: []string{"OPENAI_API_KEY", "NPM_TOKEN"},
	}
	for _, c := range cases {
		env.Environ = append(env.Environ, c.variable)
	}
	for _, c := range cases {
		if actual := slices.Contains(env.Host(), c.variable); actual != c.host {
			t.Errorf("%s in Host: expected %t, actual %t", c.variable, c.host, actual)
		}
		if actual := slices.Contains(env.Sandboxed(), c.variable); actual != c.sandbox {
			t.Errorf("%s in Sandboxed: expected %t, actual %t", c.variable, c.sandbox, actual)
		}
	}
	if (secret.Env{}).Host() == nil {
		t.Error("Host: expected an empty slice, actual nil, which inherits the parent environment")
	}
}

func TestSandboxedReplacesGitAuthHeaderWithPlaceholder(t *testing.T) {
	env := secret.Env{Environ: []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraheader", "GIT_CONFIG_VALUE_0=AUTHORIZATION: basic eC1hY2Nlc3M6Z2hzXzEyMw==",
	}}
	expected := []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraheader", "GIT_CONFIG_VALUE_0="}
	if actual := env.Sandboxed(); !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
	assertMasking(t, secret.NewMasker(env.Values(), secret.Files{}), []string{"eC1hY2Nlc3M6Z2hzXzEyMw=="}, nil)
}

func assertMasking(t *testing.T, m *secret.Masker, masked, unmasked []string) {
	t.Helper()
	for _, value := range masked {
		if actual := m.MaskText("<" + value + ">"); actual != "<"+secret.Mask+">" {
			t.Errorf("%q: expected <%s>, actual %q", value, secret.Mask, actual)
		}
	}
	for _, value := range unmasked {
		if actual := m.MaskText(value); actual != value {
			t.Errorf("expected %q unchanged, actual %q", value, actual)
		}
	}
}

func TestEnvValues(t *testing.T) {
	env := secret.Env{KeyNames: []string{"A", "B", "C"}, Environ: []string{
		"A=sk-only-plain-words-in-here", "B=not-needed", "C=/home/me/service-account.json",
		"DB_PASSWORD=s3cr3tP4ss", "POSTGRES_PASSWORD=postgres", "SSH_AUTH_SOCK=/tmp/ssh-X8k2Lq9Zt1/agent.4121",
		"DATABASE_URL=postgres://app:p%40ss9Word77x@db/app", "AWS_SECRET=/Jalr9XUtnFEMI7K7MDENG2bPxRfiCY4Xq8LEKEY",
		"GITHUB_SHA=9fceb02d0ae598e95dc970b74767f19372d61af8",
	}}
	assertMasking(t, secret.NewMasker(env.Values(), secret.Files{}),
		[]string{"sk-only-plain-words-in-here", "s3cr3tP4ss", "p%40ss9Word77x", "p@ss9Word77x", "/Jalr9XUtnFEMI7K7MDENG2bPxRfiCY4Xq8LEKEY"},
		[]string{"not-needed", "/home/me/service-account.json", "postgres", "/tmp/ssh-X8k2Lq9Zt1/agent.4121", "9fceb02d0ae598e95dc970b74767f19372d61af8"})
}

func TestSecretsOnDisk(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{
		"home/.git-credentials":           "https://me:ghp_a1B2c3D4e5F6@example.com\n",
		"main/.git/config":                "[http]\n\textraheader = AUTHORIZATION: basic eC1hY2Nlc3M6Z2hzXzEyMw==\n",
		"main/.git/worktrees/w/commondir": "../..\n",
		"w/.git":                          "gitdir: ../main/.git/worktrees/w\n",
		"w/.env": "\ufeffexport API_KEY=\"quoted-9f8e7d6c\"\r\nDB_PASS=h4nt3r#2x # the database\r\n" +
			"SECRET_KEY=change-me-in-production\r\nMODEL=claude-sonnet-4-5-20250929\r\nHOST=db-01.eu-west-1.example.com\r\n" +
			"UNNAMED=4eC39HqLyjWDarjtT1zdp7dc\r\nHANDLER=AbstractSingletonProxyFactoryBean\r\nAUTH_URL=https://auth0.example.com/oauth2/v1\r\n",
		"w/a/b/prod.env":     "TOKEN=nested-1a2b3c4d\rDEBUG=1\r",
		"w/.env.example":     "TOKEN=sample-1a2b3c4d\n",
		"w/private/db.yaml":  "db:\n  password: 'yaml-5e6f7a8b'\n  name: production_replica\n",
		"w/private/one.json": `{"user":"me","a":1,"b":2,"password":"min1fied7pw","token":"sec0nd8one9"}`,
		"w/private/id.pem":   "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END PRIVATE KEY-----\n",
		"w/token.txt":        "alone-12345678\n",
	})
	m := secret.NewMasker(nil, secret.Files{
		Home: filepath.Join(dir, "home"), Roots: []string{filepath.Join(dir, "w")},
		Denied: func() []string { return []string{filepath.Join(dir, "w/private"), filepath.Join(dir, "w/token.txt")} },
	})
	assertMasking(t, m, nil, []string{"quoted-9f8e7d6c"}) // No file is read before ReadFiles.
	m.ReadFiles()
	assertMasking(t, m, []string{
		"ghp_a1B2c3D4e5F6", "eC1hY2Nlc3M6Z2hzXzEyMw==", "quoted-9f8e7d6c", "h4nt3r#2x", "4eC39HqLyjWDarjtT1zdp7dc", "nested-1a2b3c4d",
		"yaml-5e6f7a8b", "min1fied7pw", "sec0nd8one9", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj", "alone-12345678",
	}, []string{
		"change-me-in-production", "claude-sonnet-4-5-20250929", "db-01.eu-west-1.example.com", "AbstractSingletonProxyFactoryBean",
		"https://auth0.example.com/oauth2/v1", "sample-1a2b3c4d", "production_replica",
	})

	testenv.WriteFiles(t, dir, map[string]string{"w/new/.env": "TOKEN=later-1a2b3c4d"})
	m.ReadFile(filepath.Join(dir, "w/new/.env"))
	assertMasking(t, m, []string{"later-1a2b3c4d", "nested-1a2b3c4d"}, nil)
}

// A two-letter alphabet produces secrets that overlap, nest and share prefixes.
func TestTextAndStreamMatchNaiveSearch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	randomWord := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = "ab"[rng.IntN(2)]
		}
		return string(b)
	}
	for range 3000 {
		values := []string{randomWord(8), randomWord(8 + rng.IntN(3)), randomWord(8 + rng.IntN(12))}
		text := randomWord(rng.IntN(20)) + values[rng.IntN(3)] + randomWord(rng.IntN(9)) + values[rng.IntN(3)][rng.IntN(3):] + randomWord(rng.IntN(9))
		var expected strings.Builder
		for i, end := 0, 0; i < len(text); i++ {
			isInSpan := i < end
			for _, value := range values {
				if strings.HasPrefix(text[i:], value) {
					end = max(end, i+len(value))
				}
			}
			if i >= end {
				expected.WriteByte(text[i])
			} else if !isInSpan {
				expected.WriteString(secret.Mask)
			}
		}
		m := secret.NewMasker(values, secret.Files{})
		stream := m.NewStream()
		streamedText := ""
		for remainder := text; remainder != ""; {
			n := min(len(remainder), 1+rng.IntN(12))
			streamedText += stream.MaskChunk(remainder[:n])
			remainder = remainder[n:]
		}
		streamedText += stream.Flush()
		if actual := m.MaskText(text); actual != expected.String() {
			t.Fatalf("Text, %q in %q: expected %q, actual %q", values, text, expected.String(), actual)
		}
		if streamedText != expected.String() {
			t.Fatalf("Stream, %q in %q: expected %q, actual %q", values, text, expected.String(), streamedText)
		}
	}
}

func TestTruncatedSecretIsMasked(t *testing.T) {
	const value = "sk-7Qm2Xv9Lk4Rt8Zp3Wc6Hn5Bd"
	m := secret.NewMasker([]string{value}, secret.Files{})
	for n := 8; n < len(value); n++ {
		for text, expected := range map[string]string{
			"a=" + value[:n] + "… [cut]":        "a=" + secret.Mask + "… [cut]",
			"… " + value[:n] + "[…]":            "… " + secret.Mask + "[…]",
			"[…]" + value[len(value)-n:] + " b": "[…]" + secret.Mask + " b",
			"sk-… and " + value[1:]:             "sk-… and " + value[1:],
		} {
			if actual := m.MaskText(text); actual != expected {
				t.Errorf("Text(%q): expected %q, actual %q", text, expected, actual)
			}
		}
	}
}

func TestStreamBuffersOnlyASecretPrefix(t *testing.T) {
	stream := secret.NewMasker([]string{key}, secret.Files{}).NewStream()
	for _, step := range [][2]string{{"hello ", "hello "}, {"a sk-an", "a "}, {"d so on", "sk-and so on"}} {
		if actual := stream.MaskChunk(step[0]); actual != step[1] {
			t.Errorf("Next(%q): expected %q, actual %q", step[0], step[1], actual)
		}
	}
}

func TestJSONStaysValid(t *testing.T) {
	const needsEscaping = `p"a\s<s>&wörd12`
	m := secret.NewMasker([]string{needsEscaping, "nAfter4Newline", "1234567890123456"}, secret.Files{})
	type line struct {
		Text, Nested, Escape string
		Number               int64
	}
	nested, _ := json.Marshal(needsEscaping)
	data, _ := json.Marshal(line{"is " + needsEscaping, string(nested), "\nAfter4Newline", 1234567890123456})
	var actual line
	if err := json.Unmarshal(m.MaskJSON(data), &actual); err != nil {
		t.Fatal(err)
	}
	if expected := (line{"is " + secret.Mask, `"` + secret.Mask + `"`, "\nAfter4Newline", 1234567890123456}); actual != expected {
		t.Errorf("expected %+v, actual %+v", expected, actual)
	}
}

func TestNilMaskerMasksNothing(t *testing.T) {
	var m *secret.Masker
	m.ReadFiles()
	if actual := m.MaskText(key) + m.NewStream().MaskChunk(key) + string(m.MaskJSON([]byte(key))); actual != key+key+key {
		t.Errorf("expected %q, actual %q", key+key+key, actual)
	}
}

func TestCheckWrite(t *testing.T) {
	if secret.CheckWrite("KEY=real", "KEY="+secret.Mask) == nil {
		t.Error("added mask: expected an error, actual nil")
	}
	if err := secret.CheckWrite("docs: "+secret.Mask, "more docs: "+secret.Mask); err != nil {
		t.Errorf("existing mask: expected no error, actual %v", err)
	}
}

func BenchmarkText(b *testing.B) {
	text := strings.Repeat("func (m *Masker) Text(text string) string { return replace(text) } // 0123\n", 14_000)
	for _, count := range []int{1, 1000} {
		var values []string
		for range count {
			values = append(values, fmt.Sprintf("sk-%x%x", rand.Uint64(), rand.Uint64()))
		}
		m := secret.NewMasker(values, secret.Files{})
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				m.MaskText(text)
			}
		})
	}
}
