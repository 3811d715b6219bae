package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/released"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// The shards here have something in every annotation of their Leases, and the
// cluster has something for every field of the commands' JSON.
func TestLeasesAndJSONOutputKeepWhatWasReleased(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		old, current := versionsOf(t, release)
		w := newWorld(t)
		aws := w.addEC2("aws", "us-east-1")
		w.addEC2("aws-west", "us-west-2")
		vsphere, nsx := w.addVSphereWithNSX()
		w.configure("vsphere", vcenter.Config(vsphere.Server)+strings.Replace(nsx.Config(), "SMALL", "TINY", 1))
		nsx.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Reply(403, "application/json", `{"error_code":403}`)})
		w.holdLease(stockLease)

		start := func(v version, user string) *ccm.CCM {
			w.configure("aws", aws.config())
			replica := w.startVersion(v, user, quickRenewals, "--cluster-cidr=10.244.0.0/16", "--default-load-balancer=aws",
				"--node-selector=aws=pool notin (edge)", "--replace-lease=aws-west="+stockLease, "--sole-owner=vsphere",
				"--not-found-grace=1h", "--not-found-limit=0", "--node-status-update-frequency=2s")
			for _, shard := range []string{"aws", "aws-west", "vsphere"} {
				w.awaitLeaseRequests(replica, "update", "multiccm-"+shard, 2)
			}
			w.configure("aws", "[Global")
			w.awaitPublished("aws", healthAnnotation, `"configError"`)
			w.awaitPublished("aws", healthAnnotation, `"healthy"`)
			w.awaitPublished("aws-west", healthAnnotation, `"waitingForLease"`)
			w.awaitPublished("aws-west", healthAnnotation, `"healthy"`)
			w.awaitPublished("vsphere", healthAnnotation, `"disabled"`)
			w.awaitPublished("vsphere", healthAnnotation, `"message"`)
			w.awaitPublished("vsphere", healthAnnotation, `"healthy"`)
			return replica
		}

		replica := start(old, "old")
		commands := w.addObjectsToReportOn(aws, vsphere)
		w.expectSameReports(old, current, commands)
		want := w.leaseAnnotations()
		w.must(replica.Stop())

		start(current, "current")
		w.eventually("the Leases say all that they said under "+old.name, func(context.Context) error {
			return includes(w.leaseAnnotations(), want, "")
		})
		w.expectSameReports(old, current, commands)
	})
}

// holdLease creates a Lease that somebody else holds for longer than any test runs.
func (w *world) holdLease(name string) {
	w.t.Helper()
	_, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(w.t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new("somebody"),
			RenewTime:            new(metav1.NowMicro()),
			LeaseDurationSeconds: new(int32(time.Hour.Seconds())),
		},
	}, metav1.CreateOptions{})
	w.must(err)
}

// addObjectsToReportOn adds Nodes and Services in various states, and returns the command lines that show them.
func (w *world) addObjectsToReportOn(aws *ec2Cloud, vsphere *vSphereCloud) []string {
	w.t.Helper()
	stopped := w.addNode(vsphere)
	stopped.stop()
	lost := aws.Launch(ec2double.Instance{})
	missing := w.join(hostNode(lost.Host))
	w.awaitNode(missing, initializedBy("aws"))
	aws.Purge(lost.ID)
	// A Node that stays Ready without its machine trips the brake in every release.
	hidden := aws.Launch(ec2double.Instance{})
	w.awaitNode(w.join(hostNode(hidden.Host)), initializedBy("aws"))
	aws.Purge(hidden.ID)
	w.awaitNode(hidden.PrivateDNSName, markedMissing(true))
	w.setReady(false, stopped.Name, missing)
	w.awaitNode(stopped.Name, tainted(cloudapi.TaintNodeShutdown, true))
	w.awaitEvent("Node", missing, "MachineMissing")
	w.join(cluster.NodeSpec{Name: "hollow", ProviderID: "kubemark://hollow", Uninitialized: true})
	w.join(cluster.NodeSpec{Name: "unseen", ProviderID: "aws:///us-east-1a/i-0123456789abcdef0"})
	pinned := newService("pinned", 30010, nil, withClass("multiccm.io/aws"), withUDP)
	pinned.Finalizers = []string{"multiccm.io/lb-aws"}
	w.createServices(pinned, newService("typo", 30020, nil, withClass("multiccm.io/asw")))

	return []string{
		"status", "doctor --patience=0", "explain service/pinned", "explain service/typo",
		"explain node/" + stopped.Name, "explain node/" + missing, "explain node/hollow", "explain node/unseen",
	}
}

