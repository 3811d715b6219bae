package differential

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fullRun is the number of sequences that `make test-differential` runs, from seed 1.
const fullRun = 100

// stockAnnotations reads the keys from the source of the stock CCM that the tests run.
func stockAnnotations(t *testing.T) (keys []string) {
	t.Helper()
	const module = "k8s.io/cloud-provider-aws"
	dir, err := exec.CommandContext(t.Context(), "go", "-C", "../tools", "list", "-m", "-f", "{{.Dir}}", module).Output()
	must(t, err)
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "pkg/providers/v1/*.go"))
	must(t, err)
	if len(files) == 0 {
		t.Fatalf("the module cache lacks %s: run `go -C test/tools mod download %[1]s`", module)
	}
	constant := regexp.MustCompile(`ServiceAnnotation\w+ += "([^"]+)"`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		for _, match := range constant.FindAllSubmatch(source, -1) {
			keys = append(keys, strings.TrimPrefix(string(match[1]), annotationPrefix))
		}
	}
	slices.Sort(keys)
	return keys
}

func TestTheSequencesSetChangeAndRemoveEveryStockAnnotation(t *testing.T) {
	keys := stockAnnotations(t)
	if diff := cmp.Diff(keys, slices.Sorted(maps.Keys(annotationValues(false)))); diff != "" {
		t.Fatalf("annotations (-stock +generated):\n%s", diff)
	}
	seen := map[annotationChange]bool{}
	for seed := range uint64(fullRun) {
		for _, r := range generate(seed + 1).rounds {
			for _, step := range r.services {
				for _, change := range step.annotationChanges() {
					seen[change] = true
				}
			}
		}
	}
	for _, key := range keys {
		for _, verb := range []string{"set", "change", "remove"} {
			for _, network := range []bool{false, true} {
				if change := (annotationChange{verb, key, network}); !seen[change] {
					t.Errorf("no sequence has %+v", change)
				}
			}
		}
	}
}

func TestEachSequenceIsRepeatableLongEnoughAndHasATakeOver(t *testing.T) {
	actions, interrupted := map[nodeAction]bool{}, map[bool]bool{}
	for seed := uint64(1); seed <= fullRun; seed++ {
		s := generate(seed)
		if !reflect.DeepEqual(s, generate(seed)) {
			t.Errorf("seed %d gives two sequences", seed)
		}
		takeOvers := 0
		for _, r := range s.rounds {
			for _, step := range r.nodes {
				actions[step.action] = true
			}
			if r.takeOver {
				takeOvers++
				interrupted[r.killAt > 0] = true
			}
		}
		if s.steps() < minSteps || takeOvers != 1 {
			t.Errorf("seed %d has %d steps and %d take-overs, want at least %d and 1", seed, s.steps(), takeOvers, minSteps)
		}
	}
	for _, action := range []nodeAction{join, joinByName, relabel, exclude, include, stop, resume, terminate, remove} {
		if !actions[action] {
			t.Errorf("no sequence has the Node step %q", action)
		}
	}
	if !interrupted[true] || !interrupted[false] {
		t.Errorf("take-overs by whether they interrupt: %v, want both kinds", interrupted)
	}
}
