package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/shardstatus"
)

const (
	none     = "<none>"
	fewNames = 3
)

// Text returns the report for a terminal. wide abridges nothing.
func (r Report) Text(wide bool) string {
	sections := []string{r.shardTable(wide)}
	if slices.ContainsFunc(r.Shards, func(s Shard) bool { return s.Services != nil || s.Routes != nil }) {
		sections = append(sections, r.networkTable())
	}
	if slices.ContainsFunc(r.Shards, func(s Shard) bool { return len(s.PodCIDRPools) > 0 }) {
		sections = append(sections, r.poolTable())
	}
	var notes string
	for _, s := range r.Shards {
		for _, note := range s.notes(r.Time, wide) {
			notes += printable.Line(fmt.Sprintf("Shard %s %s", s.Name, note)) + "\n"
		}
	}
	if notes != "" {
		sections = append(sections, notes)
	}
	if len(r.Unowned) > 0 {
		sections = append(sections, r.unownedTable(wide))
	}
	if len(r.Unserved) > 0 {
		sections = append(sections, r.unservedTable(wide))
	}
	return strings.Join(sections, "\n")
}

func (r Report) networkTable() string {
	rows := [][]string{{"SHARD", "SERVICES", "NO ADDRESS", "DELETING", "NODES ROUTED", "UNROUTED"}}
	for _, s := range r.Shards {
		services := []string{"-", "-", "-"}
		if c := s.Services; c != nil {
			services = []string{strconv.Itoa(c.Owned), strconv.Itoa(c.Waiting), strconv.Itoa(c.Deleting)}
		}
		routes := []string{"-", "-"}
		if c := s.Routes; c != nil {
			routes = []string{strconv.Itoa(c.Routed), strconv.Itoa(c.Unrouted)}
		}
		rows = append(rows, slices.Concat([]string{string(s.Name)}, services, routes))
	}
	return printable.Table("", rows)
}

func (r Report) poolTable() string {
	rows := [][]string{{"SHARD", "POD CIDRS FROM"}}
	for _, s := range r.Shards {
		rows = append(rows, []string{string(s.Name), cmp.Or(nodeinfo.JoinCIDRs(s.PodCIDRPools), none)})
	}
	return printable.Table("", rows)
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
func (s Shard) notes(now time.Time, wide bool) []string {
	var notes []string
	if s.idle != "" {
		notes = append(notes, s.idle)
	}
	if s.brake != "" {
		notes = append(notes, "deletes no Node as not found, because "+s.brake)
	}
	for _, p := range s.problems {
		shown := p.Objects
		if !wide {
			shown = shown[:min(1, len(shown))]
		}
		for _, object := range shown {
			age := duration.HumanDuration(max(0, now.Sub(object.Since)))
			notes = append(notes, fmt.Sprintf("reports %s (%d in all) for %s, for %s: %s", p.Reason, p.Count, object.Name, age, object.Message))
		}
	}
	if s.Holder == "" {
		return notes
	}
	for _, name := range slices.Sorted(maps.Keys(s.Health.Endpoints)) {
		if endpoint := s.Health.Endpoints[name]; endpoint.Message != "" {
			notes = append(notes, fmt.Sprintf("cannot use endpoint %s: %s", name, endpoint.Message))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Health.Children)) {
		notes = append(notes, fmt.Sprintf("has a stock CCM for %s, which %s", name, describeChild(s.Health.Children[name])))
	}
	if s.Health.ConfigError != "" {
		notes = append(notes, "keeps its previous configuration: "+s.Health.ConfigError)
	}
	for _, feature := range slices.Sorted(maps.Keys(s.Health.Disabled)) {
		notes = append(notes, fmt.Sprintf("runs without %s: %s", feature, s.Health.Disabled[feature]))
	}
	return notes
}

func describeChild(child shardstatus.ChildHealth) string {
	text := "is down"
	if child.Running {
		text = "runs"
	}
	if child.Restarts > 0 {
		text += fmt.Sprintf("; restarts: %d, the last after it %s", child.Restarts, child.LastExit)
	}
	if child.Refused > 0 {
		text += fmt.Sprintf("; refused requests: %d, the last to %s", child.Refused, child.LastRefused)
	}
	return text
}

func (r Report) unownedTable(wide bool) string {
	rows := [][]string{{"NOT OWNED", "COUNT", "NODES", "WHY"}}
	for _, group := range r.Unowned {
		rows = append(rows, []string{string(group.Reason), strconv.Itoa(len(group.Nodes)), some(group.Nodes, wide), inspect.NodeAdvice(group.Reason).Cause})
	}
	return printable.Table("", rows)
}

func (r Report) unservedTable(wide bool) string {
	rows := [][]string{{"NOT SERVED", "COUNT", "SERVICES", "WHY"}}
	for _, group := range r.Unserved {
		rows = append(rows, []string{string(group.Reason), strconv.Itoa(len(group.Services)), some(group.Services, wide), group.Why})
	}
	return printable.Table("", rows)
}

func some(names []string, wide bool) string {
	if wide {
		return strings.Join(names, ", ")
	}
	return printable.Some(names, fewNames)
}