// expectSameReports checks that each command of the current version exits as the
// old one's does, and that its JSON includes the old one's.
func (w *world) expectSameReports(old, current version, commands []string) {
	w.t.Helper()
	kubeconfig := must(w.Kubeconfig(cluster.User{Name: operator, Admin: true}))
	for _, command := range commands {
		args := append(strings.Fields(command), "--output=json", "--kubeconfig="+kubeconfig)
		// The cluster may change between the two runs.
		w.eventually(fmt.Sprintf("%q says all that it said in %s", command, old.name), func(context.Context) error {
			before := must(process.Run(w.t.Context(), process.Options{Path: old.program, Args: args}))
			now := must(process.Run(w.t.Context(), process.Options{Path: current.program, Args: args}))
			var want, got any
			err := errors.Join(json.Unmarshal([]byte(before.Stdout()), &want), json.Unmarshal([]byte(now.Stdout()), &got), includes(got, want, ""))
			if err != nil || now.ExitCode() != before.ExitCode() {
				return fmt.Errorf("%w\nit exited with %d and printed:\n%s\nit now exits with %d and prints:\n%s",
					err, before.ExitCode(), before.Output(), now.ExitCode(), now.Output())
			}
			return nil
		})
	}
}

// leaseAnnotations returns the annotations of multiccm's Leases as a JSON document,
// by Lease. Those that hold JSON are decoded.
func (w *world) leaseAnnotations() map[string]any {
	w.t.Helper()
	leases := must(w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.t.Context(), metav1.ListOptions{}))
	document := map[string]any{}
	for _, lease := range leases.Items {
		if !strings.HasPrefix(lease.Name, "multiccm") {
			continue
		}
		annotations := map[string]any{}
		for key, text := range lease.Annotations {
			var value any
			if json.Unmarshal([]byte(text), &value) != nil {
				value = text
			}
			annotations[key] = value
		}
		document[lease.Name] = annotations
	}
	return document
}

// includes returns an error unless the JSON value got has every field and element of
// want. It may have more. Times and text for people need only be present. at is the
// path of the two values, for messages.
func includes(got, want any, at string) error {
	switch want := want.(type) {
	case map[string]any:
		fields, isObject := got.(map[string]any)
		if !isObject {
			return fmt.Errorf("%s is %v, want an object", at, got)
		}
		var errs []error
		for _, key := range slices.Sorted(maps.Keys(want)) {
			errs = append(errs, includes(fields[key], want[key], at+"/"+key))
		}
		return errors.Join(errs...)
	case []any:
		elements, isArray := got.([]any)
		if !isArray {
			return fmt.Errorf("%s is %v, want an array", at, got)
		}
		for _, wanted := range want {
			if !slices.ContainsFunc(elements, func(element any) bool { return includes(element, wanted, at) == nil }) {
				return fmt.Errorf("%s has no element like %v", at, wanted)
			}
		}
		return nil
	case string:
		if text, _ := got.(string); text != "" && mayDiffer(at) {
			return nil
		}
	}
	if got != want {
		return fmt.Errorf("%s is %#v, want %#v", at, got, want)
	}
	return nil
}

// mayDiffer reports whether the field at a path holds a time, or text for people.
func mayDiffer(at string) bool {
	parent, field := path.Split(at)
	return strings.HasSuffix(parent, "/disabled/") || slices.Contains([]string{
		"time", "renewed", "why", "next", "ifStuck", "cause", "fix", "message", "configError", "value",
	}, field)
}

func TestIncludesAllowsOnlyAdditionsAndRewording(t *testing.T) {
	const want = `{"reason":"Stamped","why":"a","brake":false,"shards":[{"name":"a"},{"name":"b"}],"unowned":[]}`
	for _, tc := range []struct {
		change, from, to string
		allowed          bool
	}{
		{"a new field", `"why"`, `"new":1,"why"`, true},
		{"a new element", `{"name":"b"}`, `{"name":"c"},{"name":"b"}`, true},
		{"other words", `"why":"a"`, `"why":"b"`, true},
		{"a renamed text", `"why"`, `"because"`, false},
		{"a renamed field", `"brake"`, `"breaker"`, false},
		{"another constant", `"Stamped"`, `"Recorded"`, false},
		{"another type", `false`, `"false"`, false},
		{"a lost element", `,{"name":"b"}`, ``, false},
		{"null for an empty array", `[]`, `null`, false},
	} {
		var before, after any
		if err := errors.Join(json.Unmarshal([]byte(want), &before), json.Unmarshal([]byte(strings.Replace(want, tc.from, tc.to, 1)), &after)); err != nil {
			t.Fatal(err)
		}
		if err := includes(after, before, ""); (err == nil) != tc.allowed {
			t.Errorf("%s: got the error %v", tc.change, err)
		}
	}
}
