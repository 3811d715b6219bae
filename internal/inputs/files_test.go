package inputs_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/internal/inputs"
)

func setUp(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func sparseFile(path string, size int64) error {
	return errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size))
}

func TestReadFileTakesExactlyTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	setUp(t, sparseFile(path, 1<<20))
	if content, err := inputs.ReadFile(path); err != nil || len(content) != 1<<20 {
		t.Errorf("ReadFile gave %d bytes and %v, want 1 MiB", len(content), err)
	}
}

func TestReadFileRefuses(t *testing.T) {
	for name, tc := range map[string]struct {
		create func(path string) error
		want   string
		absent bool
	}{
		"one byte too many":         {create: func(p string) error { return sparseFile(p, 1<<20+1) }, want: "1 MiB"},
		"a file larger than memory": {create: func(p string) error { return sparseFile(p, 1<<38) }, want: "1 MiB"},
		"a directory":               {create: func(p string) error { return os.Mkdir(p, 0o700) }, want: "is a directory"},
		"a pipe with no writer":     {create: func(p string) error { return syscall.Mkfifo(p, 0o600) }, want: "not a regular file"},
		"a device":                  {create: func(p string) error { return os.Symlink(os.DevNull, p) }, want: "not a regular file"},
		"no file":                   {create: func(string) error { return nil }, absent: true},
		"a dangling link":           {create: func(p string) error { return os.Symlink("gone", p) }, absent: true},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "config")
			setUp(t, tc.create(path))
			_, err := inputs.ReadFile(path)
			if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("error = %v, want the path and %q", err, tc.want)
			}
			if errors.Is(err, fs.ErrNotExist) != tc.absent {
				t.Errorf("error = %v, want fs.ErrNotExist to be %t", err, tc.absent)
			}
		})
	}
}

func TestReadDirectoryShowsVisibleRegularFiles(t *testing.T) {
	dir := t.TempDir()
	setUp(t,
		os.WriteFile(filepath.Join(dir, "user"), []byte("ann\n"), 0o600),
		os.WriteFile(filepath.Join(dir, ".hidden"), []byte("x"), 0o600),
		os.Symlink(".hidden", filepath.Join(dir, "link")),
		os.Symlink("gone", filepath.Join(dir, "dangling")),
		os.Mkdir(filepath.Join(dir, "nested"), 0o700),
		syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600),
	)
	got, err := inputs.ReadDirectory(dir)
	if diff := cmp.Diff(map[string][]byte{"user": []byte("ann\n"), "link": []byte("x")}, got); diff != "" || err != nil {
		t.Errorf("error = %v, files (-want +got):\n%s", err, diff)
	}
}

func TestReadDirectoryRefuses(t *testing.T) {
	dir := t.TempDir()
	setUp(t, sparseFile(filepath.Join(dir, "large"), 2<<20), syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for name, want := range map[string]string{".": "1 MiB", "large": "not a directory", "pipe": "not a directory", "absent": "no such"} {
		_, err := inputs.ReadDirectory(filepath.Join(dir, name))
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, fs.ErrNotExist) != (name == "absent") {
			t.Errorf("%s: error = %v, want %q", name, err, want)
		}
	}
}

func TestReadDirectoryHasLimits(t *testing.T) {
	for want, tc := range map[string]struct{ files, size int }{"2000 entries": {2000, 1}, "8 MiB": {8, 1 << 20}} {
		dir := t.TempDir()
		for i := range tc.files {
			setUp(t, sparseFile(filepath.Join(dir, strconv.Itoa(i)), int64(tc.size)))
		}
		if files, err := inputs.ReadDirectory(dir); err != nil || len(files) != tc.files {
			t.Errorf("at the limit of %s: %d files and %v", want, len(files), err)
		}
		setUp(t, sparseFile(filepath.Join(dir, "more"), 1))
		if _, err := inputs.ReadDirectory(dir); err == nil || err.Error() != dir+" exceeds the limit of "+want {
			t.Errorf("beyond the limit of %s: %v", want, err)
		}
	}
}

func TestCheckFilesRefusesOnlyWhatCouldStallALibrary(t *testing.T) {
	dir := t.TempDir()
	large, pipe := filepath.Join(dir, "large"), filepath.Join(dir, "pipe")
	setUp(t, sparseFile(large, 1<<20+1), syscall.Mkfifo(pipe, 0o600))
	for path, refused := range map[string]bool{large: true, pipe: true, "": false, dir: false, dir + "/absent": false, os.DevNull: false} {
		if err := inputs.CheckFiles(path); (err != nil) != refused {
			t.Errorf("CheckFiles(%q) = %v", path, err)
		}
	}
}

// publishVersion updates a volume in the order in which the kubelet does.
func publishVersion(dir string, version int, keys []string) error {
	name := "..v" + strconv.Itoa(version)
	errs := []error{os.Mkdir(filepath.Join(dir, name), 0o700)}
	for _, key := range keys {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name, key), []byte(name), 0o600))
	}
	return errors.Join(append(errs,
		os.Symlink(name, filepath.Join(dir, "..data_tmp")),
		os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")),
		os.RemoveAll(filepath.Join(dir, "..v"+strconv.Itoa(version-1))),
	)...)
}

func TestReadDirectoryNeverMixesVersionsOfAVolume(t *testing.T) {
	dir, keys := t.TempDir(), strings.Split("abcdefghijklmnop", "")
	setUp(t, publishVersion(dir, 0, keys))
	for _, key := range keys {
		setUp(t, os.Symlink(filepath.Join("..data", key), filepath.Join(dir, key)))
	}
	// Fewer updates than ReadDirectory has attempts, so no schedule makes it give up.
	published := make(chan error, 1)
	go func() {
		var err error
		for version := 1; version <= 90; version++ {
			err = errors.Join(err, publishVersion(dir, version, keys))
		}
		published <- err
	}()
	for last := false; !last && !t.Failed(); {
		last = len(published) > 0
		files, err := inputs.ReadDirectory(dir)
		for _, key := range keys {
			if err != nil || files[key] == nil || string(files[key]) != string(files["a"]) {
				t.Errorf("ReadDirectory = %q, %v, want all keys of one version", files, err)
				break
			}
		}
	}
	setUp(t, <-published)
}
