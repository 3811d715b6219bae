package doctor_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/test/harness/golden"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestTheOutputIsCurrent(t *testing.T) {
	s := scenario{
		shards: []snapshot.Shard{{Name: "acme", Health: shardstatus.Health{ConfigError: "acme.conf: line 2: a fault\nacme.conf: line 5: another"}}},
		nodes:  []*v1.Node{selfAddressed("laptop")},
		input:  doctor.Input{Unread: []error{errors.New("listing Services: forbidden")}},
	}
	for _, name := range strings.Fields("a b c d e f g") {
		s.nodes = append(s.nodes, tainted(name, "kind://"+name))
	}
	report := s.diagnose()

	const testdata = "cmd/multiccm/internal/inspect/doctor/testdata/"
	golden.ExpectJSON(t, testdata+"report.json", report)
	golden.Expect(t, testdata+"report.txt", report.Text(false))
	if wide := report.Text(true); !strings.Contains(wide, "node/g") {
		t.Errorf("-o wide leaves out a Node:\n%s", wide)
	}
}

func TestAnEmptyReportHasAnEmptyList(t *testing.T) {
	got, err := json.Marshal(scenario{}.diagnose())
	if want := `{"findings":[]}`; err != nil || string(got) != want {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}
}

func TestTextFromTheClusterCannotControlTheTerminal(t *testing.T) {
	report := scenario{shards: []snapshot.Shard{{Name: "acme", Health: shardstatus.Health{ConfigError: "before\x1b[2Jafter"}}}}.diagnose()
	if text := report.Text(false); strings.Contains(text, "\x1b") || !strings.Contains(text, "after") {
		t.Errorf("the report is %q", text)
	}
}
