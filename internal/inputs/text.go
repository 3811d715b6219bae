package inputs

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text decodes UTF-8, or UTF-16 that has a byte order mark, and drops the mark.
// It refuses other bytes, because replacing them would alter a password.
func Text(raw []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), raw)
	if err != nil {
		return "", fmt.Errorf("line %d: is not valid UTF-8; save the file as UTF-8", 1+bytes.Count(text, []byte("\n")))
	}
	return string(text), nil
}

// PEM decodes a file of certificates or keys. Unlike Text it allows any bytes,
// as only comments can hold them. It drops the byte order marks of files that
// were joined into a bundle: each would hide the block that follows it.
func PEM(raw []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // No decoder that it picks can fail.
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil)
}

// TrimLineEnd removes the line end that an editor or echo puts after a password.
// It removes only one, and no blanks, which a password may end with.
func TrimLineEnd(text string) string {
	if line, found := strings.CutSuffix(text, "\n"); found {
		return strings.TrimSuffix(line, "\r")
	}
	return text
}

// ReadToken returns the text of a token file, without the blanks around it.
func ReadToken(path string) (string, error) {
	raw, err := ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := Text(raw)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return strings.TrimSpace(text), nil
}
