// Package property runs property tests with a fixed seed, so that a run that
// passes once always does. RAPID_SEED and RAPID_CHECKS explore further.
package property

import (
	"flag"
	"os"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var setDefaults = sync.OnceValue(func() error {
	for _, setting := range []struct{ flag, variable, value string }{
		{"rapid.seed", "RAPID_SEED", "1"},
		{"rapid.checks", "RAPID_CHECKS", "5000"},
		{"rapid.nofailfile", "RAPID_NOFAILFILE", "true"},
	} {
		if os.Getenv(setting.variable) != "" {
			continue
		}
		if err := flag.Set(setting.flag, setting.value); err != nil {
			return err
		}
	}
	return nil
})

// Check fails the test if holds fails for any generated case.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := setDefaults(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}
