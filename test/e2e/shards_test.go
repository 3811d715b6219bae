package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func inScope(scope string) condition {
	return func(node *v1.Node) error {
		if got := node.Annotations[scopeAnnotation]; got != scope {
			return fmt.Errorf("its scope is %q, want %q", got, scope)
		}
		return nil
	}
}

type scopedCloud interface {
	cloud
	Scope() string
}

// twoAccounts returns shards in one region. The first has a file of keys, and
// credentials returns the lines that give the second its own.
func twoAccounts(credentials func(one, two *ec2Cloud) []string) func(*world) [2]scopedCloud {
	return func(w *world) [2]scopedCloud {
		one := w.addEC2("aws-one", "us-east-1")
		two := one.withShard("aws-two")
		two.Account = one.server.Account("222222222222")
		w.configure(two.shard, two.Config(credentials(one, two)...))
		return [2]scopedCloud{one, two}
	}
}

func TestShardsOfOneTypeKeepToTheirOwnNodes(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, kind string
		add        func(*world) [2]scopedCloud
	}{
		{"two regions", "aws", func(w *world) [2]scopedCloud {
			return [2]scopedCloud{w.addEC2("aws-one", "us-east-1"), w.addEC2("aws-two", "us-west-2")}
		}},
		{"two accounts with a file and a profile", "aws", twoAccounts(func(one, two *ec2Cloud) []string {
			shared := two.w.writeFile("shared", one.CredentialsFile("")+two.CredentialsFile("two"))
			two.w.env = append(two.w.env, "AWS_SHARED_CREDENTIALS_FILE="+shared)
			return []string{"Profile = two"}
		})},
		{"two accounts with a file and a role", "aws", twoAccounts(func(one, two *ec2Cloud) []string {
			return []string{"CredentialsFile = " + two.useKeysOf(one.Account), "RoleARN = " + two.AddRole("ccm")}
		})},
		{"two vCenters", "vsphere", func(w *world) [2]scopedCloud {
			return [2]scopedCloud{w.addVCenter("vsphere-one"), w.addVCenter("vsphere-two")}
		}},
	} {
		one, two := tc.kind+"-one", tc.kind+"-two"
		for layout, installations := range map[string][][]string{"in one process": {{one, two}}, "in two installations": {{one}, {two}}} {
			t.Run(tc.name+" "+layout, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				clouds := tc.add(w)
				for _, shards := range installations {
					w.enableOnly(shards...)
					w.start(noBrake)
				}
				w.expectSeparation(clouds, one, two)
			})
		}
	}
}

// expectSeparation gives each shard a live Node that is not Ready, which the other cannot find, and a dead one.
func (w *world) expectSeparation(clouds [2]scopedCloud, shards ...string) {
	w.t.Helper()
	var live, dead []machine
	for i, c := range clouds {
		w.awaitPublished(shards[i], scopesAnnotation, c.Scope())
		for _, group := range []*[]machine{&live, &dead} {
			m := c.launch()
			m.Name, m.NotReady = fmt.Sprintf("%s-%d", m.shard, len(live)+len(dead)), true
			w.awaitNode(w.join(m.NodeSpec), initializedBy(m.shard), inScope(c.Scope()))
			*group = append(*group, m)
		}
	}
	for _, m := range dead {
		m.terminate()
	}
	for i := range clouds {
		w.awaitDeleted(dead[i].Name)
		w.awaitNode(live[i].Name, initializedBy(shards[i]), markedMissing(false))
	}
	w.expectWritesByOwners(append(live, dead...)...)
}

// runAdvice runs the kubectl command at the end of the shard's ScopeMismatch Event.
func (w *world) runAdvice(shard string) {
	w.t.Helper()
	events, err := w.Events(w.t.Context(), "Lease", "multiccm-"+shard)
	w.must(err)
	kubeconfig, err := w.Kubeconfig(cluster.User{Name: cluster.AdminUser, Admin: true})
	w.must(err)
	for _, event := range events {
		if _, command, found := strings.Cut(event.Message, "kubectl "); found && event.Reason == "ScopeMismatch" {
			args := append(strings.Fields(command), "--kubeconfig="+kubeconfig, "--cache-dir="+w.t.TempDir())
			run, err := process.Run(w.t.Context(), process.Options{Name: "kubectl", Path: "kubectl", Args: args})
			w.must(err)
			if run.ExitCode() != 0 {
				w.t.Fatalf("kubectl %s: %s", command, run.Output())
			}
			return
		}
	}
	w.t.Fatal("no Event gives a command")
}

