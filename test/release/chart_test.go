// Package release checks what ships beside the binary: what the chart renders,
// its alerts, and the inputs of the image and of make dist. The installed chart
// and binary are run by test/e2e.
package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/test/harness/process"
)

const (
	root      = "../.."
	chart     = root + "/charts/multiccm"
	namespace = "cloud"
	// fullName is the release's name, and therefore that of its Service and its job.
	fullName = "edge-multiccm"

	withMonitor = "--set=metrics.serviceMonitor.enabled=true"
	withRules   = "--set=metrics.prometheusRule.enabled=true"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs a program that must succeed, and returns its standard output.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	p, err := process.Run(t.Context(), process.Options{Path: program, Args: args})
	must(t, err)
	if p.ExitCode() != 0 {
		t.Fatalf("%s %s: exit code %d\n%s", program, strings.Join(args, " "), p.ExitCode(), p.Output())
	}
	return p.Stdout()
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// rendering holds the chart's documents by KIND/NAME.
type rendering map[string][]byte

func templateArgs(flags ...string) []string {
	return append([]string{"template", fullName, chart, "--namespace=" + namespace, "--values=testdata/values.yaml"}, flags...)
}

func render(t *testing.T, flags ...string) rendering {
	t.Helper()
	return split(t, run(t, "helm", templateArgs(flags...)...))
}

// split takes apart the output of helm template.
func split(t *testing.T, output string) rendering {
	t.Helper()
	documents := rendering{}
	for document := range strings.SplitSeq(output, "\n---\n") {
		var object unstructured.Unstructured
		must(t, yaml.Unmarshal([]byte(document), &object.Object))
		documents[object.GetKind()+"/"+object.GetName()] = []byte(document)
	}
	return documents
}

func decode[T any](t *testing.T, documents rendering, key string) (object T) {
	t.Helper()
	if documents[key] == nil {
		t.Fatalf("the chart renders no %s", key)
	}
	must(t, yaml.Unmarshal(documents[key], &object))
	return object
}
