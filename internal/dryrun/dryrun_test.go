package dryrun

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPrintMakesNoChangeAndPrintsEachOnce(t *testing.T) {
	var plan strings.Builder
	apply := Print("sky", &plan).For(t.Context(), "node/a")
	for range 2 {
		err := apply("delete the Node", func() error {
			t.Error("the change was made")
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, want := plan.String(), "sky node/a: would delete the Node\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASimulatedWriteLastsUntilTheRealNodeChanges(t *testing.T) {
	actual := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", ResourceVersion: "1"}}
	nodes := NewNodes(func(string) *v1.Node { return actual })
	events := 0
	nodes.Watch(func(_, _ *v1.Node) { events++ })

	nodes.Write(actual, func(*v1.Node) *v1.Node { return nil })
	actual = actual.DeepCopy()
	actual.ResourceVersion = "2"
	if got := nodes.Get("a"); got != nil || events != 1 {
		t.Errorf("after a deletion and a heartbeat, got %v and %d events", got, events)
	}

	actual = actual.DeepCopy()
	actual.Labels = map[string]string{"pool": "a"}
	if got := nodes.Get("a"); got != actual {
		t.Errorf("after a real change, got %v", got)
	}
}
