package e2e

import (
	"cmp"
	"net/http"
	"testing"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

const (
	// readFailed is what a shard logs when a lookup has met a fault.
	readFailed = "could not be read"

	// noBrake leaves a wrong "not found" nothing to hide behind.
	noBrake = "--not-found-limit=100%"
)

// outage keeps a shard from seeing its machines until end is called.
type outage[Cloud cloud] struct {
	name  string
	begin func(Cloud) (end func())

	// refusal is the reason that the shard logs, if the outage makes it give up its Lease.
	refusal string
}

// rideOut keeps a live Node not Ready through an outage and a restart. Each time
// the shard has met the fault, a control of another shard outlasts the grace. A
// Node whose machine dies meanwhile shows that the shard itself does delete.
func (o outage[Cloud]) rideOut(w *world, c Cloud) {
	control := w.addEC2("aws-control", "eu-west-1")
	replica := w.start(noBrake)
	live, dead := w.addNode(c), w.addNode(c)
	survives := func(replica *ccm.CCM, symptom string) {
		w.t.Helper()
		w.awaitLog(replica, live.shard, symptom)
		w.outlastGrace(control)
		w.expectKept(replica, live.Name)
		w.expectSecretsKept(replica, vcenter.Password, control.SecretKey)
	}

	end := o.begin(c)
	w.setReady(false, live.Name)
	survives(replica, cmp.Or(o.refusal, readFailed))
	replica = w.restart(replica, noBrake)
	survives(replica, cmp.Or(o.refusal, readFailed))
	if o.refusal != "" {
		// Without Leases the shard acts all the same, and has only the owner records to go by.
		replica = w.restart(replica, noBrake, "--leader-elect=false")
		survives(replica, readFailed+"|MachineInOtherScope")
	}

	dead.terminate()
	w.setReady(false, dead.Name)
	end()
	w.awaitDeleted(dead.Name)
	w.awaitNode(live.Name, markedMissing(false))
	w.expectKept(replica, live.Name)
}

func TestNoLiveNodeIsDeletedThroughAVCenterOutage(t *testing.T) {
	t.Parallel()
	failWith := func(fault faultproxy.Fault) func(*vSphereCloud) func() {
		return func(c *vSphereCloud) func() { return c.Proxy.Add(faultproxy.Rule{Fault: fault}).Remove }
	}
	for _, o := range []outage[*vSphereCloud]{
		{"vCenter hangs", failWith(faultproxy.Hang()), ""},
		{"vCenter is down", failWith(faultproxy.CutBefore()), ""},
		{"the login fails", changePassword, "CredentialsRejected"},
		{"every session expires before it is used", expireEverySession, ""},
		{"the VMs are inaccessible", loseDatastore, ""},
	} {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			o.rideOut(w, w.addVCenter("vsphere"))
		})
	}
}

func changePassword(c *vSphereCloud) (end func()) {
	c.SetPassword("second-s3cret")
	c.ExpireSessions()
	return func() { c.w.configure(c.shard, vcenter.Config(c.Server)) }
}

func expireEverySession(c *vSphereCloud) (end func()) {
	return c.Proxy.Add(faultproxy.Rule{Fault: func(x faultproxy.Exchange) (*http.Response, error) {
		c.ExpireSessions()
		return x.Forward(x.Request)
	}}).Remove
}

func loseDatastore(c *vSphereCloud) (end func()) {
	for _, vm := range c.VMs() {
		c.w.must(c.MakeInaccessible(vm))
	}
	return func() {
		for _, vm := range c.VMs() {
			c.w.must(c.Update(vm, func(*vcenter.VM) {}))
		}
	}
}

func TestNoLiveNodeIsDeletedThroughAnEC2Outage(t *testing.T) {
	t.Parallel()
	failWith := func(fault faultproxy.Fault) func(*ec2Cloud) func() {
		return func(c *ec2Cloud) func() {
			return c.proxy.Add(faultproxy.Rule{Operation: "DescribeInstances", Fault: fault}).Remove
		}
	}
	for _, o := range []outage[*ec2Cloud]{
		{"EC2 throttles", failWith(faultproxy.EC2Throttle()), ""},
		{"EC2 answers with an empty body", failWith(faultproxy.Reply(http.StatusOK, "text/xml", "")), ""},
		{"the keys are rejected", rejectKeys, "CredentialsRejected"},
		{"the keys are another account's", useOtherAccount, "ScopeMismatch"},
	} {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			o.rideOut(w, w.addEC2("aws", "us-east-1"))
		})
	}
}

func rejectKeys(c *ec2Cloud) (end func()) {
	c.Reject(true)
	return func() { c.Reject(false) }
}

func useOtherAccount(c *ec2Cloud) (end func()) {
	c.useKeysOf(c.server.Account("222222222222"))
	return func() { c.useKeysOf(c.Account) }
}

func TestNoLiveNodeIsDeletedThroughEC2Lag(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	args := []string{noBrake, "--node-status-update-frequency=250ms"}
	replica := w.start(args...)

	// One instance does not show yet, and another drops out after it was seen.
	late, flickering := aws.Launch(ec2double.Instance{Hidden: true}), aws.Launch(ec2double.Instance{})
	joining := hostNode(late.Host)
	joining.NotReady = true
	w.join(joining)
	ready := w.join(hostNode(flickering.Host))
	w.awaitNode(ready, initializedBy("aws"))
	aws.Hide(flickering.ID)
	w.awaitNode(ready, markedMissing(true))

	w.outlastGrace(aws)
	replica = w.restart(replica, args...)
	w.outlastGrace(aws)
	w.expectUntouched(replica, joining.Name)

	aws.Reveal(late.ID)
	aws.Reveal(flickering.ID)
	w.awaitNode(joining.Name, initializedBy("aws"))
	w.awaitNode(ready, markedMissing(false))
	w.expectKept(replica, joining.Name, ready)
}

func TestTheBrakeHoldsAcrossARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, control := w.addEC2("aws", "us-east-1"), w.addEC2("aws-control", "eu-west-1")
	replica := w.start()
	var names []string
	for range 6 {
		names = append(names, w.addNode(aws).Name)
	}
	// Only one Node is not Ready, so the brake depends on the others being looked up too.
	for _, id := range aws.Live()[:5] {
		aws.Hide(id)
	}
	w.setReady(false, names[0])
	holds := func(replica *ccm.CCM) {
		t.Helper()
		w.awaitLog(replica, "aws", "DeletionBrake")
		w.awaitMetric(replica, "multiccm_deletion_brake", "aws", 1)
		w.outlastGrace(control)
		w.expectKept(replica, names...)
	}
	holds(replica)
	w.awaitEvent("Node", names[0], "DeletionBrake", "--not-found-limit")
	replica = w.restart(replica)
	holds(replica)

	replica = w.restart(replica, "--not-found-limit=5")
	w.awaitDeleted(names[0])
	w.expectKept(replica, names[1:]...)
}
