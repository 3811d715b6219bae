package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// keepLog writes a file into the directory of -logs, if that is set.
func keepLog(t *testing.T, name, content string) {
	t.Helper()
	if *logDir == "" {
		return
	}
	err := os.MkdirAll(*logDir, 0o750)
	if err == nil {
		err = os.WriteFile(filepath.Join(*logDir, name+".log"), []byte(content), 0o600)
	}
	if err != nil {
		t.Error(err)
	}
}

// keepCloudWrites logs the writes in the order in which they took effect, and the Services that they were for.
func keepCloudWrites(t *testing.T, h history) {
	t.Helper()
	var text strings.Builder
	for _, p := range h.periods {
		fmt.Fprintf(&text, "%s: unwanted at %s, released by %s\n", p, clock(p.unwanted), clock(p.released))
	}
	for _, call := range effectsOf(h.calls) {
		fmt.Fprintf(&text, "%s: %s: answered %t, created %v, changed %v, deleted %v\n",
			clock(call.applied), call, call.answered, call.created, call.changed, call.deleted)
	}
	keepLog(t, "clouds", text.String())
}
