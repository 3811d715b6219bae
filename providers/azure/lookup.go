package azure

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// maxDirectGets is the largest batch for which reading each resource is cheaper than listings.
const maxDirectGets = 8

var (
	errNoMatch       = errors.New("no VM matches")
	withInstanceView = url.Values{"$expand": {"instanceView"}}
)

// lookup is the state of one call of Lookup. It reads each collection at most once.
type lookup struct {
	*backend
	client      *client
	useListings bool

	// These take the ID of a collection, in lower case.
	machinesIn   func(collection string) (map[string]virtualMachine, error)
	statusesIn   func(collection string) (map[string]virtualMachine, error)
	setsIn       func(collection string) (map[string]scaleSet, error)
	interfacesIn func(collection string) (map[string]networkInterface, error)
	publicIPsIn  func(collection string) (map[string]publicIP, error)
	indexOf      func(collection string) (index, error)

	// set reads a scale set or an availability set.
	set func(id string) (scaleSet, error)
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	c, err := b.admitted(ctx)
	if err != nil {
		cloudapi.FailEach(queries, answer, err)
		return
	}
	l := b.newLookup(ctx, c, len(queries) > maxDirectGets)
	cloudapi.AnswerEach(queries, concurrentCalls, answer, func(query providers.Query) (providers.Result, error) { return l.find(ctx, query) })
}

func (b *backend) newLookup(ctx context.Context, c *client, useListings bool) *lookup {
	l := &lookup{
		backend: b, client: c, useListings: useListings,
		machinesIn: cloudapi.OncePerKey(func(collection string) (map[string]virtualMachine, error) {
			if inUniformSet(collection) {
				return list[virtualMachine](ctx, c, virtualMachines, collection, withInstanceView)
			}
			return list[virtualMachine](ctx, c, virtualMachines, collection, nil) // A resource group lists no instance views.
		}),
		statusesIn: cloudapi.OncePerKey(func(collection string) (map[string]virtualMachine, error) {
			return list[virtualMachine](ctx, c, virtualMachines, collection, url.Values{"statusOnly": {"true"}})
		}),
		setsIn: cloudapi.OncePerKey(func(collection string) (map[string]scaleSet, error) {
			return list[scaleSet](ctx, c, scaleSets, collection, nil)
		}),
		interfacesIn: cloudapi.OncePerKey(func(collection string) (map[string]networkInterface, error) {
			return list[networkInterface](ctx, c, networkKind(interfaces, collection), collection, nil)
		}),
		publicIPsIn: cloudapi.OncePerKey(func(collection string) (map[string]publicIP, error) {
			return list[publicIP](ctx, c, networkKind(publicIPs, collection), collection, nil)
		}),
		set: cloudapi.OncePerKey(func(id string) (scaleSet, error) {
			if strings.Contains(id, "/availabilitysets/") {
				return get[scaleSet](ctx, c, availabilitySets, id, nil)
			}
			return get[scaleSet](ctx, c, scaleSets, id, nil)
		}),
	}
	l.indexOf = cloudapi.OncePerKey(l.readIndex)
	return l
}

// inUniformSet takes an ID in lower case.
func inUniformSet(id string) bool {
	return strings.Contains(id, "/microsoft.compute/virtualmachinescalesets/")
}

func (l *lookup) find(ctx context.Context, query providers.Query) (providers.Result, error) {
	id := query.ID
	var err error
	if id == "" {
		id, err = l.claim(ctx, query.Node)
	}
	var vm virtualMachine
	if err == nil {
		vm, err = l.machine(ctx, id)
	}
	switch {
	case errors.Is(err, errNoMatch) && query.ID != "" && l.opts.Clock.Since(query.Node.CreationTimestamp.Time) < l.newNodeGrace:
		return providers.Result{}, errors.New("the VM is not found, but the Node is younger than nodeInstanceNotFoundGracePeriodInSeconds")
	case errors.Is(err, errNoMatch):
		return providers.Result{State: providers.NotFound, Searched: []string{l.scope()}}, nil
	case err != nil:
		return providers.Result{}, err
	}
	return l.describe(ctx, query, vm)
}

// machine returns a VM with its instance view. A listing can lag, so one that it lacks is read by itself.
func (l *lookup) machine(ctx context.Context, id string) (virtualMachine, error) {
	if !strings.HasPrefix(id, "/subscriptions/"+l.subscription+"/") {
		return virtualMachine{}, fmt.Errorf("%w: the VM is not in the subscription %s", providers.ErrForeignID, l.subscription)
	}
	var vm virtualMachine
	var err error
	if l.useListings {
		vm, err = l.listed(id)
	}
	if err == nil && vm.Properties.InstanceView == nil {
		vm, err = get[virtualMachine](ctx, l.client, virtualMachines, id, withInstanceView)
	}
	if isAbsent(err) {
		return vm, errNoMatch
	}
	return vm, err
}

// listed leaves out the instance view if the listings do not have it.
func (l *lookup) listed(id string) (virtualMachine, error) {
	if inUniformSet(id) {
		all, err := l.machinesIn(path.Dir(id))
		return all[id], err
	}
	var statuses map[string]virtualMachine
	var err error
	var reading sync.WaitGroup
	reading.Go(func() {
		err = panics.Recover(func() (err error) {
			statuses, err = l.statusesIn("/subscriptions/" + l.subscription + computePath + "virtualMachines")
			return err
		})
	})
	all, listErr := l.machinesIn(path.Dir(id))
	reading.Wait()
	vm, found := all[id]
	if !found {
		return vm, listErr
	}
	if codeOf(err) == "AuthorizationFailed" {
		return vm, nil // The role may be limited to resource groups.
	}
	if err != nil {
		return vm, errors.New(err.Error()) // It is not wrapped, as a 404 of this listing says nothing of the VM.
	}
	vm.Properties.InstanceView = statuses[id].Properties.InstanceView
	return vm, nil
}
