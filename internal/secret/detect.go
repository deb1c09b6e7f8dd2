package secret

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	// minLength is the minimum length in bytes of a masked value.
	minLength = 8
	// maxLength is the maximum number of bytes of a line that are parsed as one value.
	maxLength = 4 << 10
)

// isSecretName reports whether a variable or field name denotes a secret. It matches whole words,
// so npm's _authToken matches but GIT_AUTHOR_NAME and TOKENIZERS_PARALLELISM do not.
func isSecretName(name string) bool {
	name = strings.ToUpper(name)
	if name == "PWD" || strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
		return false
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		switch word {
		case "KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "DSN", "JWT", "BEARER", "WEBHOOK", "EXTRAHEADER":
			return true
		}
		for _, suffix := range [...]string{
			"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
			"APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY",
		} {
			if strings.HasSuffix(word, suffix) {
				return true
			}
		}
	}
	return strings.Contains(name, "CONNECTION_STRING")
}

// isMaskable reports whether value is distinctive enough to mask without corrupting ordinary text.
// "postgres" and "change-me-please" are not.
func isMaskable(value string) bool {
	if len(value) < minLength || isPath(value) || strings.Contains(value, "${") || strings.ContainsFunc(value, unicode.IsSpace) {
		return false
	}
	if countClassTransitions(value) >= 4 {
		return true
	}
	if len(value) >= 12 && strings.ContainsFunc(value, unicode.IsDigit) && strings.ContainsFunc(value, unicode.IsLetter) {
		return true
	}
	return slices.ContainsFunc(strings.FieldsFunc(value, isSeparator), func(word string) bool { return len(word) >= 16 })
}

// isHighEntropy reports whether value resembles a generated token. Versions, host names and model IDs do not.
func isHighEntropy(value string) bool {
	return len(value) >= 20 && countClassTransitions(value) >= max(6, len(value)/5)
}

// countClassTransitions counts the transitions between letters and digits, and from lowercase to
// uppercase other than at a camelCase word boundary.
func countClassTransitions(value string) (n int) {
	runes := []rune(value)
	for i := 1; i < len(runes); i++ {
		previousRune := runes[i-1]
		r := runes[i]
		switch {
		case isSeparator(previousRune) || isSeparator(r):
		case unicode.IsDigit(previousRune) != unicode.IsDigit(r):
			n++
		case unicode.IsLower(previousRune) && unicode.IsUpper(r):
			if camelCase := i+2 < len(runes) && unicode.IsLower(runes[i+1]) && unicode.IsLower(runes[i+2]); !camelCase {
				n++
			}
		}
	}
	return n
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// isPath distinguishes the path of a key file from a base64 key, which can also start with a slash.
func isPath(value string) bool {
	hasPathPrefix := strings.HasPrefix(value, "/") || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") || strings.Contains(value, `:\`)
	return hasPathPrefix && (!isHighEntropy(value) || strings.ContainsAny(value, ".-_"))
}

func filterMaskable(values []string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return !isMaskable(value) })
}

// findURLSecrets returns the passwords of the URLs in text, both raw and percent-decoded, and any
// user name that resembles a token.
func findURLSecrets(text string) (found []string) {
	for {
		var ok bool
		_, text, ok = strings.Cut(text, "://")
		if !ok {
			return found
		}
		authority := text
		if end := strings.IndexAny(text, "/ \t\r\n\"'"); end >= 0 {
			authority = text[:end]
		}
		at := strings.LastIndexByte(authority, '@')
		if at < 0 {
			continue
		}
		user, password, _ := strings.Cut(authority[:at], ":")
		if len(user) >= 20 && isMaskable(user) {
			found = append(found, user)
		}
		if password != "" {
			found = append(found, password)
			if decodedPassword, err := url.PathUnescape(password); err == nil && decodedPassword != password {
				found = append(found, decodedPassword)
			}
		}
	}
}

// extractSecrets returns the secrets in value, which is assigned to a secret name.
func extractSecrets(value string) []string {
	value = strings.TrimSpace(value)
	if scheme, token, ok := strings.Cut(value, " "); ok && (strings.EqualFold(scheme, "bearer") || strings.EqualFold(scheme, "basic")) {
		value = token
	}
	if strings.Contains(value, "://") {
		return nil // A URL is not masked as a whole; findSecrets extracts its credentials.
	}
	return filterMaskable([]string{value})
}

// findSecrets returns the secrets in text of any format: values assigned to secret names, URL
// passwords and high-entropy tokens.
func findSecrets(text string) []string {
	found := findLabeledSecrets(text)
	if isPath(text) {
		return found
	}
	for word := range strings.FieldsFuncSeq(strings.ReplaceAll(text, `\n`, "\n"), func(r rune) bool {
		return isSeparator(r) && !strings.ContainsRune("+/_-", r)
	}) {
		if isHighEntropy(word) && !isPath(word) {
			found = append(found, word)
		}
	}
	return found
}

// findLabeledSecrets is findSecrets without the entropy heuristic, for files that also contain hashes.
func findLabeledSecrets(text string) []string {
	found := filterMaskable(findURLSecrets(text))
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		// A value can contain another assignment, as in "extraheader = AUTHORIZATION: basic …".
		for {
			at := strings.IndexAny(line, "=:")
			if at < 0 {
				break
			}
			name := line[:at]
			line = line[at+1:]
			if isSecretName(name) && !strings.HasPrefix(line, "//") {
				found = append(found, extractSecrets(unquoteValue(line[:min(len(line), maxLength)]))...)
			}
		}
	}
	return found
}

// unquoteValue strips the quotes from value, or the trailing comment from an unquoted value.
func unquoteValue(value string) string {
	value = strings.TrimSpace(value)
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		value, _, _ = strings.Cut(value[1:], value[:1])
		return value
	}
	value, _, _ = strings.Cut(value, " #")
	return value
}
