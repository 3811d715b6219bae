package release

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/internal/metrics"
)

type ruleFile struct {
	Groups []struct{ Rules []rule }
}

type rule struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

// renderRules returns the chart's rules, and a file that holds all of their fields.
func renderRules(t *testing.T) (rules []rule, path string) {
	t.Helper()
	documents := render(t, withRules)
	for _, group := range decode[struct{ Spec ruleFile }](t, documents, rulesKey).Spec.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("the chart renders no rule")
	}
	return rules, writeFile(t, decode[struct{ Spec json.RawMessage }](t, documents, rulesKey).Spec)
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	_, path := renderRules(t)
	run(t, "promtool", "check", "rules", path, root+"/charts/multiccm/alerts/rules.yaml")
}

func TestRulesNameOnlyMetricsAndLabelsThatExist(t *testing.T) {
	labelsOf := map[string][]string{}
	for _, metric := range metrics.Describe() {
		labelsOf[metric.Name] = metric.Labels
	}
	var (
		quoted   = regexp.MustCompile(`"[^"]*"|\[\d+m\]`)
		word     = regexp.MustCompile(`[A-Za-z_][\w:]*`)
		template = regexp.MustCompile(`\$labels\.(\w+)`)
		promQL   = []string{"absent", "by", "increase", "max", "min", "on", "unless"}
	)
	rules, _ := renderRules(t)
	for _, r := range rules {
		words := word.FindAllString(quoted.ReplaceAllString(r.Expr, ""), -1)
		known := append([]string{"namespace", "job"}, promQL...)
		for _, name := range words {
			if labels, isMetric := labelsOf[name]; isMetric {
				known = append(append(known, name), labels...)
			}
		}
		for _, name := range words {
			if !slices.Contains(known, name) {
				t.Errorf("%s: %s is neither a metric nor a label of the rule's metrics", r.Alert, name)
			}
		}
		for _, match := range template.FindAllStringSubmatch(r.Annotations["description"], -1) {
			if !slices.Contains(words, match[1]) {
				t.Errorf("%s: the description uses the label %s, which the expression drops", r.Alert, match[1])
			}
		}
	}
}

func TestEveryAlertIsDocumented(t *testing.T) {
	page, err := os.ReadFile(root + "/docs/guides/monitoring.md")
	must(t, err)
	rules, _ := renderRules(t)
	for _, r := range rules {
		if heading := "### " + r.Alert + "\n\nSeverity " + r.Labels["severity"] + ", after " + r.For + "."; !strings.Contains(string(page), heading) {
			t.Errorf("docs/guides/monitoring.md lacks %q", heading)
		}
	}
}
