package config

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/internal/nodeinfo"
)

const labelValueForm = `at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`

func (l *loader) labelValue(key, value string) string {
	if len(validation.IsValidLabelValue(value)) > 0 {
		l.report.Faultf(key, "must be a label value: %s", labelValueForm)
	}
	return value
}

func (l *loader) checkLabel(e *Entry, label string) {
	key := e.key + ".labels"
	switch {
	case len(validation.IsQualifiedName(label)) > 0:
		l.report.Faultf(key, "%.80q must be a label's key, such as example.com/gpu", label)
	case len(validation.IsValidLabelValue(e.Labels[label])) > 0:
		l.report.Faultf(key, "the value of %s must be %s", label, labelValueForm)
	case nodeinfo.LabelIn(label, "multiccm.io"):
		l.report.Faultf(key, "%s is one of multiccm's own labels, which the list cannot set", label)
	case restricted(label) && kubeletCanMatch(e):
		l.report.Faultf(key, "%s is a label that a kubelet may not give itself, but any kubelet can make its Node match this entry. "+
			"List the machine by name, or select it by a label under %s", label, v1.LabelNamespaceNodeRestriction)
	}
}

// restricted reports whether clusters rely on a kubelet being unable to set a label.
func restricted(label string) bool {
	return nodeinfo.LabelIn(label, v1.LabelNamespaceNodeRestriction) || nodeinfo.LabelIn(label, "node-role.kubernetes.io")
}

// kubeletCanMatch reports whether the entry goes only by what a kubelet writes
// itself. A Node's name is not among that: it is bound to the kubelet's credentials.
func kubeletCanMatch(e *Entry) bool {
	if e.selector == nil {
		return !e.UUID.IsZero()
	}
	requirements, _ := e.selector.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		needsLabel := !slices.Contains([]selection.Operator{selection.DoesNotExist, selection.NotEquals, selection.NotIn}, r.Operator())
		return needsLabel && restricted(r.Key())
	})
}

func (l *loader) taints(key string, written []string) []v1.Taint {
	var taints []v1.Taint
	for i, text := range written {
		taint, valid := parseTaint(text)
		switch {
		case !valid:
			l.report.Faultf(key, "item %d must be KEY=VALUE:EFFECT or KEY:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute", i+1)
		case nodeinfo.LabelIn(taint.Key, "node.kubernetes.io"), nodeinfo.LabelIn(taint.Key, "cloudprovider.kubernetes.io"):
			l.report.Faultf(key, "%s is a taint that controllers set and lift", taint.Key)
		case slices.ContainsFunc(taints, func(other v1.Taint) bool { return other.MatchTaint(&taint) }):
			l.report.Faultf(key, "item %d has the key and the effect of an earlier one", i+1)
		default:
			taints = append(taints, taint)
		}
	}
	return taints
}

// parseTaint reads the form that kubectl taint takes.
func parseTaint(text string) (_ v1.Taint, valid bool) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := v1.Taint{Key: key, Value: value, Effect: v1.TaintEffect(effect)}
	effects := []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute}
	return taint, slices.Contains(effects, taint.Effect) && len(validation.IsQualifiedName(key)) == 0 && len(validation.IsValidLabelValue(value)) == 0
}
