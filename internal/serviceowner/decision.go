// Package serviceowner decides which shard serves each Service, and records
// that on the Service. It does no I/O.
//
// A user asks for a shard by class or by annotation. The shard that answers writes
// an owner record before it changes its cloud, and from then on only that record
// counts: a Service cannot move without being recreated.
package serviceowner

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

// Action is what a shard must do about a Service.
type Action int

const (
	// Ignore means no cloud call and no write.
	Ignore Action = iota
	// Search means looking for an existing load balancer, and deciding again.
	Search
	// Serve means recording the owner, and then ensuring the load balancer.
	Serve
	// CleanUp means recording the owner, deleting the load balancer, and then
	// removing the record and the finalizer.
	CleanUp
	// RecordNotFound means telling the default shard that this one has no load balancer for the Service.
	RecordNotFound
	// Report means that nobody can go on with the Service, and that its user must be told.
	Report
)

// Existence is the outcome of a Search.
type Existence int

// The zero value is for a Service that has not been searched for.
const (
	NotSearched Existence = iota
	Present
	Absent
)

// Reason says why a shard has its Action.
type Reason = sharding.Reason

// The reasons appear in the JSON output of "multiccm explain", so they cannot change.
const (
	NoLoadBalancer  Reason = "NotALoadBalancer"
	OwnClass        Reason = "OwnClass"
	OtherClass      Reason = "OtherClass"
	OwnerRecorded   Reason = "Pinned"
	AwaitsCleanUp   Reason = "AwaitsCleanUp"
	AwaitsSearch    Reason = "AwaitsSearch"
	OtherController Reason = "OtherController"
	MayExist        Reason = "MayExist"
	Adopted         Reason = "Adopted"
	ByDefault       Reason = "Default"
	NotDefault      Reason = "NotDefault"
)

// Decision is a shard's Action, and why it has it.
type Decision struct {
	Action Action
	Reason Reason

	// WaitsFor is the shard that the Service needs, for the reasons OtherShard,
	// AwaitsCleanUp and AwaitsSearch.
	WaitsFor sharding.Name
}

// View is a shard and what it knows about the cluster at one moment.
type View struct {
	Shard sharding.Name

	// Default is the shard that serves new Services without a class, if any.
	Default sharding.Name

	// Others are the other shards that have load balancers, whether or not they have a Lease yet.
	Others []sharding.Name

	// StockCCM is true while a CCM that is not multiccm holds its Lease.
	StockCCM bool

	// Peers is nil with --leader-elect=false. The shard then never takes another's Service.
	Peers sharding.Peers
	Now   time.Time
}

// Decide returns the shard's Decision. accepted is false if the backend leaves the
// Service to another controller. After a Search, call it again with the outcome.
func (v View) Decide(service *v1.Service, accepted bool, existence Existence) Decision {
	owner := Of(service)
	switch {
	case owner == v.Shard:
		return v.decideOwn(service, accepted, existence)
	case owner != "":
		return v.decideAnothers(service, owner, existence)
	case hasStockFinalizer(service) && (service.Spec.LoadBalancerClass == nil || service.DeletionTimestamp != nil):
		return v.decideUnheld(service, accepted, existence)
	case service.Spec.LoadBalancerClass != nil:
		return v.decideByClass(service, accepted)
	}
	return v.decideNew(service, accepted, existence)
}

func (v View) hasOwnClass(service *v1.Service) bool {
	class := service.Spec.LoadBalancerClass
	return class != nil && *class == Class(v.Shard)
}

// decideOwn is for a Service that has the shard's owner record.
func (v View) decideOwn(service *v1.Service, accepted bool, existence Existence) Decision {
	// An older release, or a stock CCM, leaves the record in place when it deletes the
	// load balancer. If something else points to another owner, the cloud decides.
	requested := Requested(service)
	movedOn := !HasFinalizer(service) || RequestsOther(service, v.Shard) && v.exists(requested)
	doubted := !accepted || HasAddress(service) && movedOn

	switch {
	case !stillNeeds(service, v.Shard), doubted && existence == Absent:
		return Decision{Action: CleanUp, Reason: OwnerRecorded}
	case doubted && existence == NotSearched:
		return Decision{Action: Search, Reason: MayExist}
	}
	return Decision{Action: Serve, Reason: OwnerRecorded}
}

