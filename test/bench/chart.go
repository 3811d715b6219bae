package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	panelWidth, panelHeight = 440, 150
	labelWidth, barWidth    = 125, 215
	barPitch                = 22
)

// chart draws a panel of bars for each headline measure: the median, with a line for the range.
func (r *results) chart() string {
	panels := []row{
		{title: "1,000 Nodes join at once", measure: measure{readyJoins, 1000, seconds}},
		{title: "Cloud calls for that", measure: measure{readyJoins, 1000, cloudCalls}},
		{title: "One Node joins", measure: measure{singleJoin, 1, milliseconds}},
		{title: "100 dead Nodes are removed", measure: measure{deaths, 100, seconds}},
		{title: "Peak memory for 5,000 Nodes", measure: measure{readyJoins, 5000, peakMemory}},
		{title: "CPU for 5,000 Nodes", measure: measure{readyJoins, 5000, cpuTime}},
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n", 2*panelWidth, (len(panels)+1)/2*panelHeight)
	for i, panel := range panels {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n%s</g>\n", i%2*panelWidth+10, i/2*panelHeight+22, r.panel(panel))
	}
	return svg.String() + "</svg>\n"
}

func (r *results) panel(panel row) string {
	samples, longest := r.samples[panel.measure], 0.0
	for _, values := range samples {
		longest = max(longest, slices.Max(values))
	}
	x := func(value float64) float64 { return labelWidth + barWidth*value/longest }
	svg, y := fmt.Sprintf(`<text font-weight="bold">%s</text>`+"\n", panel.title), 0
	for _, who := range nodeTable().columns {
		values := samples[who]
		if len(values) == 0 {
			continue
		}
		y += barPitch
		colour := "#aab"
		if who.isMulticcm() {
			colour = "#326ce5"
		}
		svg += fmt.Sprintf(`<text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`,
			y, who, labelWidth, y-12, x(median(values))-labelWidth, colour)
		svg += fmt.Sprintf(`<path d="M%.1f %dH%.1f" stroke="#222"/><text x="%.1f" y="%d">%s</text>`+"\n",
			x(slices.Min(values)), y-5, x(slices.Max(values)), x(slices.Max(values))+6, y, figure(median(values))+panel.unit)
	}
	return svg
}
