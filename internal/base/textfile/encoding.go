package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

const (
	utf8BOM    = "\xef\xbb\xbf"
	utf16LEBOM = "\xff\xfe"
	utf16BEBOM = "\xfe\xff"
)

// SniffSize is the number of leading bytes that [IsBinary] examines.
const SniffSize = 8000

// Encoding is a file's character encoding. It is never guessed.
type Encoding int

// The encodings that [Decode] distinguishes.
const (
	UTF8 Encoding = iota
	UTF8WithBOM
	UTF16LE
	UTF16BE
	// Unknown is for a file that has no BOM and is not valid UTF-8.
	Unknown
)

// HasBOM reports whether data starts with a UTF-8 or UTF-16 byte order mark.
func HasBOM(data []byte) bool { return detectBOM(data) != UTF8 }

// TrimBOM removes a leading UTF-8 byte order mark from text.
func TrimBOM[Text string | []byte](text Text) Text {
	if len(text) >= len(utf8BOM) && string(text[:len(utf8BOM)]) == utf8BOM {
		return text[len(utf8BOM):]
	}
	return text
}

// IsBinary reports whether data has no BOM and, as git tests, a NUL in its first [SniffSize] bytes.
func IsBinary(data []byte) bool {
	return !HasBOM(data) && bytes.IndexByte(data[:min(len(data), SniffSize)], 0) >= 0
}

// ReplaceInvalid replaces each byte of text that is not valid UTF-8 with U+FFFD,
// which is also how package regexp reads such a byte.
func ReplaceInvalid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string([]rune(text))
}

// Decode returns the text of data without its BOM, such that [Encoding.Encode]
// reproduces data exactly. Bytes that are not valid UTF-8 stay in the text;
// invalid UTF-16 is an error.
func Decode(data []byte) (string, Encoding, error) {
	encoding := detectBOM(data)
	switch {
	case encoding == UTF16LE || encoding == UTF16BE:
		text, _ := unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
		if encodedData, _ := encoding.Encode(string(text)); !bytes.Equal(encodedData, data) {
			return "", encoding, errors.New("the file has a UTF-16 BOM but is not valid UTF-16")
		}
		return string(text), encoding, nil
	case encoding == UTF8 && !utf8.Valid(data):
		encoding = Unknown
	}
	return string(TrimBOM(data)), encoding, nil
}

// Encode returns text in encoding e, with e's BOM. Call [Encoding.CheckText] on
// any text that did not come from [Decode].
func (e Encoding) Encode(text string) ([]byte, error) {
	switch e {
	case UTF8WithBOM:
		return []byte(utf8BOM + text), nil
	case UTF16LE:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	case UTF16BE:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	default:
		return []byte(text), nil
	}
}

// CheckText returns an error if e is [Unknown] and one of texts is not ASCII.
func (e Encoding) CheckText(texts ...string) error {
	if e != Unknown {
		return nil
	}
	for _, text := range texts {
		for _, char := range text {
			if char >= utf8.RuneSelf {
				return fmt.Errorf("cannot encode %q: the file is not valid UTF-8 and has no BOM, so its encoding is unknown; "+
					"match and write only ASCII text, or convert the file to UTF-8 first", char)
			}
		}
	}
	return nil
}

// detectBOM returns the encoding that data's BOM declares, or UTF8 if it has none.
func detectBOM(data []byte) Encoding {
	switch {
	case bytes.HasPrefix(data, []byte(utf8BOM)):
		return UTF8WithBOM
	case bytes.HasPrefix(data, []byte(utf16LEBOM)):
		return UTF16LE
	case bytes.HasPrefix(data, []byte(utf16BEBOM)):
		return UTF16BE
	}
	return UTF8
}
