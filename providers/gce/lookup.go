package gce

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
)

// namesPerCall keeps a filter of the longest names well below the limit of a URL.
const namesPerCall = 150

// lookup is the state of one call of Lookup. It lists each zone for all the names that may be in it.
type lookup struct {
	*session

	// names has those that providerIDs place in each zone. unplaced has those of the Nodes without one.
	names    map[string][]string
	unplaced []string

	zones       func() ([]string, error)
	instancesIn func(zone string) (map[string]instance, error)
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	s, err := b.admitted(ctx)
	if err != nil {
		cloudapi.FailEach(queries, answer, err)
		return
	}
	l := &lookup{session: s, names: map[string][]string{}}
	l.zones = sync.OnceValues(func() ([]string, error) { return s.searchedZones(ctx) })
	l.instancesIn = cloudapi.OncePerKey(func(zone string) (map[string]instance, error) { return l.readZone(ctx, zone) })
	for _, query := range queries {
		if ref, err := parseRef(query.ID); err == nil {
			l.names[ref.zone] = append(l.names[ref.zone], ref.name)
		} else if name := instanceName(query.Node); name != "" {
			l.unplaced = append(l.unplaced, name)
		}
	}
	// All wait at once, so that a slow zone delays only its own. The calls are one for each zone.
	cloudapi.AnswerEach(queries, len(queries), answer, l.find)
}

// instanceName returns "" for a Node whose name no instance can have.
func instanceName(node *v1.Node) string {
	name, _, _ := strings.Cut(node.Name, ".")
	if !validName().MatchString(name) {
		return ""
	}
	return name
}

// readZone can put the names into a regular expression, as they have only letters, digits and dashes.
func (l *lookup) readZone(ctx context.Context, zone string) (map[string]instance, error) {
	byName := map[string]instance{}
	for names := range slices.Chunk(slices.Concat(l.names[zone], l.unplaced), namesPerCall) {
		instances, err := list[instance](ctx, l.backend, "ListInstances", l.instancesPath(zone), "name eq '("+strings.Join(names, "|")+")'", instanceFields)
		if err != nil {
			return nil, err
		}
		for _, i := range instances {
			if i.Name == "" {
				return nil, fmt.Errorf("ListInstances: %w: an instance has no name", errGarbled)
			}
			byName[i.Name] = i
		}
	}
	return byName, nil
}

func (l *lookup) find(query providers.Query) (providers.Result, error) {
	var candidates []instanceRef
	if query.ID != "" {
		ref, err := parseRef(query.ID)
		if err != nil || ref.project != l.project {
			return providers.Result{}, fmt.Errorf("%w: the instance is not in the project %s", providers.ErrForeignID, l.project)
		}
		candidates = append(candidates, ref)
	} else if name := instanceName(query.Node); name != "" {
		zones, err := l.zones()
		if err != nil {
			return providers.Result{}, err
		}
		for _, zone := range zones {
			candidates = append(candidates, instanceRef{l.project, zone, name})
		}
	}

	var matches []instanceRef
	var match instance
	for _, ref := range candidates {
		instances, err := l.instancesIn(ref.zone)
		if err != nil {
			return providers.Result{}, err
		}
		if i, exists := instances[ref.name]; exists && (query.ID != "" || i.fits(query.Node)) {
			matches = append(matches, ref)
			match = i
		}
	}
	switch len(matches) {
	case 0:
		return providers.Result{State: providers.NotFound, Searched: []string{l.scope()}}, nil
	case 1:
		return l.describe(matches[0], match)
	}
	return providers.Result{}, fmt.Errorf("%w: %v", providers.ErrAmbiguous, matches)
}

// fits is for an instance that has the name of a Node without a providerID. The API shows
// no system UUID, so only an address that the kubelet reports can tell them apart.
func (i instance) fits(node *v1.Node) bool {
	reported := nodeip.Reported(node)
	return len(reported) == 0 || slices.ContainsFunc(i.addresses(false), func(a v1.NodeAddress) bool { return slices.Contains(reported, nodeip.Parse(a.Address)) })
}
