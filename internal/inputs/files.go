package inputs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	// kubeletDataLink points to the current version of a mounted Secret or
	// ConfigMap. The kubelet updates the volume by replacing this one link.
	kubeletDataLink = "..data"

	maxDirectoryReads = 100
)

var (
	errDirectory = errors.New("is a directory, not a regular file")
	// A pipe may block for ever, and a device may never end.
	errSpecial = errors.New("is a pipe, socket or device, not a regular file")
)

// ReadFile returns the content of a regular file of at most MaxFileSize. The
// error wraps fs.ErrNotExist if there is no such file.
func ReadFile(path string) ([]byte, error) { return ReadFileUpTo(path, MaxFileSize) }

// ReadFileUpTo is ReadFile with another size limit.
func ReadFileUpTo(path string, limit int) ([]byte, error) {
	// Opening a device can have effects of its own, so look first.
	if err := checkFile(path, limit); err != nil {
		return nil, err
	}
	// O_NONBLOCK and the limit cover a file that has changed since the check.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if len(content) > limit {
		return nil, fmt.Errorf("%s %w", path, SizeError(limit))
	}
	return content, nil
}

// CheckFiles applies ReadFile's limits to files that a library opens itself. It
// leaves a missing or unreadable file to that library, and allows /dev/null,
// which people give to mean "none".
func CheckFiles(paths ...string) error {
	for _, path := range paths {
		if err := checkFile(path, MaxFileSize); Refused(path, err) {
			return err
		}
	}
	return nil
}

// Refused reports whether an error of ReadFile means that path must not be
// passed on to a library either.
func Refused(path string, err error) bool {
	return errors.Is(err, ErrLimit) || errors.Is(err, errSpecial) && path != os.DevNull
}

func checkFile(path string, limit int) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s %w", path, errDirectory)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s %w", path, errSpecial)
	case info.Size() > int64(limit):
		return fmt.Errorf("%s %w", path, SizeError(limit))
	}
	return nil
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
	names, err := listDirectory(dir)
	if err != nil {
		return nil, err
	}
	files, size := make(map[string][]byte, len(names)), 0
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		content, err := ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDirectory) || errors.Is(err, errSpecial) {
			continue
		}
		if err != nil {
			return nil, err
		}
		files[name] = content
		size += len(content)
		if size > maxDirectorySize {
			return nil, fmt.Errorf("%s %w", dir, SizeError(maxDirectorySize))
		}
	}
	return files, nil
}

// listDirectory returns sorted names. Unlike os.ReadDir, it stops at the limit.
func listDirectory(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(maxKeys + 1)
	if errors.Is(err, io.EOF) {
		err = nil // It is empty.
	}
	if len(names) > maxKeys {
		err = fmt.Errorf("%s %w", path, LimitError(maxKeys, "entries"))
	}
	slices.Sort(names)
	return names, errors.Join(err, dir.Close())
}
