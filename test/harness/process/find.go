package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Find returns the absolute path of a program. It looks in KUBEBUILDER_ASSETS,
// on PATH, and then where `make tools` installs.
func Find(name string) (string, error) {
	var candidates []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, name))
	}
	candidates = append(candidates, name)
	if root, err := ModuleRoot(); err == nil {
		candidates = append(candidates,
			filepath.Join(root, ".tools", "conda", "bin", name),
			filepath.Join(root, ".tools", "bin", name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s is not in KUBEBUILDER_ASSETS, PATH or .tools: run `make tools`", name)
}

// ModuleRoot returns the nearest directory with a go.mod, at or above the
// working directory.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is not inside a Go module")
		}
		dir = parent
	}
}
