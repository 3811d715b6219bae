package oci

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/oracle/oci-go-sdk/v65/core"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	// maxDirectGets is the largest batch for which one GetInstance per query is cheaper
	// than a listing.
	maxDirectGets = 4

	// maxRefreshes is the number of initialised Nodes whose addresses one lookup
	// refreshes. Each costs a call.
	maxRefreshes = 200
)

// lookup is the state of one call of Lookup. It makes each of the reads below at most once.
type lookup struct {
	*session
	useListing bool

	instances   func() (instanceList, error)
	attachments func() (map[string][]core.VnicAttachment, error)
	access      func() error
	hosts       func(v1.IPFamily) (map[string][]string, error)
	vnic        func(id string) (core.Vnic, error)
	vcnOf       func(subnet string) (string, error)

	// attachmentsOf is keyed by the pointer, which is the same throughout one query.
	attachmentsOf func(*core.Instance) ([]core.VnicAttachment, error)
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	s, err := b.admittedSession(ctx)
	if err != nil {
		cloudapi.FailEach(queries, answer, err)
		return
	}

	l := s.newLookup(ctx, len(queries) > maxDirectGets)
	l.shareListing(ctx, queries)
	var states, addresses errgroup.Group
	states.SetLimit(concurrentCalls)
	slots, refreshes := make(chan struct{}, concurrentCalls), 0
	for _, i := range rand.Perm(len(queries)) { // A random order gives every Node its turn within maxRefreshes.
		query := queries[i]
		wantsAddresses := query.Initialize
		if !query.Initialize && refreshes < maxRefreshes && !notReady(query.Node) {
			wantsAddresses = true
			refreshes++
		}
		states.Go(func() error {
			var instance *core.Instance
			var result providers.Result
			err := panics.Recover(func() error {
				instance, result = l.find(ctx, query)
				return nil
			})
			if err != nil {
				result.Err = err
			}
			if instance == nil || !wantsAddresses {
				answer(i, result)
				return nil
			}
			addresses.Go(func() error { // A separate group, so that address reads do not delay other machines' states.
				slots <- struct{}{}
				defer func() { <-slots }()
				// The machine exists even if its addresses cannot be read.
				result.Machine.Incomplete = panics.Recover(func() (err error) {
					result.Machine.Addresses, err = l.addresses(ctx, query, instance)
					return err
				})
				answer(i, result)
				return nil
			})
			return nil
		})
	}
	_ = errors.Join(states.Wait(), addresses.Wait())
}

// notReady reports whether a Node is not Ready. Its lookup needs only the machine's
// state, not its addresses.
func notReady(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue })
}

func (s *session) newLookup(ctx context.Context, useListing bool) *lookup {
	l := &lookup{session: s, useListing: useListing}
	began := time.Now()
	l.access = sync.OnceValue(func() error { return s.checkAccess(ctx) })
	l.hosts = cloudapi.OncePerKey(func(family v1.IPFamily) (map[string][]string, error) { return l.readHosts(ctx, family) })
	l.vnic = cloudapi.OncePerKey(func(id string) (core.Vnic, error) {
		if outOfTime(ctx, began) {
			return core.Vnic{}, providers.ErrPostponed
		}
		return s.getVNIC(ctx, id)
	})
	l.vcnOf = cloudapi.OncePerKey(func(subnet string) (string, error) { return s.readVCN(ctx, subnet) })
	l.attachmentsOf = cloudapi.OncePerKey(func(instance *core.Instance) ([]core.VnicAttachment, error) { return l.readAttachments(ctx, instance) })
	l.instances = sync.OnceValues(func() (instanceList, error) { return s.readInstances(ctx) })
	l.attachments = sync.OnceValues(func() (map[string][]core.VnicAttachment, error) {
		all, err := s.listAttachments(ctx, s.compartment, nil)
		byInstance := map[string][]core.VnicAttachment{}
		for _, attachment := range all {
			byInstance[*attachment.InstanceId] = append(byInstance[*attachment.InstanceId], attachment)
		}
		return byInstance, err
	})
	return l
}

// outOfTime reports whether a lookup has used nine tenths of its time. A call that
// still had to wait for the rate limit would then fail as if OCI had not answered.
func outOfTime(ctx context.Context, began time.Time) bool {
	deadline, set := ctx.Deadline()
	return set && time.Until(deadline) < deadline.Sub(began)/10
}

func (l *lookup) readAttachments(ctx context.Context, instance *core.Instance) ([]core.VnicAttachment, error) {
	compartment := ptr.Deref(instance.CompartmentId, l.compartment)
	if !l.useListing || compartment != l.compartment {
		return l.listAttachments(ctx, compartment, instance.Id)
	}
	byInstance, err := l.attachments()
	return byInstance[*instance.Id], err
}

// find returns a query's result, without addresses, and the instance if it is running or stopped.
func (l *lookup) find(ctx context.Context, query providers.Query) (instance *core.Instance, result providers.Result) {
	var err error
	if query.ID == "" {
		instance, err = l.claim(ctx, query.Node)
	} else {
		instance, err = l.byID(ctx, query.ID)
	}
	switch {
	case errors.Is(err, errNoMatch):
		return nil, providers.Result{State: providers.NotFound, Searched: []string{l.scope}}
	case err != nil:
		return nil, providers.Result{Err: err}
	}
	result = l.describe(instance)
	if result.State != providers.Running && result.State != providers.Stopped {
		return nil, result
	}
	return instance, result
}

var errNoMatch = errors.New("no instance matches")

// byID returns an instance by its OCID. One that the listing lacks is fetched
// directly, as it may be in another compartment.
func (l *lookup) byID(ctx context.Context, id string) (*core.Instance, error) {
	if l.useListing {
		if listed, err := l.instances(); err != nil || listed.byID[id] != nil {
			return listed.byID[id], err
		}
	}
	answer, err := l.getInstance(ctx, id)
	if !errors.Is(err, errNotAuthorizedOrNotFound) {
		return &answer.Instance, err
	}
	// Credentials without any access get the same 404, so check that they can list.
	if !l.useListing {
		if err := l.access(); err != nil {
			return nil, err
		}
	}
	return nil, errNoMatch
}
