package oci

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

// openShiftTags are those that Oracle's installer gives an instance.
func openShiftTags() ocidouble.DefinedTags {
	return ocidouble.DefinedTags{
		ocidouble.ClusterTagNamespace:   {"instance-role": "compute"},
		ocidouble.OpenShiftTagNamespace: {"openshift-resource": "openshift-resource-infra"},
	}
}

func TestASecondaryVNICCountsIfItHasTheISCSITag(t *testing.T) {
	f := newFixture(t, 2)
	bootVolume := func(kind string) ocidouble.DefinedTags {
		return ocidouble.DefinedTags{ocidouble.ClusterTagNamespace: {"boot-volume-type": kind}}
	}
	vnics := []ocidouble.VNIC{
		{PrivateIP: "10.0.0.5"},
		{PrivateIP: "10.0.16.5", Secondary: true, DefinedTags: bootVolume("ISCSI")},
		{PrivateIP: "10.0.32.5", Secondary: true, DefinedTags: bootVolume("PARAVIRTUALIZED")},
		{PrivateIP: "10.0.48.5", Secondary: true},
	}
	for name, tags := range map[string]ocidouble.DefinedTags{"the installer's tags": openShiftTags(), "the tag itself": bootVolume("ISCSI")} {
		query := queryFor(f.Launch(ocidouble.Instance{VNICs: vnics, DefinedTags: tags}).Node())
		const want = "[{InternalIP 10.0.0.5} {InternalIP 10.0.16.5}]"
		if got := fmt.Sprint(f.lookup(query)[0].Machine.Addresses); got != want {
			t.Errorf("an instance with %s: got %s, want %s", name, got, want)
		}
	}
}

func TestAddressesThatTheNodeUses(t *testing.T) {
	f := newFixture(t, 2)
	instance := f.Launch(ocidouble.Instance{VNICs: []ocidouble.VNIC{
		{PrivateIP: "10.0.0.1", SecondaryIPs: []string{"10.0.0.9"}, IPv6: []string{"fd00:0:0:0:0:0:0:1"}},
		{PrivateIP: "10.1.0.1", Secondary: true},
	}})
	for name, tc := range map[string]struct {
		nodeIP, internalIP string
		isNew              bool
		want               string
	}{
		"a --node-ip on a secondary VNIC":        {nodeIP: "10.1.0.1", isNew: true, want: "[{InternalIP 10.0.0.1} {InternalIP 10.1.0.1}]"},
		"a --node-ip that is a secondary IP":     {nodeIP: "10.0.0.9", isNew: true, want: "[{InternalIP 10.0.0.1} {InternalIP 10.0.0.9}]"},
		"a --node-ip of both families":           {nodeIP: "10.0.0.1,fd00::1", isNew: true, want: "[{InternalIP 10.0.0.1} {InternalIP fd00::1}]"},
		"a --node-ip that the instance lacks":    {nodeIP: "10.9.9.9", isNew: true, want: "[{InternalIP 10.0.0.1}]"},
		"an InternalIP on a secondary VNIC":      {internalIP: "10.1.0.1", want: "[{InternalIP 10.1.0.1} {InternalIP 10.0.0.1}]"},
		"an InternalIP that is the --node-ip":    {nodeIP: "10.1.0.1", internalIP: "10.1.0.1", want: "[{InternalIP 10.1.0.1} {InternalIP 10.0.0.1}]"},
		"an InternalIP that it has lost":         {internalIP: "10.9.9.9", want: "[{InternalIP 10.0.0.1}]"},
		"an InternalIP of a Node not yet in use": {internalIP: "10.1.0.1", isNew: true, want: "[{InternalIP 10.0.0.1}]"},
	} {
		t.Run(name, func(t *testing.T) {
			query := queryFor(instance.Node())
			query.Initialize = tc.isNew
			query.Node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: tc.nodeIP}
			query.Node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: tc.internalIP}}
			if got := f.lookup(query)[0].Machine; fmt.Sprint(got.Addresses) != tc.want {
				t.Errorf("got %v (%v), want %s", got.Addresses, got.Incomplete, tc.want)
			}
		})
	}
}

func TestTheIPv6LabelCountsWithAnyValue(t *testing.T) {
	f := newFixture(t, 2)
	vnic := ocidouble.VNIC{PrivateIP: "10.0.0.1", IPv6: []string{"fd00:0:0:0:0:0:0:1", "2001:db8::1"}}
	node := f.Launch(ocidouble.Instance{VNICs: []ocidouble.VNIC{vnic}}).Node()
	for _, value := range []string{"true", ""} {
		node.Labels["oci.oraclecloud.com/ip-family-ipv6"] = value
		const want = "[{InternalIP 10.0.0.1} {InternalIP fd00::1} {ExternalIP 2001:db8::1}]"
		if got := fmt.Sprint(f.lookup(queryFor(node))[0].Machine.Addresses); got != want {
			t.Errorf("with %q: got %s, want %s", value, got, want)
		}
	}
}
