package child

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A program that is not linked statically is copied with its loader and its libraries,
// into a directory beside it. multiccm's own image has no C library.
const (
	librariesSuffix = ".libraries"
	loaderName      = "loader"
)

// Copy copies a program from the running container's image, so that it runs in another image.
func Copy(from, to string) error {
	program, err := elf.Open(from)
	if err != nil {
		return fmt.Errorf("%s is no Linux program: %w", from, err)
	}
	defer program.Close()
	if err := os.RemoveAll(to + librariesSuffix); err != nil {
		return err
	}
	if at := slices.IndexFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }); at >= 0 {
		loader, err := io.ReadAll(program.Progs[at].Open())
		if err == nil {
			err = copyLibraries(from, strings.TrimRight(string(loader), "\x00"), to+librariesSuffix)
		}
		if err != nil {
			return fmt.Errorf("copying the libraries of %s: %w", from, err)
		}
	}
	return copyFile(from, to)
}

// copyLibraries looks for them beside the loader, which is where the C library's own are.
func copyLibraries(program, loader, directory string) error {
	loader, err := filepath.EvalSymlinks(loader)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(directory, 0o755), copyFile(loader, filepath.Join(directory, loaderName))); err != nil {
		return err
	}
	files := []string{program}
	for i := 0; i < len(files); i++ {
		names, err := librariesOf(files[i])
		if err != nil {
			return err
		}
		for _, name := range names {
			library := filepath.Join(filepath.Dir(loader), filepath.Base(name))
			if slices.Contains(files, library) {
				continue
			}
			files = append(files, library)
			if err := copyFile(library, filepath.Join(directory, filepath.Base(name))); err != nil {
				return err
			}
		}
	}
	return nil
}

func librariesOf(path string) ([]string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ImportedLibraries()
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// withOwnLibraries returns the command that runs a program which Copy has made.
func withOwnLibraries(command []string) []string {
	directory := command[0] + librariesSuffix
	loader := filepath.Join(directory, loaderName)
	if _, err := os.Stat(loader); err != nil {
		return command
	}
	return append([]string{loader, "--library-path", directory}, command...)
}
