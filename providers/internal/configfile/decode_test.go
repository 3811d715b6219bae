package configfile

import (
	"encoding/binary"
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
	text = Text(r, []byte(text))
	if LooksLikeINI(text) {
		DecodeINI(r, text, &got)
	} else {
		DecodeYAML(r, text, &got)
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
		"two marks":              func(s string) string { return "\ufeff\ufeff" + s },
		"CRLF converted twice":   replace("\n", "\r\r\n"),
		"lines of only tabs":     replace("\n", "\n\t\n"),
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
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"every bad INI value": {"[Global]\nport = 70000\ninsecure-flag = maybe\nuser\n[VirtualCenter \"a\"]\nport = -1", []string{
			`Global.user: needs "="`, "Global.port: must be a whole number from 0 to 65535", "Global.insecure-flag: must be true or false",
			`VirtualCenter "a".port: must be a whole number`,
		}},
		"the first bad line of every INI section": {
			"port = 1\n[Global]\nuser = corp\\ann\n@\n[Global]\npassword = \"a\\b\"\n[VirtualCenter \"a\"]\nca-file = \"x\n" +
				"[Global]\nport = \\\n1\nx y\n[a b]\n[Global \"\"]",
			[]string{
				"line 1: a key must come after", "Global: line 3: " + badBackslash, "Global: line 6: " + badBackslash,
				`VirtualCenter "a": line 8: ` + badQuote, "Global: line 12: " + badLine, "line 13: " + badHeader, "line 14: " + badHeader,
			},
		},
		"bad syntax in an unknown section": {"[Other]\nx = \\y", []string{"line 2: " + badBackslash}},
		"every bad YAML value": {"global:\n  port: x\n  insecureFlag: 2\n  user: [a]\n  datacenters: {a: b}\nvcenter:\n  a:\n    port: -1\n  b: c", []string{
			"global.user: must be text", "global.port: must be a whole number", "global.insecureFlag: must be true or false",
			"global.datacenters: must be a list", "vcenter: line 9: must be made of", "vcenter.a.port: must be a whole number",
		}},
		"a value that does not fit its tag": {"global: {password: !!int abc}", []string{"global: not valid YAML"}},
		"a merge of no mapping":             {"x: &x 1\nvcenter: {a: {<<: *x}}", []string{"vcenter: not valid YAML"}},
		"tab in YAML":                       {"global:\n\tport: 1", []string{"near line 2: not valid YAML: indent with spaces"}},
		"password with a star":              {"global:\n  password: *abc", []string{`near line 2: not valid YAML: a value that starts with "*"`}},
		"backslash in YAML":                 {"global:\n  user: \"corp\\joe\"", []string{"near line 2: not valid YAML: a backslash"}},
		"open quote in YAML":                {"global:\n  user: 'joe\n", []string{"near line 3: not valid YAML: a quote is not closed"}},
		"no-break space after a colon":      {"global:\n  user:\u00a0a\n  port: 1", []string{"near line 2: not valid YAML: a colon is followed by a no-break"}},
		"pasted with its Markdown":          {"```yaml\nglobal: {}\n```", []string{"not valid YAML: remove the lines of backticks"}},
		"prose":                             {"hello there", []string{"line 1: must be made of"}},
		"Latin-1":                           {"[Global]\nuser = \xe4nn", []string{"line 2: is not valid UTF-8"}},
		"Latin-1 after a mark":              {"\ufeff[Global]\nuser = \xe4nn", []string{"line 2: " + notUTF8}},
		"the same in YAML":                  {"\ufeffglobal: {user: \xe4nn}", []string{notUTF8}},
		"UTF-16 without a mark":             {inUTF16(binary.LittleEndian, "")("[Global]\nport = 1"), []string{"line 1: " + notUTF8}},
		"YAML without one":                  {inUTF16(binary.BigEndian, "")("global: {}"), []string{notUTF8}},
		"binary":                            {"\x7fELF\x00\x00", []string{notUTF8}},
		"a stray CR ends a line":            {"[Global]\npassword = a\r1", []string{"Global: line 3: " + badLine}},
		"empty":                             {"", nil},
		"empty number and flag":             {"[Global]\nport =\ninsecure-flag = \"\"", nil},
	} {
		t.Run(name, func(t *testing.T) {
			_, r := decode(tc.text)
			expectMessages(t, faults(r), tc.want)
		})
	}
}

