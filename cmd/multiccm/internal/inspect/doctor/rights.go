package doctor

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
)

type right = authorizationv1.ResourceAttributes

// rightsOf returns what a shard needs of the API server.
func rightsOf(config manager.Config, shard manager.ShardConfig, preflight manager.PreflightResult) []right {
	var rights []right
	need := func(r right, verbs ...string) {
		for _, r.Verb = range verbs {
			rights = append(rights, r)
		}
	}
	enabled := preflight.Health.ControllerConfig
	need(right{Resource: "nodes"}, "list", "watch", "patch")
	need(right{Resource: "nodes", Subresource: "status"}, "patch")
	need(right{Resource: "events"}, "create", "patch")
	if enabled.NodeDeletion && enabled.Runs(shardstatus.LifecycleController) {
		need(right{Resource: "nodes"}, "delete")
	}
	for _, secret := range preflight.Secrets {
		need(right{Resource: "secrets", Namespace: secret.Namespace, Name: secret.Name}, "get")
	}
	leases := []string{shard.Name.Lease(), shard.ReplacedLease}
	if enabled.Runs(shardstatus.ServiceController) {
		need(right{Resource: "services"}, "list", "watch")
		need(right{Resource: "services", Subresource: "status"}, "patch")
		leases = append(leases, serviceowner.DefaultLoadBalancerLease)
	}
	if config.Election.Enabled {
		lease := right{Group: coordinationv1.GroupName, Resource: "leases", Namespace: config.Election.Namespace}
		need(lease, "list", "watch", "create")
		for _, lease.Name = range leases {
			if lease.Name != "" {
				need(lease, "get", "update")
			}
		}
	}
	return rights
}

// denied returns those of the rights that the named user, or else the caller, lacks.
func denied(ctx context.Context, client authorizationclient.AuthorizationV1Interface, name string, rights []right) ([]string, error) {
	var lacking []string
	for _, r := range rights {
		allowed, err := may(ctx, client, name, r)
		if err != nil {
			return nil, fmt.Errorf("checking rights: %w", err)
		}
		if !allowed {
			object := strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/") + " " + strings.Trim(r.Namespace+"/"+r.Name, "/")
			lacking = append(lacking, strings.TrimSpace(r.Verb+" "+object))
		}
	}
	return lacking, nil
}

func may(ctx context.Context, client authorizationclient.AuthorizationV1Interface, name string, r right) (bool, error) {
	if name == "" {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &r}}
		review, err := client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	groups := []string{user.AllAuthenticated}
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil {
		groups = append(groups, serviceaccount.MakeGroupNames(namespace)...)
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: name, Groups: groups, ResourceAttributes: &r}}
	review, err := client.SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
