package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const (
	stockLease       = "cloud-controller-manager"
	scopesAnnotation = "multiccm.io/scopes"
	healthAnnotation = "multiccm.io/health"

	leadingMetric = "multiccm_shard_leading"
	termsMetric   = "multiccm_shard_terms_total"

	quickRenewals = "--leader-elect-retry-period=200ms"
)

// glacialLeases never run out and are never polled, so only the watch can start a standby's term.
func glacialLeases() []string {
	return []string{"--leader-elect-lease-duration=4h", "--leader-elect-renew-deadline=3h", "--leader-elect-retry-period=1h"}
}

// briefLeases are for a replica that is to lose its Lease. A loaded machine may cost it a term sooner.
func briefLeases() []string {
	return []string{"--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s", quickRenewals}
}

// startAs starts a replica under a name of its own in the audit log, and waits until its caches are warm.
func (w *world) startAs(user string, args ...string) *ccm.CCM {
	w.t.Helper()
	options := w.options(args...)
	options.User = user
	replica := w.startWith(options)
	w.must(replica.WaitReady(w.t.Context()))
	return replica
}

// enableOnly makes the replicas started from now on an installation with these shards.
func (w *world) enableOnly(shards ...string) {
	w.shardArgs = nil
	for _, shard := range shards {
		w.enable(shard)
	}
}

// withShard enables another shard on the same account.
func (c *ec2Cloud) withShard(shard string) *ec2Cloud {
	other := *c
	other.shard = shard
	c.w.configure(shard, other.config())
	c.w.enable(shard)
	return &other
}

// setHolder writes a Lease as a process that takes or releases it would, at the given time.
func (w *world) setHolder(name, holder string, at time.Time) {
	w.t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, holder, at.UTC().Format(metav1.RFC3339Micro))
	_, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(w.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	w.must(err)
}

func (w *world) deleteLease(name string) {
	w.t.Helper()
	w.must(w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

// awaitPublished waits until an annotation of the shard's Lease has the text.
func (w *world) awaitPublished(shard, annotation, text string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s of shard %s has %q", annotation, shard, text), func(ctx context.Context) error {
		lease, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "multiccm-"+shard, metav1.GetOptions{})
		if err == nil && !strings.Contains(lease.Annotations[annotation], text) {
			err = fmt.Errorf("it is %q", lease.Annotations[annotation])
		}
		return err
	})
}

// awaitCount waits until count has reached want.
func (w *world) awaitCount(what string, want int, count func() int) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("there are %d %s", want, what), func(context.Context) error {
		if got := count(); got < want {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

// awaitLeaseRequests waits until the replica has sent n more requests with the verb for the Lease.
func (w *world) awaitLeaseRequests(replica *ccm.CCM, verb, lease string, n int) {
	w.t.Helper()
	count := func() int {
		return len(w.AuditForTest(w.t, cluster.AuditQuery{User: replica.User, Verb: verb, Resource: "leases", Name: lease}))
	}
	w.awaitCount(verb+" requests for Lease "+lease, count()+n, count)
}

// expectOneWriter replays the audit log. Only the last to have taken the Lease may
// write to Nodes, and nobody may take it before it was released or has run out.
func (w *world) expectOneWriter(leaseName string) {
	w.t.Helper()
	var holder string
	var heldUntil time.Time
	for _, write := range w.AuditForTest(w.t, cluster.AuditQuery{}) {
		switch {
		case write.User == cluster.AdminUser:
		case write.Resource == "nodes" && write.User != holder:
			w.t.Errorf("a write during the term of %q: %v", holder, write)
		case write.Resource == "leases" && write.Name == leaseName && write.Code != http.StatusConflict && len(write.Body) > 0:
			var lease coordinationv1.Lease
			w.must(json.Unmarshal(write.Body, &lease))
			if write.User != holder && write.Received.Before(heldUntil) {
				w.t.Errorf("%q holds the Lease for another %v: %v", holder, heldUntil.Sub(write.Received), write)
			}
			// A write that timed out may have taken effect, but the next holder cannot count on that.
			if ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
				heldUntil = time.Time{}
			} else if write.Code == http.StatusOK || write.Code == http.StatusCreated {
				holder, heldUntil = write.User, write.Received.Add(time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second)
			}
		}
	}
}

// expectWritesByOwners checks in the audit log that only its own shard has written to each machine's Node.
func (w *world) expectWritesByOwners(machines ...machine) {
	w.t.Helper()
	owners := map[string]string{}
	for _, m := range machines {
		owners[m.Name] = m.shard
	}
	for _, write := range w.AuditForTest(w.t, cluster.AuditQuery{Resource: "nodes"}) {
		owner, listed := owners[write.Name]
		if listed && write.User != cluster.AdminUser && !strings.HasSuffix(write.UserAgent, " shard/"+owner) {
			w.t.Errorf("%q wrote to a Node of shard %s: %v", write.UserAgent, owner, write)
		}
	}
}
