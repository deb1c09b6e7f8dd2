package pathutil

import "strings"

// Relocate replaces each occurrence of oldDir in text with newDir, except where
// oldDir is only a part of a longer path component or the suffix of another path.
func Relocate(text, oldDir, newDir string) string {
	segments := strings.Split(text, oldDir)
	var result strings.Builder
	result.WriteString(segments[0])
	for i, followingText := range segments[1:] {
		precedingText := strings.TrimSuffix(segments[i], "/")
		if precedingText != "" && isNameByte(precedingText[len(precedingText)-1]) && !strings.HasSuffix(precedingText, `\n`) || followingText != "" && isNameByte(followingText[0]) {
			result.WriteString(oldDir + followingText)
		} else {
			result.WriteString(newDir + followingText)
		}
	}
	return result.String()
}

func isNameByte(b byte) bool {
	return b >= 0x80 || b == '_' || b == '-' || b == '.' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}
