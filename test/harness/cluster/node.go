package cluster

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// NodeSpec describes a Node as its kubelet would register it.
type NodeSpec struct {
	Name       string
	ProviderID string
	SystemUUID string
	// Uninitialized adds the taint of a kubelet with --cloud-provider=external.
	Uninitialized bool
	// NotReady registers the Node with Ready=False.
	NotReady    bool
	Labels      map[string]string
	Annotations map[string]string
	PodCIDRs    []string
	Addresses   []corev1.NodeAddress
	// RealSize lists 25 images, which are most of a production Node's bytes.
	RealSize bool
}

// Node builds the object.
func (s NodeSpec) Node() *corev1.Node {
	resources := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        s.Name,
			Labels:      map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"},
			Annotations: maps.Clone(s.Annotations),
		},
		Spec: corev1.NodeSpec{ProviderID: s.ProviderID, PodCIDRs: slices.Clone(s.PodCIDRs)},
		Status: corev1.NodeStatus{
			Capacity:    resources,
			Allocatable: resources.DeepCopy(),
			Addresses:   slices.Clone(s.Addresses),
			Conditions:  conditions(!s.NotReady),
			NodeInfo:    corev1.NodeSystemInfo{SystemUUID: s.SystemUUID, OperatingSystem: "linux", Architecture: "amd64"},
		},
	}
	maps.Copy(node.Labels, s.Labels)
	if len(s.PodCIDRs) > 0 {
		node.Spec.PodCIDR = s.PodCIDRs[0]
	}
	if s.Uninitialized {
		node.Spec.Taints = []corev1.Taint{{
			Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule,
		}}
	}
	if s.RealSize {
		node.Status.Images = images(25)
	}
	return node
}

func conditions(ready bool) []corev1.NodeCondition {
	now := metav1.Now()
	var all []corev1.NodeCondition
	for _, kind := range []corev1.NodeConditionType{
		corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady,
	} {
		status := corev1.ConditionFalse
		if kind == corev1.NodeReady && ready {
			status = corev1.ConditionTrue
		}
		all = append(all, corev1.NodeCondition{Type: kind, Status: status, LastHeartbeatTime: now, LastTransitionTime: now})
	}
	return all
}

func images(count int) []corev1.ContainerImage {
	all := make([]corev1.ContainerImage, count)
	for i := range all {
		name := fmt.Sprintf("registry.example.com/platform/workload-%02d", i)
		all[i] = corev1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%x", name, sha256.Sum256([]byte(name))), name + ":v1.2.3"},
			SizeBytes: int64(i+1) << 24,
		}
	}
	return all
}
