package inputs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/internal/inputs"
)

func TestReadToken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for _, content := range []string{"ä", "\ufeffä \r\n", "\xff\xfe\xe4\x00\r\x00\n\x00", "\xfe\xff\x00\xe4"} {
		setUp(t, os.WriteFile(path, []byte(content), 0o600))
		if token, err := inputs.ReadToken(path); token != "ä" || err != nil {
			t.Errorf("%q gives %q and %v", content, token, err)
		}
	}
	setUp(t, os.WriteFile(path, []byte("\n\xe4"), 0o600))
	if _, err := inputs.ReadToken(path); err == nil || !strings.HasPrefix(err.Error(), path+": line 2: is not valid UTF-8") {
		t.Errorf("Latin-1 gives %v", err)
	}
}

func TestPEM(t *testing.T) {
	for content, want := range map[string]string{
		"\ufeff-a\n\ufeff-b": "-a\n-b",
		"\xff\xfe-\x00a\x00": "-a",
		"# T\xdcV\n-a":       "# T\xdcV\n-a",
	} {
		if got := inputs.PEM([]byte(content)); string(got) != want {
			t.Errorf("PEM(%q) = %q, want %q", content, got, want)
		}
	}
}
