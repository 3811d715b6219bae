package aws

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// zoneOutageTTL is how long lookups query each zone separately after EC2 last failed
// or timed out. It outlasts one lookup, because the failed call may have used up
// that lookup's deadline.
const zoneOutageTTL = time.Minute

// startInstances looks up instances with a filter, because an unknown ID does not
// fail a filtered call. A zone outage does, and then each zone is queried
// separately.
func (l *lookup) startInstances(ctx context.Context, rs requests) {
	if l.zoneOutage.isSet() {
		l.startZones(ctx, rs)
		return
	}
	l.startChunks(ctx, rs.chunks(cloud.MaxFilterValues), l.findInstances)
}

func (l *lookup) findInstances(ctx context.Context, chunk requests) error {
	instances, err := l.filterInstances(ctx, cloud.FilterInstanceID, chunk)
	if l.recordOutage(err) && ctx.Err() == nil {
		l.startZones(ctx, chunk)
		return nil
	}
	if err != nil {
		return err
	}
	return l.answerInstances(ctx, chunk, instances)
}

func (l *lookup) filterInstances(ctx context.Context, filter string, chunk requests) ([]types.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	return l.session.FilterInstances(ctx, filter, chunk.values())
}

func (l *lookup) recordOutage(err error) bool {
	outage := cloud.IsOutage(err)
	if outage {
		l.zoneOutage.setFor(zoneOutageTTL)
	}
	return outage
}

// startZones queries each zone with a concurrency limit of its own, so that a zone
// that hangs does not block the others.
func (l *lookup) startZones(ctx context.Context, rs requests) {
	byZone := map[string]requests{}
	for value, same := range rs {
		zone := same[0].zone
		if byZone[zone] == nil {
			byZone[zone] = requests{}
		}
		byZone[zone][value] = same
	}
	for _, zone := range byZone {
		l.start(zone.all(), func() error {
			own := l.newLookup(l.session)
			own.startChunks(ctx, zone.chunks(cloud.MaxFilterValues), own.findNamedInstances)
			own.tasks.Wait()
			return nil
		})
	}
}

func (l *lookup) findNamedInstances(ctx context.Context, chunk requests) error {
	instances, err := l.namedInstances(ctx, chunk)
	if err != nil {
		l.recordOutage(err)
		return err
	}
	return l.answerInstances(ctx, chunk, instances)
}

// namedInstances describes instances by ID, and repeats the call without the IDs
// that EC2 rejects. An unknown ID ends as NotFound, and a malformed one as Unknown.
func (l *lookup) namedInstances(ctx context.Context, chunk requests) ([]types.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	remaining := maps.Clone(chunk)
	for len(remaining) > 0 {
		instances, err := l.session.NamedInstances(ctx, remaining.values())
		refused, malformed := cloud.RefusedIDs(err)
		before := len(remaining)
		for _, id := range refused {
			if malformed {
				fail(remaining[id], err)
			}
			delete(remaining, id)
		}
		if len(remaining) == before {
			return instances, err
		}
	}
	return nil, nil
}

// answerInstances answers a chunk of requests by ID. instances must be EC2's
// complete response for the chunk.
func (l *lookup) answerInstances(ctx context.Context, chunk requests, instances []types.Instance) error {
	scope, err := l.admit(len(instances))
	if err != nil {
		return err
	}
	byID := make(map[string]*types.Instance, len(instances))
	for i := range instances {
		id := aws.ToString(instances[i].InstanceId)
		if chunk[id] == nil {
			return errUnexpectedMachine
		}
		byID[id] = &instances[i]
	}

	var hits []hit
	for id, same := range chunk {
		if byID[id] == nil {
			answerNotFound(same, scope)
			continue
		}
		for _, r := range same {
			result := l.describeInstance(byID[id], scope)
			if r.ID == "" && result.State == providers.Terminated {
				answerNotFound([]*request{r}, scope)
				continue
			}
			hits = append(hits, hit{request: r, result: result, instance: byID[id]})
		}
	}
	l.finish(ctx, scope, hits)
	return nil
}

func (l *lookup) describeInstance(instance *types.Instance, scope string) providers.Result {
	id := aws.ToString(instance.InstanceId)
	var state providers.State
	name := stateOf(instance)
	switch name {
	case types.InstanceStateNamePending, types.InstanceStateNameRunning, types.InstanceStateNameStopping, types.InstanceStateNameShuttingDown:
		state = providers.Running
	case types.InstanceStateNameStopped:
		state = providers.Stopped
	case types.InstanceStateNameTerminated:
		return providers.Result{State: providers.Terminated, Machine: providers.Machine{Scope: scope}}
	default:
		return providers.Result{Err: fmt.Errorf("instance %s is in the unknown state %q", id, name)}
	}

	if instance.Placement == nil || aws.ToString(instance.Placement.AvailabilityZone) == "" {
		return providers.Result{Err: fmt.Errorf("garbled answer: instance %s has no zone", id)}
	}
	zone := *instance.Placement.AvailabilityZone
	addresses, err := instanceAddresses(instance, l.config.Families)
	if err != nil {
		return providers.Result{Err: fmt.Errorf("garbled answer: instance %s: %w", id, err)}
	}
	return providers.Result{State: state, Machine: providers.Machine{
		ProviderID:   providerid.ID{Zone: zone, Instance: id}.String(),
		Scope:        scope,
		Addresses:    addresses,
		InstanceType: string(instance.InstanceType),
		Zone:         zone,
		Region:       l.session.Region,
		PoweredOff:   poweredOff(instance),
	}}
}

// poweredOff reports whether a stopped instance is known to have lost its memory. EC2
// shows a hibernated one as stopped too, and only sometimes says so in the reason.
func poweredOff(instance *types.Instance) bool {
	var reason string
	if instance.StateReason != nil {
		reason = aws.ToString(instance.StateReason.Code)
	}
	switch {
	case stateOf(instance) != types.InstanceStateNameStopped:
		return false
	case instance.HibernationOptions != nil && aws.ToBool(instance.HibernationOptions.Configured):
		return reason == "Client.UserInitiatedShutdown"
	}
	// What a Spot interruption does is in the request, and not in the instance.
	return reason != "Client.UserInitiatedHibernate" && reason != "Server.SpotInstanceShutdown"
}

func stateOf(instance *types.Instance) types.InstanceStateName {
	if instance.State == nil {
		return ""
	}
	return instance.State.Name
}
