package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/printable"
)

const (
	none     = "<none>"
	fewNodes = 3
)

// Text returns the report for a terminal. wide abridges nothing.
func (r Report) Text(wide bool) string {
	sections := []string{r.shardTable(wide)}
	var notes string
	for _, s := range r.Shards {
		for _, note := range s.notes() {
			notes += printable.Line(fmt.Sprintf("Shard %s %s", s.Name, note)) + "\n"
		}
	}
	if notes != "" {
		sections = append(sections, notes)
	}
	if len(r.Unowned) > 0 {
		sections = append(sections, r.unownedTable(wide))
	}
	return strings.Join(sections, "\n")
}

func (r Report) shardTable(wide bool) string {
	if len(r.Shards) == 0 {
		return printable.Line(fmt.Sprintf("No shard has a Lease in %s. If they are elsewhere, give --leader-elect-resource-namespace.", r.LeaseNamespace)) + "\n"
	}
	rows := [][]string{{"SHARD", "SCOPE", "HOLDER", "RENEWED", "BACKEND", "OWNED", "WAITING", "STOPPED", "MISSING", "BRAKE"}}
	if wide {
		rows[0] = append(rows[0], "CONTROLLERS", "SELECTOR")
	}
	for _, s := range r.Shards {
		holder, renewed, brake := s.Holder, "never", "off"
		if !wide {
			holder, _, _ = strings.Cut(holder, "_") // The rest tells replicas on one host apart.
		}
		if !s.Renewed.IsZero() {
			renewed = duration.HumanDuration(max(0, r.Time.Sub(s.Renewed))) + " ago"
		}
		if s.Brake {
			brake = "on"
		}
		row := []string{
			string(s.Name), cmp.Or(strings.Join(s.Scopes, ","), none), cmp.Or(holder, none), renewed, string(s.Backend),
			strconv.Itoa(s.Nodes.Owned), strconv.Itoa(s.Nodes.Waiting), strconv.Itoa(s.Nodes.Stopped), strconv.Itoa(s.Nodes.Missing), brake,
		}
		if wide {
			row = append(row, cmp.Or(s.controllers(), none), cmp.Or(s.Selector, none))
		}
		rows = append(rows, row)
	}
	return printable.Table("", rows)
}

func (s Shard) controllers() string {
	var names []string
	for _, controller := range s.Health.ControllerConfig.Controllers {
		names = append(names, string(controller))
	}
	return strings.Join(names, ",")
}

// notes says what is amiss with a shard.
func (s Shard) notes() []string {
	var notes []string
	if s.idle != "" {
		notes = append(notes, s.idle)
	}
	if s.Holder == "" {
		return notes
	}
	for _, name := range slices.Sorted(maps.Keys(s.Health.Endpoints)) {
		if endpoint := s.Health.Endpoints[name]; endpoint.Message != "" {
			notes = append(notes, fmt.Sprintf("cannot use endpoint %s: %s", name, endpoint.Message))
		}
	}
	if s.Health.ConfigError != "" {
		notes = append(notes, "keeps its previous configuration: "+s.Health.ConfigError)
	}
	for _, feature := range slices.Sorted(maps.Keys(s.Health.Disabled)) {
		notes = append(notes, fmt.Sprintf("runs without %s: %s", feature, s.Health.Disabled[feature]))
	}
	return notes
}

func (r Report) unownedTable(wide bool) string {
	rows := [][]string{{"NOT OWNED", "COUNT", "NODES", "WHY"}}
	for _, group := range r.Unowned {
		names := printable.Some(group.Nodes, fewNodes)
		if wide {
			names = strings.Join(group.Nodes, ", ")
		}
		rows = append(rows, []string{string(group.Reason), strconv.Itoa(len(group.Nodes)), names, inspect.NodeAdvice(group.Reason).Cause})
	}
	return printable.Table("", rows)
}
