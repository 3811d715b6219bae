package configfile

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	stockyaml "go.yaml.in/yaml/v2"
	"gopkg.in/gcfg.v1"

	"github.com/multiccm/multiccm/internal/inputs"
)

const marker = "Zq7marker"

// plainConfig has only types that the stock parsers know as well.
type plainConfig struct {
	Global  plainSection
	Centers map[string]*plainSection `gcfg:"VirtualCenter" yaml:"vcenter"`
}

type plainSection struct {
	Password string
	Port     uint
	Insecure bool `gcfg:"insecure-flag" yaml:"insecureFlag"`
}

// addPasswords seeds the text around a secret with what breaks parsers.
func addPasswords(f *testing.F) {
	f.Helper()
	for _, before := range []string{"", `\`, `"`, `"\`, "'", "*", "&", "!", "!!", "!!int ", "!!binary ", "%", "@", "[", "{", "#", "a\n", "a\n  ", "a\n[", "a\n  ? ", "|"} {
		for _, after := range []string{"", `\`, `"`, "]", "}", ": x", " = x", "\x00", ":\n  " + marker + ":"} {
			f.Add(before, after)
		}
	}
}

func expectNoMarker(t *testing.T, text string, decode func(*Report, string, *config)) {
	t.Helper()
	var got config
	r := NewReport("f")
	decode(r, Text(r, []byte(text)), &got)
	messages := strings.Join(append(faults(r), r.Warnings()...), "\n")
	for name := range got.Centers {
		if strings.Contains(name, marker) {
			return // The fuzzer has made the marker the name of a subsection.
		}
	}
	if strings.Contains(strings.ToLower(messages), strings.ToLower(marker)) {
		t.Errorf("%q gave away the secret:\n%s", text, messages)
	}
}

func FuzzINIKeepsSecrets(f *testing.F) {
	addPasswords(f)
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, key := range []string{"password", "port", "insecure-flag", "unknown"} {
			expectNoMarker(t, "[Global]\n"+key+" = "+before+marker+after+"\n", DecodeINI[config])
		}
	})
}

func FuzzYAMLKeepsSecrets(f *testing.F) {
	addPasswords(f)
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, key := range []string{"global:\n  password", "global:\n  port", "global:\n  datacenters", "tags:\n  a", "global"} {
			expectNoMarker(t, key+": "+before+marker+after+"\n", DecodeYAML[config])
		}
	})
}

// expectStockValues decodes text, which must not panic, and compares the result
// with the stock parser's if that accepts the text.
func expectStockValues(t *testing.T, text string, decode func(*Report, string, *plainConfig), stock func(*plainConfig) error) {
	t.Helper()
	var got, want plainConfig
	r := NewReport("f")
	decode(r, Text(r, []byte(text)), &got)
	err := errors.New("the stock parser panicked")
	func() {
		defer func() { _ = recover() }()
		err = stock(&want)
	}()
	// What Text mends, the stock parsers may misread without a word.
	mended := Text(r, []byte(text)) != strings.ReplaceAll(text, "\r\n", "\n")
	if err != nil || mended || errors.Is(r.Err(), inputs.ErrLimit) {
		return
	}
	for name, section := range want.Centers {
		if section == nil {
			want.Centers[name] = &plainSection{}
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || r.Err() != nil {
		t.Errorf("%q: error %v, values (-stock +ours):\n%s", text, r.Err(), diff)
	}
}

func FuzzINIMatchesStock(f *testing.F) {
	f.Add(cleanINI)
	f.Add("[global]\nport = 0443\ninsecure-flag\n[VirtualCenter]\nport = 0x1bb")
	f.Add("[Global] ; note\r\npassword = \" a\\\"b\\n\\t;\" c\\\"d \\\r\n e # note\r\n[VirtualCenter \"a\\\\b\"]\n[Other \"x\"]\ny")
	f.Add("[VirtualCenter \"a\"]\nport = 1\n[Global]\npassword =\n[virtualcenter \"a\"]\ninsecure-flag = OFF\n[VirtualCenter \"A\"]")
	f.Fuzz(func(t *testing.T, text string) {
		expectStockValues(t, text, DecodeINI[plainConfig], func(into *plainConfig) error {
			return gcfg.FatalOnly(gcfg.ReadStringInto(into, text))
		})
	})
}

func FuzzYAMLMatchesStock(f *testing.F) {
	f.Add(cleanYAML)
	for _, value := range []string{"0x1F", "1e3", "yes", "1.10", "2001-01-01", "~", "null", "'null'", "!!binary aGk=", "!x y", "|\n    a  \n    b", ">-\n    a\n    b"} {
		f.Add("global:\n  password: " + value + "\n")
	}
	f.Add("global: {port: 0443, insecureFlag: y}\nvcenter: {1: {port: 1_000}, b: {port: 443.0}, c: }")
	f.Add("global: {port: 1}\nglobal: {password: a}\nvcenter: {a: {port: 1}, a: {password: b}}\n---\nglobal: {port: 2}")
	f.Add(" 0: \n0\n0:")
	f.Add("x: &x {port: 1, password: a}\ny: &y {port: 2}\nglobal: {password: b, <<: [*y, *x]}\nvcenter: {a: *x, b: {<<: *x, port: 3}}")
	f.Fuzz(func(t *testing.T, text string) {
		expectStockValues(t, text, DecodeYAML[plainConfig], func(into *plainConfig) error {
			return stockyaml.Unmarshal([]byte(text), into)
		})
	})
}
