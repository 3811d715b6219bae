package inspect

import (
	"context"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// guardLabel is on the chart's ValidatingAdmissionPolicies and their bindings.
const guardLabel = "multiccm.io/guard"

// Guard is one of the chart's admission policies that is in force.
type Guard struct {
	// Users is the expression that lists the users whom it restrains, each in quotes.
	Users string

	// Detected is true if the chart found those users by itself. The policy then
	// protects only the Nodes of shards of other types.
	Detected bool
}

// Guards returns none before Kubernetes 1.30.
func (r *Reader) Guards(ctx context.Context) ([]Guard, error) {
	admission := r.Client.AdmissionregistrationV1()
	policies, err := List[*admissionv1.ValidatingAdmissionPolicy](ctx, "admission policies", admission.ValidatingAdmissionPolicies().List, "")
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	bindings, err := List[*admissionv1.ValidatingAdmissionPolicyBinding](ctx, "their bindings", admission.ValidatingAdmissionPolicyBindings().List, "")
	var guards []Guard
	for _, policy := range policies {
		denies := slices.ContainsFunc(bindings, func(b *admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return b.Spec.PolicyName == policy.Name && slices.Contains(b.Spec.ValidationActions, admissionv1.Deny)
		})
		if denies && policy.Labels[guardLabel] == "true" && len(policy.Spec.MatchConditions) > 0 {
			guards = append(guards, Guard{Users: policy.Spec.MatchConditions[0].Expression, Detected: strings.HasSuffix(policy.Name, ".detected")})
		}
	}
	return guards, err
}

// SourceOf names the provider of a providerID, as well as can be told.
func (c *Cluster) SourceOf(providerID string) string {
	if name, _ := c.MachineOf(providerID); name != "" {
		return name
	}
	if scheme, _ := providers.SplitID(providerID); scheme != "" {
		return scheme
	}
	return "no scheme"
}

// AtRiskFrom returns the Nodes of other providers that a stock CCM would be allowed to
// delete once they are not Ready.
func (c *Cluster) AtRiskFrom(ccm workload.StockCCM, guards []Guard) []*v1.Node {
	if !ccm.Runs(shardstatus.LifecycleController) {
		return nil
	}
	restrained := func(detected bool) bool {
		// Where the user is not known, a list that the operator wrote is taken to have it.
		return slices.ContainsFunc(guards, func(g Guard) bool {
			return g.Detected == detected && (strings.Contains(g.Users, strconv.Quote(ccm.User())) || ccm.User() == "" && !detected)
		})
	}
	if restrained(false) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *v1.Node) bool {
		if owner := sharding.OwnerOf(node).Shard; owner != "" {
			return owner.Type() == ccm.Provider() || restrained(true)
		}
		if node.Spec.ProviderID == "" {
			external, _ := KubeletIsExternal(node)
			return external == Yes
		}
		return c.SourceOf(node.Spec.ProviderID) == ccm.Provider()
	})
}
