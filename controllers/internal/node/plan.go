package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudapi "k8s.io/cloud-provider/api"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// plan is what should become of a Node whose machine has been found.
type plan struct {
	// desired has the labels, annotations, providerID and taints to write.
	desired *v1.Node

	// addresses is nil if they are to stay as they are.
	addresses []v1.NodeAddress

	// initializes is true if desired lifts the uninitialized taint.
	initializes bool

	// obstacle says why the taint or the addresses must stay for now.
	obstacle error
}

// planOwnerRecord writes the owner record and a missing providerID, and nothing more.
func planOwnerRecord(node *v1.Node, shard sharding.Shard, machine providers.Machine) plan {
	desired := node.DeepCopy()
	sharding.SetOwner(desired, sharding.NodeOwner{Shard: shard.Name, Scope: machine.Scope, Handle: machine.Handle})
	if desired.Spec.ProviderID == "" {
		desired.Spec.ProviderID = machine.ProviderID
	}
	return plan{desired: desired}
}

// planSync initialises a Node or brings it up to date. A Node that cannot be
// initialised still gets its owner record, so that it is deleted with its machine.
func planSync(node *v1.Node, shard sharding.Shard, machine providers.Machine) plan {
	p := planOwnerRecord(node, shard, machine)
	for key, value := range machine.Annotations {
		if _, set := p.desired.Annotations[key]; !set {
			p.desired.Annotations[key] = value
		}
	}
	if !nodeinfo.Uninitialized(node) {
		if shard.Type.Static {
			maps.Copy(p.desired.Labels, machineLabels(node, shard, machine))
		}
		copyBetaLabels(p.desired)
		if len(machine.Addresses) > 0 {
			p.addresses, p.obstacle = changedAddresses(node, machine.Addresses)
		}
		return p
	}

	if machine.Incomplete != nil {
		p.obstacle = machine.Incomplete
		return p
	}
	labels := machineLabels(node, shard, machine)
	addresses, err := changedAddresses(node, machine.Addresses)
	p.obstacle = errors.Join(err, validateLabels(labels))
	if p.obstacle != nil {
		return p
	}
	p.addresses = addresses
	p.initializes = true
	maps.Copy(p.desired.Labels, labels)
	copyBetaLabels(p.desired)
	nodeinfo.RemoveTaint(p.desired, cloudapi.TaintExternalCloudProvider)
	for _, taint := range machine.Taints {
		// The API server allows one taint for each key and effect.
		p.desired.Spec.Taints = slices.DeleteFunc(p.desired.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) })
		p.desired.Spec.Taints = append(p.desired.Spec.Taints, taint)
	}
	return p
}

// changedAddresses returns the addresses that node should have, or nil if it
// has them or the cloud gave none.
func changedAddresses(node *v1.Node, fromCloud []v1.NodeAddress) ([]v1.NodeAddress, error) {
	var addresses []v1.NodeAddress
	nodehelpers.AddToNodeAddresses(&addresses, fromCloud...) // The API server refuses duplicates.

	isHostname := func(a v1.NodeAddress) bool { return a.Type == v1.NodeHostName }
	if i := slices.IndexFunc(node.Status.Addresses, isHostname); i >= 0 && !slices.ContainsFunc(addresses, isHostname) {
		addresses = append(addresses, node.Status.Addresses[i])
	}
	if nodeIP, given := node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]; given {
		var err error
		addresses, err = nodehelpers.GetNodeAddressesFromNodeIP(nodeIP, addresses)
		if err != nil {
			return nil, fmt.Errorf("the kubelet's --node-ip does not fit the machine: %w", err)
		}
	}
	if len(fromCloud) == 0 || slices.Equal(addresses, node.Status.Addresses) {
		return nil, nil
	}
	return addresses, nil
}

// labelPair is a well-known label that Nodes carry under a beta and a stable key.
type labelPair struct{ beta, stable, value string }

func labelPairs(machine providers.Machine) [3]labelPair {
	return [...]labelPair{
		{v1.LabelInstanceType, v1.LabelInstanceTypeStable, machine.InstanceType},
		{v1.LabelFailureDomainBetaZone, v1.LabelTopologyZone, machine.Zone},
		{v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion, machine.Region},
	}
}

// machineLabels returns the labels to set on a Node. A cloud's extra ones never overwrite,
// and stay out of the namespaces that Kubernetes reserves. Those that an operator has listed do both.
func machineLabels(node *v1.Node, shard sharding.Shard, machine providers.Machine) map[string]string {
	labels := map[string]string{}
	for key, value := range machine.Labels {
		_, taken := node.Labels[key]
		if key != sharding.ShardKey && (shard.Type.Static || !taken && !nodeinfo.ReservedLabel(key)) {
			labels[key] = value
		}
	}
	for _, pair := range labelPairs(machine) {
		if pair.value != "" {
			labels[pair.beta], labels[pair.stable] = pair.value, pair.value
		}
	}
	return labels
}

// validateLabels returns an error for the first label that the API server would refuse.
func validateLabels(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(labels[key])...); len(faults) > 0 {
			return fmt.Errorf("%s=%q cannot be a label: %s", key, labels[key], faults[0])
		}
	}
	return nil
}

// copyBetaLabels makes each stable label follow its beta label.
func copyBetaLabels(node *v1.Node) {
	for _, pair := range labelPairs(providers.Machine{}) {
		if value, set := node.Labels[pair.beta]; set {
			metav1.SetMetaDataLabel(&node.ObjectMeta, pair.stable, value)
		}
	}
}
