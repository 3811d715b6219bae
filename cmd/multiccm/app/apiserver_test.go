package app

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheAPIServersAddressIsReadWithoutAShell(t *testing.T) {
	const rendered = "KUBERNETES_SERVICE_HOST='api-int.example.com'\nKUBERNETES_SERVICE_PORT='6443'\n"
	const named, kept = "https://api-int.example.com:6443 api-int.example.com 6443", " 10.96.0.1 443"
	bomb := "V0=0123456789\n"
	for i := range 11 {
		bomb += fmt.Sprintf("V%d=%s\n", i+1, strings.Repeat(fmt.Sprintf("${V%d}", i), 10))
	}
	for name, test := range map[string]struct{ content, want, fault string }{
		"UTF-16":                  {content: "\xff\xfe" + strings.Join(strings.Split(rendered, ""), "\x00") + "\x00", want: named},
		"a reference":             {content: "API=api-int\n" + strings.Replace(rendered, "'api-int.example.com'", "${API}.example.com", 1), want: named},
		"Latin-1":                 {content: rendered + "A=s3cret\xe4", fault: "line 3: is not valid UTF-8"},
		"variables that multiply": {content: bomb, fault: "apiserver-url.env: exceeds the limit of 16 references"},
		"escaped references":      {content: "V=x\n" + strings.Repeat(`V="$\V$\V"`+"\n", 9), fault: "exceeds the limit of 16 references"},
		"too large":               {content: rendered + strings.Repeat("#", 64<<10), fault: "apiserver-url.env exceeds the limit of 64 KiB"},
		"as OpenShift renders it": {content: rendered, want: named},
		"exported and unquoted":   {content: "# Address\nexport " + strings.ReplaceAll(rendered, "'", ""), want: named},
		"saved on Windows":        {content: "\uFEFF" + strings.ReplaceAll(rendered, "\n", " \r\n"), want: named},
		"an IPv6 address":         {content: strings.Replace(rendered, "api-int.example.com", "[fd00::1]", 1), want: "https://[fd00::1]:6443 fd00::1 6443"},
		"empty":                   {content: "\n", want: kept},
		"absent":                  {want: kept},
		"no port":                 {content: "KUBERNETES_SERVICE_HOST=api\n", fault: portVariable},
		"a URL as the host":       {content: strings.Replace(rendered, "api-int", "https://user:s3cret@api", 1), fault: hostVariable},
		"another file":            {content: "{\"token\": \"s3cret\"}\n", fault: "NAME=VALUE"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(hostVariable, "10.96.0.1")
			t.Setenv(portVariable, "443")
			path := filepath.Join(t.TempDir(), "apiserver-url.env")
			if test.content != "" {
				if err := os.WriteFile(path, []byte(test.content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			server, err := exportAPIServer(path)
			if test.fault != "" {
				if text := fmt.Sprint(err); !strings.Contains(text, test.fault) || strings.Contains(text, "s3cret") {
					t.Errorf("got %v, want an error about %s that quotes nothing", err, test.fault)
				}
				return
			}
			if got := server + " " + os.Getenv(hostVariable) + " " + os.Getenv(portVariable); err != nil || got != test.want {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}
