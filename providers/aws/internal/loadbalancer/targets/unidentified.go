package targets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// KeepUnidentified makes undecided those of the present targets that may belong to
// Nodes without a providerID. Call it before Diff.
func (p *Pool) KeepUnidentified(ctx context.Context, present sets.Set[string]) {
	leaving := sets.List(present.Difference(p.wanted).Difference(p.undecided).Difference(p.unselected))
	leaving = slices.DeleteFunc(leaving, func(id string) bool { return !providerid.IsInstance(id) })
	if len(p.unidentified) == 0 || len(leaving) == 0 {
		return
	}
	instances, err := p.cache.Lookup(ctx, p.run, leaving, p.zones)
	p.run.RecordError(err)
	maps.Copy(p.instances, instances)

	known := namesAndAddresses(p.unidentified)
	var unmatched []string
	for _, id := range leaving {
		instance, read := instances[id]
		switch {
		case instance.State == types.InstanceStateNameTerminated:
		case !read || instance.knownAs(known):
			p.undecided.Insert(id)
		default:
			unmatched = append(unmatched, id)
		}
	}

	// A Node can have a name and an address that EC2 knows nothing of. That must not
	// take the last targets away.
	if len(unmatched) > 0 && len(p.wanted) == 0 && !p.undecided.HasAny(present.UnsortedList()...) {
		p.undecided.Insert(unmatched...)
		p.run.RecordError(fmt.Errorf("the targets %s stay, as no other would be left and they may belong to Nodes without a providerID, such as %s",
			reconcile.Summarize(unmatched), p.unidentified[0].Name))
	}
}

// namesAndAddresses returns all that the Nodes are called, with and without a domain.
func namesAndAddresses(nodes []*v1.Node) sets.Set[string] {
	known := sets.New[string]()
	for _, node := range nodes {
		known.Insert(node.Name, firstLabel(node.Name))
		for _, address := range node.Status.Addresses {
			known.Insert(address.Address)
		}
	}
	return known
}

func (i Instance) knownAs(known sets.Set[string]) bool {
	return known.Has(i.ID) || slices.ContainsFunc(i.Addresses, func(address string) bool {
		_, hostName := providerid.HostAddress(address)
		return known.Has(address) || hostName && known.Has(firstLabel(address))
	})
}

func firstLabel(name string) string {
	label, _, _ := strings.Cut(name, ".")
	return label
}