// decideAnothers is for a Service that has another shard's owner record.
func (v View) decideAnothers(service *v1.Service, owner sharding.Name, existence Existence) Decision {
	waiting := Decision{Reason: sharding.OtherShard, WaitsFor: owner}
	if v.hasOwnClass(service) || service.Spec.LoadBalancerClass == nil && shardOfFinalizer(service) != "" {
		waiting.Reason = AwaitsCleanUp
	} else if service.Spec.LoadBalancerClass != nil {
		waiting.Reason = OtherClass
	}
	needed := stillNeeds(service, owner)

	// Only an operator hands a shard's Services over, by deleting its Lease.
	gone := v.Peers != nil && !v.exists(owner)
	running := v.Peers[owner].Held(v.Now) || v.Peers == nil && v.exists(owner)
	switch {
	case !gone && (needed || running):
		return waiting
	case !gone, needed && service.Spec.LoadBalancerClass != nil:
		// Nobody else may serve a shard's class.
	case existence != Absent:
		return adopt(service, existence)
	case !needed:
		return v.decideNotFound(service)
	}
	waiting.Action = Report
	return waiting
}

// exists reports whether a shard has a Lease, or runs in this process and may be about to get one.
func (v View) exists(shard sharding.Name) bool {
	_, hasLease := v.Peers[shard]
	return hasLease || slices.Contains(v.Others, shard)
}

// adopt is the Decision of a shard that takes the Service if it has its load balancer.
func adopt(service *v1.Service, existence Existence) Decision {
	if existence == NotSearched {
		return Decision{Action: Search, Reason: MayExist}
	}
	return Decision{Action: take(service), Reason: Adopted}
}

func take(service *v1.Service) Action {
	if stillNeeds(service, Of(service)) {
		return Serve
	}
	return CleanUp
}

func (v View) decideByClass(service *v1.Service, accepted bool) Decision {
	switch {
	case !v.hasOwnClass(service):
		return Decision{Reason: OtherClass}
	case !WantsLoadBalancer(service):
		return Decision{Reason: NoLoadBalancer}
	case !accepted:
		return Decision{Reason: OtherController}
	}
	return Decision{Action: Serve, Reason: OwnClass}
}

// decideUnheld is for a Service that has the stock finalizer and no owner. A stock
// CCM made it, so it is not MetalLB's, even if its load balancer is gone.
func (v View) decideUnheld(service *v1.Service, accepted bool, existence Existence) Decision {
	switch {
	case existence != Absent:
		return adopt(service, existence)
	case WantsLoadBalancer(service) && (!accepted || v.StockCCM || Requested(service) == NoShard):
		// A stock CCM puts its finalizer even on Services that it leaves to others.
		return Decision{Reason: OtherController}
	}
	return v.decideNotFound(service)
}

// decideNotFound is for a Service with a finalizer that no shard answers for, and
// whose load balancer this shard does not have. The default shard takes it, but only
// once no other has found the load balancer either: that one would be left behind.
func (v View) decideNotFound(service *v1.Service) Decision {
	searched := notFoundBy(service)
	switch {
	case v.StockCCM:
		return Decision{Action: Report, Reason: OtherController}
	case v.Default == v.Shard:
		for _, other := range v.Others {
			if !slices.Contains(searched, string(other)) {
				return Decision{Action: Report, Reason: AwaitsSearch, WaitsFor: other}
			}
		}
		return Decision{Action: take(service), Reason: ByDefault}
	case slices.Contains(v.Others, v.Default) && !slices.Contains(searched, string(v.Shard)):
		return Decision{Action: RecordNotFound, Reason: NotDefault}
	case take(service) == CleanUp:
		return Decision{Action: Report, Reason: NotDefault}
	}
	return Decision{Reason: NotDefault}
}

// decideNew is for a Service with no class, no owner and no finalizer.
func (v View) decideNew(service *v1.Service, accepted bool, existence Existence) Decision {
	requested := Requested(service)
	switch {
	case !WantsLoadBalancer(service):
		return Decision{Reason: NoLoadBalancer}
	case requested == NoShard:
		return Decision{Reason: OtherController}
	case RequestsOther(service, v.Shard) && v.exists(requested):
		return Decision{Reason: sharding.OtherShard, WaitsFor: requested}
	case RequestsOther(service, v.Shard):
		return Decision{Action: Report, Reason: sharding.OtherShard, WaitsFor: requested}
	case !accepted:
		return Decision{Reason: OtherController}
	case requested == v.Shard:
		return Decision{Action: Serve, Reason: OwnerRecorded}
	case HasAddress(service) && existence != Absent:
		return adopt(service, existence)
	case HasAddress(service):
		return Decision{Reason: OtherController}
	case v.Default == v.Shard:
		return Decision{Action: Serve, Reason: ByDefault}
	}
	return Decision{Reason: NotDefault}
}
