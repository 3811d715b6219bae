package inputs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	maxFileSize = 1 << 20

	// kubeletDataLink points to the current version of a mounted Secret or
	// ConfigMap. The kubelet updates the volume by replacing this one link.
	kubeletDataLink = "..data"

	maxDirectoryReads = 100
)

var errNotRegular = errors.New("not a regular file")

// ReadFile returns the content of a regular file of at most 1 MiB. The error
// wraps fs.ErrNotExist if there is no such file.
func ReadFile(path string) ([]byte, error) {
	// Opening a device can have effects of its own, so look first.
	if err := checkFile(path); err != nil {
		return nil, err
	}
	// O_NONBLOCK and the limit cover a file that has changed since the check.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if len(content) > maxFileSize {
		return nil, fileTooLarge(path)
	}
	return content, nil
}

func checkFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory, %w", path, errNotRegular)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a pipe, socket or device, %w", path, errNotRegular)
	case info.Size() > maxFileSize:
		return fileTooLarge(path)
	}
	return nil
}

func fileTooLarge(path string) error {
	return fmt.Errorf("%s is larger than the limit of 1 MiB", path)
}

// ReadDirectory returns the regular files of a directory by name. It follows
// symbolic links and leaves out hidden entries. The files of a volume that the
// kubelet is updating all come from one version, so a new user name is never
// paired with an old password. The error wraps fs.ErrNotExist only if the
// directory itself is absent.
func ReadDirectory(path string) (map[string][]byte, error) {
	for range maxDirectoryReads {
		version := currentVersion(path)
		files, err := readEntries(version)
		// The kubelet empties the old version after it has moved the link.
		if currentVersion(path) == version {
			return files, err
		}
	}
	return nil, fmt.Errorf("%s keeps changing while it is read", path)
}

// currentVersion returns the directory that really holds the files of path.
func currentVersion(path string) string {
	target, err := os.Readlink(filepath.Join(path, kubeletDataLink))
	switch {
	case err != nil:
		return path
	case filepath.IsAbs(target):
		return target
	}
	return filepath.Join(path, target)
}

func readEntries(dir string) (map[string][]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	files := make(map[string][]byte, len(entries))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		content, err := ReadFile(filepath.Join(dir, entry.Name()))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotRegular) {
			continue
		}
		if err != nil {
			return nil, err
		}
		files[entry.Name()] = content
	}
	return files, nil
}
