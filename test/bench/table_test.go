package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func sampleResults() *results {
	r := &results{}
	for who, times := range map[contender][]float64{floor: {4, 5, 8}, onAWS: {5, 6, 8}, onVSphere: {6, 10, 8}} {
		for _, elapsed := range times {
			r.add(who, measure{readyJoins, 1000, seconds}, elapsed)
		}
	}
	r.add(onAWS, measure{readyJoins, 10000, seconds}, 66)
	r.add(onVSphere, measure{readyJoins, 10000, seconds}, 104)
	r.add(onAWS, measure{readyJoins, 1000, cloudCalls}, 21)
	r.add(onVSphere, measure{readyJoins, 1000, cloudCalls}, 21)
	return r
}

func TestTheTableDividesRoundByRoundAndMarksAMiss(t *testing.T) {
	table := sampleResults().tables()
	for _, want := range []string{
		"| 1,000 Ready Nodes join at once | 5 s (4–8) |  |  |  | 6 s (5–8) | 8 s (6–10) |  |  |\n",
		"| … against floor |  |  |  |  | 1.20× (1–1.25) | 1.50× (1–2) **missed** |  | ≤ 1.25 |\n",
		"| … cloud calls, from the start |  |  |  |  | 21 **missed** | 21 |  | ≤ 20, ≤ 40 |\n",
		"| 10,000 Ready Nodes against 1,000: time | 11× | 13× **missed** |  |  | ≤ 12 |\n",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("the table lacks %q:\n%s", want, table)
		}
	}
	if strings.Contains(table, "SIGTERM") {
		t.Errorf("the table has a row that was not measured:\n%s", table)
	}
}

func TestPublishingReplacesOnlyTheLastRun(t *testing.T) {
	dir := t.TempDir()
	page := filepath.Join(dir, "performance.md")
	if err := os.WriteFile(page, []byte("head\n"+beginMark+"old\n"+endMark+"tail\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := publish(dir, "new\n", sampleResults().chart()); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(page); string(got) != "head\n"+beginMark+"\nnew\n\n"+endMark+"tail\n" {
		t.Errorf("the page is %q", got)
	}
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	chart, _ := os.ReadFile(filepath.Join(dir, "performance.svg"))
	if err := xml.Unmarshal(chart, &svg); err != nil || !strings.Contains(strings.Join(svg.Texts, "|"), "multiccm, AWS|6 s") {
		t.Errorf("the chart has the texts %q: %v", svg.Texts, err)
	}
}
