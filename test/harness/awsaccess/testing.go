package awsaccess

import (
	"os"
	"strings"
	"testing"
)

// Setenv makes Env the test process's only AWS settings until the test ends.
func (a Access) Setenv(t testing.TB) {
	t.Helper()
	for _, entry := range os.Environ() {
		if key, _, _ := strings.Cut(entry, "="); strings.HasPrefix(key, "AWS_") {
			Unsetenv(t, key)
		}
	}
	for _, entry := range a.Env() {
		key, value, _ := strings.Cut(entry, "=")
		t.Setenv(key, value)
	}
}

// Unsetenv removes variables until the test ends.
func Unsetenv(t testing.TB, keys ...string) {
	t.Helper()
	for _, key := range keys {
		t.Setenv(key, "")
		if err := os.Unsetenv(key); err != nil {
			t.Fatal(err)
		}
	}
}
