package process

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Lock waits for an exclusive lock on the file at path, which it creates with its
// directory. The tests of several packages run as separate processes, and take
// turns with it at what they build.
func Lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = file.Close() }, nil
}
