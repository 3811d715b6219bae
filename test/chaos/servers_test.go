package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
)

// unlistedLabel keeps a Node from the static shard's selector, which fits every other Node.
const unlistedLabel = "example.com/unlisted"

// rack is the static shard's machines. Two of three are listed by UUID and have a BMC, and
// only the selector names the third. The fleet's lock guards it.
type rack struct {
	cluster  *cluster.Cluster
	spare    []*redfishdouble.System
	launched int
}

func newStaticShard(t *testing.T, c *cluster.Cluster) (*shard, *endpoint) {
	t.Helper()
	bmc := redfishdouble.NewForTest(t)
	r := &rack{cluster: c}
	list := "machines:\n"
	for range mostLiveHosts + 2 {
		system := bmc.AddSystem()
		r.spare = append(r.spare, system)
		list += fmt.Sprintf("- {systemUUID: %s, bmc: %s}\n", system.UUID, system.BMC())
	}
	list += fmt.Sprintf("- selector: '!%s'\n", unlistedLabel)
	// The pool is small, so that its podCIDRs are given out again and again.
	args := append(enable(t, static, list), "--pod-cidr=static=10.244.64.0/20", "--node-cidr-mask-size=26")
	return &shard{name: static, args: func(string) []string { return args }, launch: r.launch},
		newEndpoint("BMC", faultproxy.Reply(http.StatusServiceUnavailable, "application/json", "{}"), bmc.Proxy)
}

func (r *rack) launch(ctx context.Context) (*host, error) {
	r.launched++
	name := fmt.Sprint("server-", r.launched)
	nodeIP := fmt.Sprintf("172.30.%d.%d", r.launched/250, r.launched%250+1)
	h := &host{
		machine: machine{owner: static, providerID: "static://" + name, state: running},
		spec:    cluster.NodeSpec{Name: name, Uninitialized: true, Annotations: map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: nodeIP}},
	}
	// No shard deletes such a Node, so the operator does when the machine is retired.
	retire := func() error {
		return r.cluster.Client.CoreV1().Nodes().Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{})
	}
	h.can = map[kind]func() error{destroy: retire}
	if r.launched%3 != 0 {
		if len(r.spare) == 0 {
			return nil, errors.New("the rack has no spare machine")
		}
		system := r.spare[0]
		r.spare = r.spare[1:]
		system.SetPower(redfishdouble.On)
		power := func(state redfishdouble.PowerState) func() error {
			return func() error {
				system.SetPower(state)
				return nil
			}
		}
		h.providerID = "static://" + system.UUID
		h.spec.SystemUUID = system.UUID
		h.can[stop] = power(redfishdouble.Off)
		h.can[revive] = power(redfishdouble.On)
		h.can[destroy] = func() error {
			r.spare = append(r.spare, system)
			return retire()
		}
	}
	h.spec.ProviderID = h.providerID
	return h, nil
}
