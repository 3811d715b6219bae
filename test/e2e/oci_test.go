package e2e

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

// The instance is laid out as Oracle's installer makes an OpenShift bare-metal host.
func TestAnOpenShiftBareMetalNodeOnOCIIsInitialisedAndTagged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	oci := w.addOCI()
	instance := oci.Launch(ocidouble.Instance{
		DefinedTags: ocidouble.DefinedTags{ocidouble.ClusterTagNamespace: {"instance-role": "compute"}},
		VNICs: []ocidouble.VNIC{
			{PrivateIP: "10.0.0.5"},
			{PrivateIP: "10.0.16.5", Secondary: true, DefinedTags: ocidouble.DefinedTags{ocidouble.ClusterTagNamespace: {"boot-volume-type": "ISCSI"}}},
		},
	})
	w.start("--controllers=*,tagging")

	spec := instance.NodeSpec()
	spec.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: "10.0.16.5"}
	node := w.awaitNode(w.join(spec), initializedBy("oci"), func(node *v1.Node) error {
		if node.Labels["multiccm.io/oci-tags"] == "" {
			return fmt.Errorf("it has only the labels %v", node.Labels)
		}
		return nil
	})
	if got, want := node.Status.Addresses[0], (v1.NodeAddress{Type: v1.NodeInternalIP, Address: "10.0.16.5"}); got != want {
		t.Errorf("its first address is %v, want %v", got, want)
	}
	if got := node.Annotations["oci.oraclecloud.com/compartment-id"]; got != ocidouble.Compartment {
		t.Errorf("its compartment is %q, want %q", got, ocidouble.Compartment)
	}
	tags := oci.Instance(instance.ID).DefinedTags
	if tags[ocidouble.OpenShiftTagNamespace]["openshift-resource"] != "openshift-resource-infra" || tags[ocidouble.ClusterTagNamespace]["instance-role"] != "compute" {
		t.Errorf("the instance has the tags %v", tags)
	}
}
