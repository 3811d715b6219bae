package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/test/harness/golden"
)

// row is one line of the table: a measure, or its ratio to a base.
type row struct {
	title string
	measure

	// base is unset for a plain figure. Without baseOf, it is the contender's own, and the ratio is per Node.
	base   measure
	baseOf contender

	// limits are multiccm's targets, on AWS and on vSphere.
	limits []float64

	// only, if set, is the one contender that the row is for.
	only contender
}

func both(limit float64) []float64 { return []float64{limit, limit} }

func rows() []row {
	burst := measure{burstTime, 1000}
	perNode := func(title string, q quantity) row {
		return row{title: "… " + title + " per Node, against 1,000", measure: measure{q, 10000}, base: measure{q, 1000}, limits: both(1.3)}
	}
	against := func(who contender, m measure, limits []float64) row {
		return row{title: "… against " + string(who), measure: m, base: m, baseOf: who, limits: limits}
	}
	return []row{
		{title: "1,000 Nodes join at once", measure: burst},
		against(floor, burst, both(1.25)),
		against(tuned, burst, both(1)),
		{title: "… behind the gateway, against the same CCM alone", measure: burst, base: burst, baseOf: tuned, limits: both(1.1), only: asChild},
		{title: "… share of the cores that the API server and etcd used", measure: measure{serverShare, 1000}},
		{title: "… cloud calls, from the start", measure: measure{cloudCalls, 1000}, limits: []float64{20, 50}},
		{title: "One Node joins", measure: measure{singleTime, 1000}},
		against(tuned, measure{singleTime, 1000}, both(0.4)),
		{title: "100 dead Nodes are removed, from NotReady", measure: measure{buryTime, 1000}},
		{title: "… against the floor of 1,000", measure: measure{buryTime, 1000}, base: burst, baseOf: floor, limits: both(0.25)},
		{title: "5,000 Nodes join at once", measure: measure{burstTime, 5000}},
		against(floor, measure{burstTime, 5000}, nil),
		{title: "Peak memory for 5,000", measure: measure{peakMemory, 5000}},
		against(tuned, measure{peakMemory, 5000}, both(0.6)),
		{title: "CPU for 5,000", measure: measure{cpuTime, 5000}},
		against(tuned, measure{cpuTime, 5000}, both(0.6)),
		{title: "10,000 Nodes join at once", measure: measure{burstTime, 10000}},
		perNode("time", burstTime), perNode("CPU", cpuTime), perNode("memory", peakMemory),
		{title: "Peak memory, 100 Nodes among 20,000 VMs", measure: measure{peakMemory, 100}},
		{title: "From SIGTERM until the standby has initialised a Node", measure: measure{afterTerm, 100}, limits: both(1)},
		{title: "The same from SIGKILL", measure: measure{afterKill, 100}, limits: both(16)},
		{title: "Cloud calls in an idle hour, 1,000 Nodes", measure: measure{idleCalls, 1000}},
		{title: "… renewals of the Lease", measure: measure{idleRenewals, 1000}},
		{title: "… other writes", measure: measure{idleWrites, 1000}, limits: both(0)},
	}
}

// values returns what a row shows for a contender, and its unit.
func (r *results) values(row row, who contender) ([]float64, string) {
	own := r.samples[row.measure][who]
	switch {
	case row.only != "" && row.only != who:
		return nil, ""
	case row.base == measure{}:
		return own, row.unit
	case row.baseOf == "":
		return ratios(own, r.samples[row.base][who], float64(row.base.nodes)/float64(row.nodes)), "×"
	case row.baseOf == who:
		return nil, ""
	}
	return ratios(own, r.samples[row.base][row.baseOf], 1), "×"
}

func columns() []contender {
	return []contender{floor, stock, tuned, asChild, onAWS, onVSphere, onStatic}
}

// table returns the tables that have any result.
func (r *results) table() string {
	tables := []string{r.tableOf(columns(), rows()), r.tableOf(cloudColumns(), cloudRows())}
	return strings.Join(slices.DeleteFunc(tables, func(table string) bool { return table == "" }), "\n")
}

func (r *results) tableOf(columns []contender, rows []row) string {
	head := []string{""}
	for _, who := range columns {
		head = append(head, string(who))
	}
	table := ""
	for _, row := range rows {
		var cells []string
		for _, who := range columns {
			cells = append(cells, r.cell(row, who))
		}
		if strings.Join(cells, "") != "" {
			table += golden.Row(slices.Concat([]string{row.title}, cells, []string{row.target()})...)
		}
	}
	if table == "" {
		return ""
	}
	return golden.Head(append(head, "Target")...) + table
}

func (r *results) cell(row row, who contender) string {
	values, unit := r.values(row, who)
	if len(values) == 0 {
		return ""
	}
	text := spread(values, unit)
	if limit, has := row.limitOf(who); has && median(values) > limit {
		text += " **missed**"
	}
	return text
}

// limitOf returns a contender's target. One that the clouds share holds for all of multiccm.
func (r row) limitOf(who contender) (limit float64, has bool) {
	switch {
	case r.limits == nil || !who.isMulticcm() && who != r.only:
		return 0, false
	case who == onVSphere:
		return r.limits[1], true
	}
	return r.limits[0], who == onAWS || r.limits[0] == r.limits[1]
}

func (r row) target() string {
	switch {
	case r.limits == nil:
		return ""
	case r.limits[0] == r.limits[1]:
		return fmt.Sprint("≤ ", r.limits[0])
	}
	return fmt.Sprintf("≤ %v, ≤ %v", r.limits[0], r.limits[1])
}
