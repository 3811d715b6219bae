package nsx

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/multiccm/multiccm/providers"
)

// idPrefix begins the ID of every load balancer object that is created here.
const idPrefix = "multiccm-"

// run is one sync of one Service, with the objects that it has read. Objects are
// found by their tags, because the stock CPI gives them random IDs.
type run struct {
	*balancers
	claimant
	apply providers.Apply

	// applyMembers is Ensure's Apply for a pool of which only the members change. That may
	// rest on a shared listing, as NSX rejects the update if the pool has changed since.
	applyMembers providers.Apply

	// own is the Service's share of all. Ensure takes out of it what is still needed.
	all, own parts
}

// start reads the Service's virtual servers, pools and monitors.
func (b *balancers) start(ctx context.Context, service *v1.Service, apply providers.Apply) (*run, error) {
	clusterID, err := b.readClusterID(ctx)
	if err != nil {
		return nil, err
	}
	r := &run{balancers: b, claimant: b.claimantFor(service, clusterID), apply: apply}
	if err := b.readServers(ctx, &r.all); err != nil {
		return nil, err
	}
	r.own = r.claim(r.all)
	if slices.ContainsFunc(r.own.servers, func(o *object[virtualServer]) bool { return o.spec.LBService != r.own.servers[0].spec.LBService }) {
		configured, err := r.findLBService(ctx)
		if err != nil {
			return nil, err
		}
		r.lbService = configured.Path
		r.own = r.claim(r.all)
	}
	return r, nil
}

// claimAllocations adds the Service's IP allocations to own, and whatever else has
// been read since the start.
func (r *run) claimAllocations(ctx context.Context) (err error) {
	hasAddress := len(r.own.servers)+len(r.service.Status.LoadBalancer.Ingress) > 0
	r.all.allocations, err = r.readAllocations(ctx, r.own, func(o meta) bool { return r.marked(o) || hasAddress && r.named(o) })
	r.own = r.claim(r.all)
	return err
}

// objectID is the same whenever the same object is created, so that a request that is
// repeated or arrives late makes no second one.
func objectID(identity ...string) string {
	return fmt.Sprintf("%s%.16x", idPrefix, sha256.Sum256([]byte(strings.Join(identity, "\x00"))))
}

func createdHere(objectPath string) bool { return strings.HasPrefix(path.Base(objectPath), idPrefix) }

// newPart returns an object that the Service lacks. more are its tags beside the common ones.
func newPart[Spec any](r *run, col collection[Spec], spec Spec, more ...tag) *object[Spec] {
	ts := r.commonTags.with(tag{serviceScope, r.key()}).with(more...).with(r.marks()...)
	id := objectID(r.clusterID, r.key(), string(r.service.UID), col.path, ts.get(portScope), ts.get(requestedScope))
	if slices.ContainsFunc(r.all.metas(), func(o meta) bool { return o.Path == col.path+"/"+id }) {
		id = alternativeID(id)
	}
	return col.newObject(id, ts, spec)
}

// describe names one of the Service's objects without its ID, so that a dry run can name it too.
func (r *run) describe(kind string, o meta) string {
	description := fmt.Sprintf("the %s of %s", kind, r.key())
	if port := o.Tags.get(portScope); port != "" {
		description += " for " + port
	}
	return description
}

// save creates a new object with the spec, or updates an existing one whose spec differs.
func save[Spec any](ctx context.Context, c *client, col collection[Spec], o *object[Spec], spec Spec, what string, apply providers.Apply) error {
	switch {
	case o.fields == nil:
		o.spec = spec
		return apply("create "+what, func() error { return col.create(ctx, c, o) })
	case equality.Semantic.DeepEqual(o.spec, spec):
		return nil
	}
	return apply("update "+what, func() error { return col.update(ctx, c, o, o.Tags, spec) })
}

// adopt marks the objects that are the Service's only through a virtual server, so
// that they stay so when it is gone.
func (r *run) adopt(ctx context.Context) error {
	if err := markAll(ctx, r, pools, "pool", r.own.pools, r.poolMarks()); err != nil {
		return err
	}
	if err := markAll(ctx, r, monitors, "monitor", r.own.monitors, r.marks()); err != nil {
		return err
	}
	if err := markAll(ctx, r, groups, "group", r.own.groups, r.marks()); err != nil {
		return err
	}
	return markAll(ctx, r, persistences, "persistence profile", r.own.persistences, r.marks())
}

// poolMarks also record an IP allocation that is not marked itself.
func (r *run) poolMarks() tags {
	marks := tags{}.with(tag{clusterIDScope, r.clusterID})
	for _, a := range r.own.allocations {
		if !r.marked(a.meta) && a.address != "" {
			marks = marks.with(tag{allocationScope, a.Path})
		}
	}
	return marks.with(r.marks()...)
}

func markAll[Spec any](ctx context.Context, r *run, col collection[Spec], kind string, objects []*object[Spec], marks tags) error {
	for _, o := range objects {
		ts := o.Tags.with(marks...)
		if slices.Equal(ts, o.Tags) {
			continue
		}
		err := r.apply("tag "+r.describe(kind, o.meta)+" as this cluster's", func() error { return col.update(ctx, r.client, o, ts, o.spec) })
		if err != nil {
			return err
		}
	}
	return nil
}
