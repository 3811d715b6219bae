package inspect

import (
	"bytes"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
)

// Likelihood is what a Node shows of something that it does not record.
type Likelihood string

// A Node can prove that its kubelet is external, but not the opposite.
const (
	Yes         Likelihood = "yes"
	Probably    Likelihood = "probably"
	ProbablyNot Likelihood = "probably not"
	Unknown     Likelihood = "unknown"
)

// KubeletIsExternal tells whether the Node's kubelet has --cloud-provider=external, and by what sign.
func KubeletIsExternal(node *v1.Node) (answer Likelihood, sign string) {
	_, providedIP := node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]
	switch {
	case nodeinfo.Uninitialized(node):
		return Yes, "the Node has the uninitialized taint"
	case providedIP:
		return Yes, "the Node has the annotation " + cloudapi.AnnotationAlphaProvidedIPAddr
	case slices.ContainsFunc(node.ManagedFields, isProviderIDFromCCM):
		return Probably, "a CCM wrote the providerID"
	case hasOnlyHostName(node):
		return Probably, "the kubelet reports no IP address"
	case node.Spec.ProviderID == "" && hasAddress(node, v1.NodeInternalIP):
		return ProbablyNot, "the Node has an InternalIP, but no providerID and no uninitialized taint"
	}
	return Unknown, "the Node shows no sign either way"
}

// LacksAddress reports whether the Node's taint has been lifted, though no CCM has given it an address.
func LacksAddress(node *v1.Node) bool { return !nodeinfo.Uninitialized(node) && hasOnlyHostName(node) }

func hasOnlyHostName(node *v1.Node) bool {
	return len(node.Status.Addresses) == 1 && hasAddress(node, v1.NodeHostName)
}

func hasAddress(node *v1.Node, kind v1.NodeAddressType) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type == kind })
}

func isProviderIDFromCCM(entry metav1.ManagedFieldsEntry) bool {
	byCCM := entry.Manager == "multiccm" || strings.Contains(entry.Manager, "cloud-controller-manager")
	return byCCM && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:providerID"`))
}
