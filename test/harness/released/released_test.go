package released

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAMissingCommitNamesTheRemedyAndLeavesNothing(t *testing.T) {
	missing := strings.Repeat("1", 40)
	dir := filepath.Join(t.TempDir(), "source")
	err := createOnce(dir, func(dir string) error { return unpack(".", missing, dir) })
	if err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Errorf("got the error %v", err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the failed attempt left %s behind (error: %v)", dir, err)
	}
}
