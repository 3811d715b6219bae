package firewall

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// Traces are what the VPC's security groups show of load balancers. Unlike the tags of
// load balancers, the stock IAM policy can read them.
type Traces struct {
	// Groups were each made for a load balancer, by any cluster.
	Groups []OwnGroup
	// Admitted has the names of the Network load balancers that the cluster's groups admit.
	Admitted sets.Set[string]
}

// OwnGroup is a security group that was made for a load balancer.
type OwnGroup struct {
	ID, Name string
	// LoadBalancer is its name, if the group tells it.
	LoadBalancer string
	Tags         map[string]string
}

// Traces reads the VPC's security groups.
func (f *Firewall) Traces(ctx context.Context, run *reconcile.Run) (Traces, error) {
	groups, err := listGroups(ctx, run, reconcile.Filter("vpc-id", run.VPC))
	traces := Traces{Admitted: sets.New[string]()}
	for _, g := range groups {
		own, ok := asOwnGroup(g)
		if ok && g.id != f.sharedGroup {
			traces.Groups = append(traces.Groups, own)
		}
		for _, r := range g.rules {
			name, marked := strings.CutPrefix(r.description, clientMarker)
			if marked && g.clusterTagged && model.IsLoadBalancerName(name) {
				traces.Admitted.Insert(name)
			}
		}
	}
	return traces, err
}

func asOwnGroup(g group) (OwnGroup, bool) {
	own := OwnGroup{ID: g.id, Name: g.name, Tags: tagMap(g.tags)}
	name, classic := strings.CutPrefix(g.name, model.ClassicGroupPrefix)
	_, uid := model.TaggedService(own.Tags)
	switch {
	case classic && model.IsLoadBalancerName(name):
		own.LoadBalancer = name
	case g.description != model.NetworkGroupDescription:
		return OwnGroup{}, false
	case uid != "":
		own.LoadBalancer = model.NameOf(uid)
	default:
		own.LoadBalancer = own.Tags[ownerTag]
	}
	return own, true
}
