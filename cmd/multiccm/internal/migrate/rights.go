package migrate

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CheckRights returns an error that names each right to change something which the
// caller lacks, so that a migration does not stop halfway.
func (m Migration) CheckRights(ctx context.Context, back bool) error {
	namespace := m.Stock.Namespace
	rights := []authorizationv1.ResourceAttributes{
		{Verb: "update", Group: "apps", Resource: string(m.Stock.Kind) + "s", Namespace: namespace, Name: m.Stock.Name},
		{Verb: "list", Resource: "pods", Namespace: namespace},
	}
	for _, manager := range m.Stock.NodeManagers {
		rights = append(rights, authorizationv1.ResourceAttributes{Verb: "update", Group: "apps", Resource: "daemonsets", Namespace: manager.Namespace, Name: manager.Name})
	}
	if back {
		rights = append(rights,
			authorizationv1.ResourceAttributes{Verb: "update", Resource: "nodes"},
			authorizationv1.ResourceAttributes{Verb: "update", Resource: "services", Subresource: "status"},
			authorizationv1.ResourceAttributes{Verb: "delete", Group: "coordination.k8s.io", Resource: "leases", Namespace: m.Stock.Lease().Namespace})
	} else {
		rights = append(rights, authorizationv1.ResourceAttributes{Verb: "create", Resource: "secrets", Namespace: namespace})
	}
	var lacking []string
	for _, right := range rights {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
		review, err := m.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("checking your rights: %w", err)
		}
		if !review.Status.Allowed {
			lacking = append(lacking, right.Verb+" "+strings.TrimSuffix(right.Resource+"/"+right.Subresource, "/"))
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("you may not %s. Run this as a cluster administrator", strings.Join(lacking, ", "))
	}
	return nil
}
