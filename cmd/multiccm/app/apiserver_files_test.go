package app

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestKubeconfigsHaveLimits(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	file := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	const header = "apiVersion: v1\nkind: Config\n"
	for path, want := range map[string]string{
		"":                             "",
		os.DevNull:                     "",
		filepath.Join(dir, "absent"):   "",
		file("invalid", "clusters: ["): "",
		file("big", header+"#"+strings.Repeat("x", 2<<20)): "",
		pipe: " is a pipe",
		file("huge", strings.Repeat("#", 16<<20+1)):                                                    " exceeds the limit of 16 MiB",
		file("aliases", "a: &a "+strings.Repeat("x", 100000)+"\nb: ["+strings.Repeat("*a,", 1000)+"]"): " exceeds the limit of 16 MiB, with aliases",
		file("token", header+"users: [{name: u, user: {tokenFile: pipe}}]"):                            ": " + pipe + " is a pipe",
	} {
		err := checkKubeconfigs(path)
		if want == "" && err != nil || want != "" && !strings.Contains(fmt.Sprint(err), path+want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