func TestAnotherScopeIsRefusedUntilTheShardIsRescoped(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, shard string
		add         func(*world) (before, after scopedCloud, swap func())
	}{
		{"the keys are another account's", "aws", func(w *world) (scopedCloud, scopedCloud, func()) {
			before := w.addEC2("aws", "us-east-1")
			after := *before
			after.Account = before.server.Account("222222222222")
			return before, &after, func() { before.useKeysOf(after.Account) }
		}},
		{"one of two vCenters is swapped, so the shard goes on acting", "vsphere", func(w *world) (scopedCloud, scopedCloud, func()) {
			before, after, steady := w.addVCenter("vsphere"), w.newVCenter("vsphere"), w.newVCenter("vsphere")
			w.configure("vsphere", vcenter.Config(before.Server, steady.Server))
			return before, after, func() { w.configure("vsphere", vcenter.Config(after.Server, steady.Server)) }
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			before, after, swap := tc.add(w)
			replica := w.start(noBrake, quickRenewals)
			old := w.addNode(before)
			w.awaitPublished(tc.shard, scopesAnnotation, before.Scope())

			swap()
			w.awaitEvent("Lease", "multiccm-"+tc.shard, "ScopeMismatch", before.Scope(), after.Scope())
			stranger := after.launch()
			stranger.Name = "stranger"
			w.join(stranger.NodeSpec)
			w.setReady(false, old.Name)
			w.awaitPublished(tc.shard, healthAnnotation, "wrong-scope")
			w.awaitPublished(tc.shard, scopesAnnotation, before.Scope())
			w.expectUntouched(replica, stranger.Name)

			w.runAdvice(tc.shard)
			w.awaitNode(stranger.Name, initializedBy(tc.shard), inScope(after.Scope()))
			w.awaitPublished(tc.shard, scopesAnnotation, after.Scope())
			w.awaitEvent("Node", old.Name, "MachineInOtherScope")
			w.expectKept(replica, old.Name)
		})
	}
}

func TestOverlappingShardsAreReportedAndGiveEachNodeOneOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws-one", "us-east-1")
	one := w.startAs("one")
	w.enableOnly()
	aws.withShard("aws-two")
	two := w.startAs("two")
	w.awaitEvent("Lease", "multiccm-aws-one", "ScopeOverlap", "aws-two")
	w.awaitEvent("Lease", "multiccm-aws-two", "ScopeOverlap", "aws-one")
	w.awaitMetric(one, "multiccm_shard_overlaps", "aws-one", 1)
	w.awaitMetric(two, "multiccm_shard_overlaps", "aws-two", 1)

	machines := w.joinMany(aws, 10)
	for _, m := range machines {
		w.awaitNode(m.Name, tainted(cloudapi.TaintExternalCloudProvider, false), hasAddresses)
		m.terminate()
		w.setReady(false, m.Name)
	}
	for _, m := range machines {
		w.awaitDeleted(m.Name)
		var owners []string
		for _, write := range w.AuditForTest(t, cluster.AuditQuery{Resource: "nodes", Name: m.Name}) {
			switch {
			case write.User == cluster.AdminUser || write.Code != http.StatusOK:
			case bytes.Contains(write.Body, []byte(shardLabel)):
				owners = append(owners, write.User)
			case len(owners) > 0 && write.User != owners[0]:
				t.Errorf("%s owns the Node: %v", owners[0], write)
			}
		}
		if len(owners) != 1 {
			t.Errorf("Node %s got its owner record from %q, want one shard", m.Name, owners)
		}
	}
}

func TestANodeFollowsItsVM(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, target string
		ready        bool
	}{
		{"live, to another shard's vCenter", "vsphere-two", true},
		{"cold, to another shard's vCenter", "vsphere-two", false},
		{"live, to another vCenter of its shard", "vsphere-one", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			from, to := w.addVCenter("vsphere-one"), w.newVCenter(tc.target)
			if to.shard == from.shard {
				w.configure(from.shard, vcenter.Config(from.Server, to.Server))
			} else {
				w.configure(to.shard, vcenter.Config(to.Server))
				w.enable(to.shard)
			}
			replica := w.start("--not-found-grace=1h")
			vm := from.create(vcenter.VM{})
			name := w.join(vmNode(vm))
			w.awaitNode(name, initializedBy(from.shard), inScope(from.Scope()))
			w.setReady(tc.ready, name)

			vm, err := from.Unregister(vm)
			w.must(err)
			w.awaitNode(name, markedMissing(true))
			vm = to.create(vm)
			node := w.awaitNode(name, initializedBy(to.shard), inScope(to.Scope()), markedMissing(false))
			if handle := node.Annotations[handleAnnotation]; handle != vm.Ref {
				t.Errorf("the handle is %q, want %q", handle, vm.Ref)
			}
			w.expectKept(replica, name)
		})
	}
}

func TestAShardThatIsDownKeepsItsNodesHoweverLong(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws-down", "us-east-1")
	down := w.startAs("down")
	kept := w.addNode(aws)
	w.must(down.Stop())
	w.setHolder("multiccm-aws-down", "", time.Now().Add(-24*time.Hour))

	w.enableOnly()
	twin := aws.withShard("aws-twin")
	other := w.startAs("other")
	w.outlastGrace(twin)
	w.expectUntouched(other, kept.Name)
}

func TestARenamedShardTakesOverItsNodes(t *testing.T) {
	t.Parallel()
	for name, retire := range map[string]func(*world){
		"once the old Lease is deleted": func(w *world) { w.deleteLease("multiccm-aws-old") },
		"once the old shard's selector excludes them": func(w *world) {
			w.enableOnly("aws-old")
			w.startAs("old", "--node-selector=aws-old=pool=old")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			aws := w.addEC2("aws-old", "us-east-1")
			old := w.startAs("old")
			inherited := w.addNode(aws)
			w.must(old.Stop())

			w.enableOnly()
			aws = aws.withShard("aws-new")
			renamed := w.startAs("renamed")
			w.addNode(aws)
			w.expectUntouched(renamed, inherited.Name)

			retire(w)
			w.awaitNode(inherited.Name, initializedBy("aws-new"))
		})
	}
}
