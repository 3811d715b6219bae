package release

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// figureCell matches a table's cell that holds a number, perhaps with a unit and a range.
var figureCell = regexp.MustCompile(`^ ([\d.,]+(?: s| ms| MiB)?) (?:\(.*\) )?$`)

// The benchmark writes the performance page, and a person copies from it into the README.
func TestTheREADMEQuotesTheCurrentBenchmark(t *testing.T) {
	readme, err := os.ReadFile(root + "/README.md")
	must(t, err)
	page, err := os.ReadFile(root + "/docs/concepts/performance.md")
	must(t, err)
	_, speed, _ := strings.Cut(string(readme), "\n## Speed\n")
	speed, _, _ = strings.Cut(speed, "\n## ")
	quoted := figuresIn(speed)
	if len(quoted) == 0 {
		t.Fatal("found no figure under the README's heading Speed")
	}
	measured := figuresIn(string(page))
	for figure := range quoted {
		if !measured[figure] {
			t.Errorf("the README gives %s, and the performance page does not", figure)
		}
	}
}

func figuresIn(markdown string) map[string]bool {
	figures := map[string]bool{}
	for cell := range strings.SplitSeq(markdown, "|") {
		if match := figureCell.FindStringSubmatch(cell); match != nil {
			figures[strings.ReplaceAll(match[1], ",", "")] = true
		}
	}
	return figures
}
