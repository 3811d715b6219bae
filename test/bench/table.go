package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/test/harness/golden"
)

const missedMark = " **missed**"

// table has a column for each contender, and one for the targets.
type table struct {
	title   string
	columns []contender
	rows    []row
}

// row is one line of a table: a measure, or its ratio to a base.
type row struct {
	title string
	measure

	// base is unset for a plain figure. Without baseOf, it is the contender's own.
	base   measure
	baseOf contender

	limits limits

	// only, if set, is the one contender that the row is for.
	only contender
}

// limits are the targets of a row: the most that each contender's median may be.
type limits map[contender]float64

// anyBackend stands for multiccm on each of its backends.
const anyBackend contender = "multiccm"

func atMost(limit float64) limits { return limits{anyBackend: limit} }

func (l limits) of(who contender) (limit float64, has bool) {
	limit, has = l[who]
	if !has && who.isMulticcm() {
		limit, has = l[anyBackend]
	}
	return limit, has
}

// against returns a row that divides a measure by another contender's.
func against(who contender, m measure, l limits) row {
	return row{title: "… against " + string(who), measure: m, base: m, baseOf: who, limits: l}
}

// values returns what a row shows for a contender, and its unit.
func (r *results) values(row row, who contender) ([]float64, string) {
	own := r.samples[row.measure][who]
	switch {
	case row.only != "" && row.only != who, row.baseOf == who:
		return nil, ""
	case row.base == measure{}:
		return own, row.unit
	case row.baseOf == "":
		return ratios(own, r.samples[row.base][who]), "×"
	}
	return ratios(own, r.samples[row.base][row.baseOf]), "×"
}

// tables returns those that have any result.
func (r *results) tables() string {
	var texts []string
	for _, t := range allTables() {
		if text := r.render(t); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

func (r *results) render(t table) string {
	head := []string{t.title}
	for _, who := range t.columns {
		head = append(head, string(who))
	}
	body := ""
	for _, row := range t.rows {
		var cells []string
		for _, who := range t.columns {
			cells = append(cells, r.cell(row, who))
		}
		if strings.Join(cells, "") != "" {
			body += golden.Row(slices.Concat([]string{row.title}, cells, []string{row.target(t.columns)})...)
		}
	}
	if body == "" {
		return ""
	}
	return golden.Head(append(head, "Target")...) + body
}

func (r *results) cell(row row, who contender) string {
	values, unit := r.values(row, who)
	if len(values) == 0 {
		return ""
	}
	text := spread(values, unit)
	if limit, has := row.limits.of(who); has && median(values) > limit {
		text += missedMark
	}
	return text
}

// target lists the different limits, in the order of the columns.
func (r row) target(columns []contender) string {
	var texts []string
	for _, who := range columns {
		if limit, has := r.limits.of(who); has {
			texts = append(texts, fmt.Sprint("≤ ", limit))
		}
	}
	return strings.Join(slices.Compact(texts), ", ")
}
