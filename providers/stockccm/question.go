package stockccm

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
)

// topic is what a question is about. Each is answered by one of the child's controllers.
type topic int

const (
	// aboutMachine shows the Node as uninitialised. The node controller initialises it if it finds the machine.
	aboutMachine topic = 1 << iota
	// aboutState shows the Node as not Ready. The lifecycle controller deletes it if the machine
	// is gone, and taints it if that is stopped. It says nothing if the machine runs, or after an error.
	aboutState
)

// unanswered is an address that no machine has. The child writes addresses only if they differ from the Node's.
var unanswered = v1.NodeAddress{Type: "Unanswered", Address: "multiccm.invalid"}

// answeredLabels are those that the node controller sets from the machine.
var answeredLabels = []string{
	v1.LabelInstanceTypeStable, v1.LabelTopologyZone, v1.LabelTopologyRegion,
	v1.LabelInstanceType, v1.LabelFailureDomainBetaZone, v1.LabelFailureDomainBetaRegion,
}

// questionNode returns the Node that puts a question to the child. The UID ties the answers to the question.
func questionNode(node *v1.Node, uid types.UID, about topic) *v1.Node {
	question := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:              node.Name,
			UID:               uid,
			CreationTimestamp: node.CreationTimestamp,
			Labels:            maps.Clone(node.Labels),
			Annotations:       node.Annotations,
		},
		Spec: v1.NodeSpec{ProviderID: node.Spec.ProviderID},
		Status: v1.NodeStatus{
			NodeInfo:   node.Status.NodeInfo,
			Addresses:  append(slices.Clone(node.Status.Addresses), unanswered),
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
	maps.DeleteFunc(question.Labels, func(key, _ string) bool { return slices.Contains(answeredLabels, key) })
	if about&aboutMachine != 0 {
		question.Spec.Taints = []v1.Taint{{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}}
	}
	if about&aboutState != 0 {
		question.Status.Conditions[0].Status = v1.ConditionUnknown
	}
	return question
}

// markerNode returns a Node that shows when the lifecycle controller makes a pass. It is Ready and has
// the shutdown taint, so each pass reads it in order to lift that, and asks the cloud nothing.
func markerNode(name string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       v1.NodeSpec{Taints: []v1.Taint{{Key: cloudapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule}}},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
}

// machineOf reads the write with which the child has initialised a question's Node. The addresses come later.
func machineOf(question, initialized *v1.Node) *providers.Machine {
	machine := &providers.Machine{
		ProviderID:   initialized.Spec.ProviderID,
		InstanceType: initialized.Labels[v1.LabelInstanceTypeStable],
		Zone:         initialized.Labels[v1.LabelTopologyZone],
		Region:       initialized.Labels[v1.LabelTopologyRegion],
		Labels:       map[string]string{},
	}
	for key, value := range initialized.Labels {
		if _, shown := question.Labels[key]; !shown && !slices.Contains(answeredLabels, key) {
			machine.Labels[key] = value
		}
	}
	return machine
}

func addressesOf(written *v1.Node) []v1.NodeAddress {
	return slices.DeleteFunc(written.Status.Addresses, func(address v1.NodeAddress) bool { return address == unanswered })
}
