package e2e

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

const (
	receiptLabel = "k8s.io/cloud-provider-aws"

	// blueTags sorts differently by key than by KEY=VALUE, which the receipt goes by.
	blueTags    = "team=blue,team-size=3"
	blueReceipt = "5a6e9a5181fcf86432c55e436317fa59"
)

func taggingArgs(tags string) []string {
	return []string{"--controllers=*,tagging", "--resources=instance", "--tags=" + tags, "--configure-cloud-routes=false"}
}

func hasReceipt(want string) condition {
	return func(node *v1.Node) error {
		if got := node.Labels[receiptLabel]; got != want {
			return fmt.Errorf("its label %s is %q, want %q", receiptLabel, got, want)
		}
		return nil
	}
}

// awaitTags waits until the instance has its cluster's tag, those of a --tags value, and no other.
func (c *motoCloud) awaitTags(host awsaccess.Host, tags string) {
	c.w.t.Helper()
	want := map[string]string{c.ClusterTag(): "owned"}
	for pair := range strings.SplitSeq(tags, ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			want[key] = value
		}
	}
	c.w.eventually(fmt.Sprintf("%s has the tags %v", host.ID, want), func(ctx context.Context) error {
		got := map[string]string{}
		for _, tag := range c.instance(ctx, host.ID).Tags {
			got[*tag.Key] = *tag.Value
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("it has %v", got)
		}
		return nil
	})
}

func namesInstance(host awsaccess.Host) func(faultproxy.Call) bool {
	return func(call faultproxy.Call) bool { return bytes.Contains(call.Body, []byte(host.ID)) }
}

func TestTaggingFollowsTheShardsOwnNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, vsphere := w.addMoto("aws"), w.addVCenter("vsphere")
	plain := moto.InstanceOptions{}
	deleted, released, refused := c.joinInstance(plain), c.joinInstance(plain), c.joinInstance(plain)
	ignored := c.create(plain)
	w.join(cluster.NodeSpec{Name: "ignored", ProviderID: ignored.ProviderID(), Labels: map[string]string{"multiccm.io/ignore": "true"}})
	denied := faultproxy.EC2Error(http.StatusForbidden, "UnauthorizedOperation", "Not this one.")
	refusal := c.Proxy.Add(faultproxy.Rule{Operation: "CreateTags", Match: namesInstance(refused), Fault: denied})

	replica := w.start(taggingArgs(blueTags)...)
	vm := w.addNode(vsphere)
	for _, host := range []awsaccess.Host{deleted, released} {
		w.awaitNode(host.PrivateDNSName, hasReceipt(blueReceipt))
		c.awaitTags(host, blueTags)
	}
	w.awaitEvent("Node", refused.PrivateDNSName, "TaggingFailed", "UnauthorizedOperation")
	w.awaitNode(refused.PrivateDNSName, hasReceipt(""))
	refusal.Remove()
	w.awaitNode(refused.PrivateDNSName, hasReceipt(blueReceipt))
	c.awaitTags(refused, blueTags)

	optOut := []byte(`{"metadata":{"labels":{"multiccm.io/ignore":"true"}}}`)
	_, err := w.Client.CoreV1().Nodes().Patch(t.Context(), released.PrivateDNSName, types.MergePatchType, optOut, metav1.PatchOptions{})
	w.must(err)
	w.removeNode(released.PrivateDNSName)
	failure := c.Proxy.Add(faultproxy.Rule{Operation: "DeleteTags", Count: 1, Fault: denied})
	w.removeNode(deleted.PrivateDNSName)
	c.awaitTags(deleted, "")
	if failure.Hits() != 1 || slices.ContainsFunc(c.Proxy.Calls("DeleteTags"), namesInstance(released)) {
		t.Errorf("want a retry for %s, and no untagging of %s: %q", deleted.ID, released.ID, c.changes())
	}
	c.awaitTags(released, blueTags)
	c.awaitTags(ignored, "")
	w.awaitNode(vm.Name, hasReceipt(""))
	w.expectUntouched(replica, "ignored")

	w.restart(replica, taggingArgs("team=red")...)
	c.awaitTags(refused, "team=red,team-size=3")
}

func TestTaggingSkipsWhatTheStockCCMTagged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.addMoto("aws")
	old := c.joinInstance(moto.InstanceOptions{})
	stock := w.startStockOn(c, taggingArgs(blueTags)...)
	w.awaitNode(old.PrivateDNSName, hasReceipt(blueReceipt))
	stock.Close()

	c.Proxy.ResetCalls()
	w.start(taggingArgs(blueTags)...)
	w.awaitNode(old.PrivateDNSName, initializedBy("aws"))
	control := c.joinInstance(moto.InstanceOptions{})
	w.awaitNode(control.PrivateDNSName, hasReceipt(blueReceipt))
	if changes := c.changes(); len(changes) != 1 || strings.Contains(changes[0], old.ID) {
		t.Errorf("mutating calls %q, want one, for %s alone", changes, control.ID)
	}

	w.removeNode(old.PrivateDNSName)
	c.awaitTags(old, "")
}
