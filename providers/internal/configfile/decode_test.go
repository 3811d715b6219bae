package configfile

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

type login struct {
	User     string `gcfg:"user" yaml:"user"`
	Password string `gcfg:"password" yaml:"password"`
}

type endpoint struct {
	login       `yaml:",inline"`
	Port        uint16 `gcfg:"port" yaml:"port"`
	Insecure    bool   `gcfg:"insecure-flag" yaml:"insecureFlag"`
	CAFile      string `gcfg:"ca-file" yaml:"caFile"`
	Datacenters List   `gcfg:"datacenters" yaml:"datacenters"`
	Retries     *int
}

type config struct {
	Global  endpoint
	Centers map[string]*endpoint `gcfg:"VirtualCenter" yaml:"vcenter"`
	Tags    map[string]string    `gcfg:"-"`
}

const (
	cleanINI = `; comment
[Global]
  port = 443
  insecure-flag = true
  datacenters = a,b

[VirtualCenter "one"]
  user = "corp\\änn"
  password = 0123
`
	cleanYAML = `# comment
global:
  port: 443
  insecureFlag: true
  datacenters:
    - a
    - b

vcenter:
  one:
    user: corp\änn
    password: 0123
`
)

func decode(text string) (config, *Report) {
	var got config
	r := NewReport("f")
	if LooksLikeINI([]byte(text)) {
		DecodeINI(r, []byte(text), &got)
	} else {
		DecodeYAML(r, []byte(text), &got)
	}
	return got, r
}

func expectConfig(t *testing.T, want, got config) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(endpoint{})); diff != "" {
		t.Errorf("config (-want +got):\n%s", diff)
	}
}

// expectMessages compares each message with the start that it should have.
func expectMessages(t *testing.T, got, want []string) {
	t.Helper()
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = strings.HasPrefix(got[i], "f: "+want[i])
	}
	if !same {
		t.Errorf("messages:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func faults(r *Report) []string {
	if r.Err() == nil {
		return nil
	}
	return strings.Split(r.Err().Error(), "\n")
}

func inUTF16(order binary.AppendByteOrder, mark string) func(string) string {
	return func(text string) string {
		var raw []byte
		for _, unit := range utf16.Encode([]rune(mark + text)) {
			raw = order.AppendUint16(raw, unit)
		}
		return string(raw)
	}
}

func TestAFileAsPeopleSaveItEqualsACleanOne(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	want := config{
		Global:  endpoint{Port: 443, Insecure: true, Datacenters: List{"a", "b"}},
		Centers: map[string]*endpoint{"one": {login: login{`corp\änn`, "0123"}}},
	}
	for name, save := range map[string]func(string) string{
		"clean":                  replace(),
		"byte order mark":        func(s string) string { return "\ufeff" + s },
		"UTF-16 little-endian":   inUTF16(binary.LittleEndian, "\ufeff"),
		"UTF-16 big-endian":      inUTF16(binary.BigEndian, "\ufeff"),
		"UTF-16 without a mark":  inUTF16(binary.LittleEndian, ""),
		"CRLF":                   replace("\n", "\r\n"),
		"CR":                     replace("\n", "\r"),
		"trailing spaces":        replace("\n", "  \n"),
		"trailing tabs":          replace("\n", "\t\n"),
		"no final newline":       strings.TrimSpace,
		"non-breaking indents":   replace("  ", "\u00a0\u00a0"),
		"some non-breaking ones": replace("  ", " \u00a0"),
		"quoted port and flag":   replace("443", `"443"`, "true", `"true"`),
		"yes":                    replace("true", "yes"),
		"quoted On":              replace("true", `"On"`),
		"one for true":           replace("true", "1"),
		"spaces in a comma list": replace("a,b", " a , b ,", "\n    - a\n    - b", " a , b ,"),
		"list in pieces":         replace("a,b", "a\ndatacenters = b,", "- b", "- ' b,'\n    -"),
		"INI in another case":    replace("[Global]", "[gLOBAL]", "port =", "Port ="),
		"document markers":       replace("global:", "---\nglobal:", ": 0123\n", ": 0123\n---\n"),
	} {
		for format, text := range map[string]string{"INI": cleanINI, "YAML": cleanYAML} {
			t.Run(name+"/"+format, func(t *testing.T) {
				got, r := decode(save(text))
				expectConfig(t, want, got)
				expectMessages(t, append(faults(r), r.Warnings()...), nil)
			})
		}
	}
}

func TestFaults(t *testing.T) {
	bomb := "a0: &a0 {user: x}\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i, i-1)
	}
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"every bad INI value": {"[Global]\nport = 70000\ninsecure-flag = maybe\nuser\n[VirtualCenter \"a\"]\nport = -1", []string{
			"Global.port: line 2: must be a whole number from 0 to 65535", "Global.insecure-flag: line 3: must be true or false",
			`Global.user: line 4: needs "="`, `VirtualCenter "a".port: line 6: must be a whole number`,
		}},
		"every bad INI line": {"port = 1\n[Global]\nuser = corp\\ann\npassword = \"a\\b\"\nca-file = \"x\n@\nport = \\\n1\nx y\n[a b]\n[a \"\"]", []string{
			"line 1: a key must come after", "Global.user: line 3: " + badBackslash, "Global.password: line 4: " + badBackslash,
			"Global.ca-file: line 5: " + badQuote, "Global: line 6: " + badLine, "Global: line 9: " + badLine,
			"line 10: " + badHeader, "line 11: " + badHeader,
		}},
		"bad syntax in an unknown section": {"[Other]\nx = \\y", []string{"line 2: " + badBackslash}},
		"every bad YAML value": {"global:\n  port: x\n  insecureFlag: 2\n  user: [a]\n  datacenters: {a: b}\nvcenter:\n  a:\n    port: -1\n  b: c", []string{
			"global.port: line 2: must be a whole number", "global.insecureFlag: line 3: must be true or false",
			"global.user: line 4: must be text", "global.datacenters: line 5: must be a list",
			"vcenter.a.port: line 8: must be a whole number", "vcenter: line 9: must be made of",
		}},
		"tab in YAML":           {"global:\n\tport: 1", []string{"near line 2: not valid YAML: indent with spaces"}},
		"password with a star":  {"global:\n  password: *abc", []string{`near line 2: not valid YAML: a value that starts with "*"`}},
		"backslash in YAML":     {"global:\n  user: \"corp\\joe\"", []string{"near line 2: not valid YAML: a backslash"}},
		"open quote in YAML":    {"global:\n  user: 'joe\n", []string{"near line 2: not valid YAML: a quote is not closed"}},
		"prose":                 {"hello there", []string{"line 1: must be made of"}},
		"Latin-1":               {"[Global]\nuser = \xe4nn", []string{"line 2: is not text"}},
		"binary":                {"\x7fELF\x00\x00", []string{"line 1: is not text"}},
		"alias bomb":            {bomb + "global: *a39", []string{"its aliases"}},
		"alias of itself":       {"global: &g {<<: *g}", []string{"its aliases"}},
		"unused alias bomb":     {bomb, nil},
		"empty":                 {"", nil},
		"empty number and flag": {"[Global]\nport =\ninsecure-flag = \"\"", nil},
	} {
		t.Run(name, func(t *testing.T) {
			_, r := decode(tc.text)
			expectMessages(t, faults(r), tc.want)
		})
	}
}

