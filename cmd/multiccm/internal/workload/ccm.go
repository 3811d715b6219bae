package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// stockProgram matches the image or the command of a stock CCM. The chart's guard has the same rule.
var stockProgram = regexp.MustCompile(`cloud-controller-manager|cloud-provider-`)

// Flag is one flag of a command line. One without a value has "true".
type Flag struct{ Name, Value string }

// Flags is a command line, in order.
type Flags []Flag

// FlagsOf reads a container's command line, also if a shell script holds it.
func FlagsOf(container v1.Container) Flags {
	words := slices.Concat(container.Command, container.Args)
	if script := slices.IndexFunc(words, regexp.MustCompile(`^-[a-z]*c$`).MatchString); script >= 0 {
		text := strings.NewReplacer(`"`, "", "'", "", "\\\n", " ").Replace(strings.Join(words[script+1:], " "))
		words = strings.Fields(text)
	}
	var flags Flags
	for i, word := range words {
		if !strings.HasPrefix(word, "-") {
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if !hasValue {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		flags = append(flags, Flag{name, value})
	}
	return flags
}

// Get returns the last value of a flag, or "".
func (f Flags) Get(name string) string {
	for _, flag := range slices.Backward(f) {
		if flag.Name == name {
			return flag.Value
		}
	}
	return ""
}

func (f Flags) isOn(name string, byDefault bool) bool {
	on, err := strconv.ParseBool(f.Get(name))
	return on || err != nil && byDefault
}

// StockCCM is a workload that runs a vendor's CCM.
type StockCCM struct {
	Workload
	Container v1.Container
	Flags     Flags

	// NodeManagers do the work of its node controller, if it is Azure's.
	NodeManagers []Workload
}

// StockCCMs returns those of the workloads that run one, or would if they had pods.
func StockCCMs(all []Workload) []StockCCM {
	var found []StockCCM
	for _, w := range all {
		for _, container := range w.Pod.Containers {
			ccm := StockCCM{Workload: w, Container: container, Flags: FlagsOf(container)}
			program := container.Image + " " + strings.Join(container.Command, " ")
			isCCM := stockProgram.MatchString(program) && !strings.Contains(program, "multiccm")
			if ccm.Provider() == "azure" {
				ccm.NodeManagers = NodeManagers(all)
			}
			if isCCM && ccm.Provider() != "" && ccm.Provider() != "external" {
				found = append(found, ccm)
			}
		}
	}
	return found
}

// Provider returns its --cloud-provider.
func (c StockCCM) Provider() string { return c.Flags.Get("cloud-provider") }

// Elects reports whether it acts only while it holds its Lease.
func (c StockCCM) Elects() bool { return c.Flags.isOn("leader-elect", true) }

// Lease returns the name of the Lease that it holds if it elects.
func (c StockCCM) Lease() types.NamespacedName {
	return types.NamespacedName{
		Namespace: cmp.Or(c.Flags.Get("leader-elect-resource-namespace"), metav1.NamespaceSystem),
		Name:      cmp.Or(c.Flags.Get("leader-elect-resource-name"), "cloud-controller-manager"),
	}
}

// User returns the name under which it deletes Nodes, or "" if a kubeconfig decides that.
func (c StockCCM) User() string {
	switch {
	case c.Flags.isOn("use-service-account-credentials", false):
		return serviceaccount.MakeUsername(metav1.NamespaceSystem, "node-controller")
	case c.Flags.Get("kubeconfig") != "":
		return ""
	}
	return serviceaccount.MakeUsername(c.Namespace, cmp.Or(c.Pod.ServiceAccountName, "default"))
}

// Runs reports whether its flags enable the counterpart of a shard's controller.
func (c StockCCM) Runs(controller shardstatus.Controller) bool {
	names := map[shardstatus.Controller][]string{
		shardstatus.NodeController:      {"cloud-node", "cloud-node-controller"},
		shardstatus.LifecycleController: {"cloud-node-lifecycle", "cloud-node-lifecycle-controller"},
		shardstatus.RouteController:     {"route", "node-route-controller"},
		shardstatus.ServiceController:   {"service", "service-lb-controller"},
		shardstatus.TaggingController:   {"tagging"},
	}[controller]
	if controller == shardstatus.RouteController && !c.Flags.isOn("configure-cloud-routes", true) {
		return false
	}
	given := strings.Split(cmp.Or(c.Flags.Get("controllers"), "*"), ",")
	for _, entry := range given {
		if slices.Contains(names, strings.TrimPrefix(entry, "-")) {
			return !strings.HasPrefix(entry, "-")
		}
	}
	return slices.Contains(given, "*") && controller != shardstatus.TaggingController
}

// Shards returns those that the workload runs, if it is one of multiccm's chart.
func (w Workload) Shards() []sharding.Name {
	if w.Labels["app.kubernetes.io/name"] != "multiccm" {
		return nil
	}
	var shards []sharding.Name
	for name := range strings.SplitSeq(FlagsOf(w.Pod.Containers[0]).Get("enabled-providers"), ",") {
		shards = append(shards, sharding.Name(name))
	}
	return shards
}