// The values are those that release 0.1.0 reads.
func TestUnusualFormsKeepTheirValues(t *testing.T) {
	global := func(e endpoint) config { return config{Global: e} }
	password := func(p string) config { return global(endpoint{login: login{Password: p}}) }
	for text, want := range map[string]config{
		"[Global]\ninsecure-flag":                                 global(endpoint{Insecure: true}),
		"[Global]\nport = 0443":                                   global(endpoint{Port: 443}),
		"[Global]\nport = 0x1bb":                                  global(endpoint{Port: 443}),
		"[Global]\ndatacenters = a\n[Global]\ndatacenters = b":    global(endpoint{Datacenters: List{"a", "b"}}),
		"[Global]\ndatacenters = a\ndatacenters\ndatacenters = b": global(endpoint{Datacenters: List{"b"}}),
		"[Global]\npassword = \"a;b\"# note":                      password("a;b"),
		"[Global]\npassword = a # note":                           password("a"),
		"[Global] ; C:\\\n[VirtualCenter]\nport = 1":              {Centers: map[string]*endpoint{"": {Port: 1}}},
		"global: {port: 0443}":                                    global(endpoint{Port: 291}),
		"global: {port: '0443'}":                                  global(endpoint{Port: 443}),
		"global: {port: 1_000}":                                   global(endpoint{Port: 1000}),
		"global: {port: 443.0, insecureFlag: 'y'}":                global(endpoint{Port: 443, Insecure: true}),
		"global: {password: 'null'}":                              password("null"),
		"global: {password: NULL}":                                password(""),
		"global: {password: 1.10}":                                password("1.10"),
		"global: {password: !!binary aGk=}":                       password("hi"),
		"global: {datacenters: [0123, ~, 'b,c']}":                 global(endpoint{Datacenters: List{"0123", "b", "c"}}),
		"global:\n  datacenters: &all #note\n  - a":               global(endpoint{Datacenters: List{"a"}}),
		"tags: {a: '~', b: , 1: yes}":                             {Tags: map[string]string{"a": "~", "b": "", "1": "yes"}},
		"tags: {}":                                                {},
		"global: &g {port: 1}\nvcenter: {a: {<<: *g, port: 2}}":   {Global: endpoint{Port: 1}, Centers: map[string]*endpoint{"a": {Port: 2}}},
	} {
		t.Run(text, func(t *testing.T) {
			got, r := decode(text)
			expectConfig(t, want, got)
			expectMessages(t, append(faults(r), r.Warnings()...), nil)
		})
	}
}

func TestAFaultStaysInItsPart(t *testing.T) {
	for text, decode := range map[string]func(*Report, string, *config){
		"[VirtualCenter \"a\"]\nuser = \\x\n[Global]\nport = 1": DecodeINI[config],
		"[VirtualCenter \"a\"]\nport = x\n[Global]\nport = 1":   DecodeINI[config],
		"vcenter: [a]\nglobal: {port: 1}":                       DecodeYAML[config],
		"vcenter: {a: {port: x}}\nglobal: {port: 1}":            DecodeYAML[config],
		"vcenter: {a: {<<: b}}\nglobal: {port: 1}":              DecodeYAML[config],
	} {
		var got config
		r := NewReport("f")
		part := r.Part("VirtualCenter", "vcenter")
		decode(r, text, &got)
		if r.Err() != nil || part.Err() == nil || got.Global.Port != 1 {
			t.Errorf("%q: the file's faults are %v, the part's %v, and the port is %d", text, r.Err(), part.Err(), got.Global.Port)
		}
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
		"INI spelling in YAML":     {"global:\n  ca-file: x", config{}, `line 2: unknown key is ignored; did you mean "caFile"?`},
		"capital in YAML":          {"Global:\n  port: 1", config{}, `line 1: unknown key is ignored; did you mean "global"?`},
		"repeated INI key":         {"[Global]\npassword = a\n[Global]\npassword = b", password("b"), "Global.password: " + repeatedKey},
		"repeated YAML key":        {"global:\n  password: a\n  password: b", password("b"), "line 3: " + repeatedKey},
		"repeated YAML section":    {"global: {password: a}\nglobal: {port: 0}", password("a"), "line 2: " + repeatedKey},
		"second document":          {"global: {password: a}\n---\nglobal: {password: b}", password("a"), "only the first YAML document"},
		"hash in an INI password":  {"[Global]\npassword = a#b", password("a"), "Global.password: line 2: " + doubtComment},
		"hash at its start":        {"[Global]\npassword = #b", password(""), "Global.password: line 2: " + doubtComment},
		"no-break space before it": {"[Global]\npassword =\u00a0a", password("\u00a0a"), "Global.password: line 2: " + doubtNoBreakSpace},
		"no-break space after it":  {"[Global]\npassword = a\u00a0", password("a\u00a0"), "Global.password: line 2: " + doubtNoBreakSpace},
		"final backslash":          {"[Global]\npassword = a\\\n[b]", password("a[b]"), "Global.password: line 2: " + doubtContinuation},
		"password read as a tag":   {"global:\n  password: !abc", password(""), "password: line 2: " + doubtPunctuation},
		"flag read as a tag":       {"global:\n  insecureFlag: !true", config{}, "insecureFlag: line 2: " + doubtPunctuation},
		"password read as anchor":  {"global: {port: 0, password: &abc}", password(""), "password: line 1: " + doubtPunctuation},
		"password read as comment": {"global:\n  password: #abc", password(""), "password: line 2: " + doubtPunctuation},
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
	for text, decode := range map[string]func(*Report, string, *config){
		"[Global]\nretries = 0\n[VirtualCenter \"a\"]": DecodeINI[config],
		"global: {retries: '0'}\nvcenter:\n  a:":       DecodeYAML[config],
	} {
		got := config{Global: endpoint{Port: 443}}
		decode(NewReport("f"), text, &got)
		expectConfig(t, want, got)
	}
}

func TestLooksLikeINI(t *testing.T) {
	for text, want := range map[string]bool{
		"# a: b\n\n [Global]": true, "; note": true, "port = 1": true,
		"": false, "# [Global]\nglobal:": false, "password: a=b": false, "---": false, `{"global": {}}`: false,
	} {
		if got := LooksLikeINI(text); got != want {
			t.Errorf("LooksLikeINI(%q) = %t", text, got)
		}
	}
}