func TestWarnings(t *testing.T) {
	password := func(p string) config { return config{Global: endpoint{login: login{Password: p}}} }
	for name, tc := range map[string]struct {
		text string
		want config
		warn string
	}{
		"misspelt INI key":         {"[Global]\nprot = 1", config{}, `Global: line 2: unknown key is ignored; did you mean "port"?`},
		"YAML spelling in INI":     {"[Global]\ncaFile = x", config{}, `Global: line 2: unknown key is ignored; did you mean "ca-file"?`},
		"YAML section name in INI": {"[vcenter \"a\"]\nport = 1", config{}, `line 1: unknown section is ignored; did you mean "VirtualCenter"?`},
		"needless subsection":      {"[Global \"a\"]\nport = 1", config{}, "Global: line 1: section is ignored"},
		"INI spelling in YAML":     {"global:\n  ca-file: x", config{}, `global: line 2: unknown key is ignored; did you mean "caFile"?`},
		"capital in YAML":          {"Global:\n  port: 1", config{}, `line 1: unknown key is ignored; did you mean "global"?`},
		"repeated INI key":         {"[Global]\npassword = a\n[Global]\npassword = b", password("b"), "Global.password: line 4: repeats the key of line 2"},
		"repeated YAML key":        {"global:\n  password: a\n  password: b", password("b"), "global.password: line 3: repeats the key of line 2"},
		"second document":          {"global: {password: a}\n---\nglobal: {password: b}", password("a"), "only the first YAML document"},
		"hash in an INI password":  {"[Global]\npassword = a#b", password("a"), "Global.password: line 2: " + doubtComment},
		"final backslash":          {"[Global]\npassword = a\\\nport=1", password("aport=1"), "Global.password: line 2: " + doubtContinuation},
		"password read as a tag":   {"global:\n  password: !abc", password(""), "global.password: line 2: a first word"},
		"password read as anchor":  {"global:\n  password: &abc", password(""), "global.password: line 2: a first word"},
	} {
		t.Run(name, func(t *testing.T) {
			got, r := decode(tc.text)
			expectConfig(t, tc.want, got)
			expectMessages(t, faults(r), nil)
			expectMessages(t, r.Warnings(), []string{tc.warn})
		})
	}
}

func TestAKeyLikeNoOtherGetsNoSuggestion(t *testing.T) {
	_, r := decode("[Global]\nhost = x")
	if diff := cmp.Diff([]string{"f: Global: line 2: unknown key is ignored"}, r.Warnings()); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultsSurviveAndPointersAreFilled(t *testing.T) {
	want := config{Global: endpoint{Port: 443, Retries: new(0)}, Centers: map[string]*endpoint{"a": {}}}
	for text, decode := range map[string]func(*Report, []byte, *config){
		"[Global]\nretries = 0\n[VirtualCenter \"a\"]": DecodeINI[config],
		"global: {retries: '0'}\nvcenter:\n  a:":       DecodeYAML[config],
	} {
		got := config{Global: endpoint{Port: 443}}
		decode(NewReport("f"), []byte(text), &got)
		expectConfig(t, want, got)
	}
}

func TestLooksLikeINI(t *testing.T) {
	for text, want := range map[string]bool{
		"# a: b\n\n [Global]": true, "; note": true, "port = 1": true,
		"": false, "# [Global]\nglobal:": false, "password: a=b": false, "---": false, `{"global": {}}`: false,
	} {
		if got := LooksLikeINI([]byte(text)); got != want {
			t.Errorf("LooksLikeINI(%q) = %t", text, got)
		}
	}
}
