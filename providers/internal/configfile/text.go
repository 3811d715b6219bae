package configfile

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	byteOrderMark = "\ufeff"

	// fixedSpaces are what indentation becomes when it is copied from a web page.
	fixedSpaces = "\u00a0\u2007\u202f"
	blanks      = " \t" + fixedSpaces
)

// readText is plainText for a decoder, which cannot go on with what is not text.
func readText(r *Report, raw []byte) (text string, ok bool) {
	text = plainText(raw)
	at := place{report: r}
	for line := range strings.Lines(text) {
		at.line++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			at.fault("is not text in UTF-8 or UTF-16; save the file as UTF-8")
			return "", false
		}
	}
	return text, true
}

// plainText undoes an editor's choice of encoding and of line ends.
func plainText(raw []byte) string {
	text := string(raw)
	if decoded, ok := fromUTF16(raw); ok {
		text = decoded
	}
	text = strings.TrimLeft(text, byteOrderMark)
	text = strings.ReplaceAll(text, "\r\n", "\n")
	// Among line feeds, a lone carriage return ends no line in the stock INI dialect.
	if !strings.Contains(strings.TrimRight(text, "\n"), "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return text
}

// fromUTF16 recognises UTF-16 by its mark, or else by an ASCII first character.
func fromUTF16(raw []byte) (string, bool) {
	var order binary.ByteOrder
	switch {
	case len(raw) == 0 || len(raw)%2 != 0:
		return "", false
	case bytes.HasPrefix(raw, []byte{0xff, 0xfe}) || raw[1] == 0:
		order = binary.LittleEndian
	case bytes.HasPrefix(raw, []byte{0xfe, 0xff}) || raw[0] == 0:
		order = binary.BigEndian
	default:
		return "", false
	}
	units := make([]uint16, len(raw)/2)
	for i := range units {
		units[i] = order.Uint16(raw[2*i:])
	}
	return string(utf16.Decode(units)), true
}
