// Package serviceowner decides which shard serves each Service, and records
// that on the Service. It does no I/O.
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
	// Search means looking for an existing load balancer, which decides whose the Service is.
	Search
	// Serve means adding the finalizer, and then ensuring the load balancer.
	Serve
	// CleanUp means deleting the load balancer, and then removing the finalizer.
	CleanUp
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
	OwnerRecorded   Reason = "OwnerRecorded"
	AwaitsCleanUp   Reason = "AwaitsCleanUp"
	OtherController Reason = "OtherController"
	MayExist        Reason = "MayExist"
	Adopted         Reason = "Adopted"
	ByDefault       Reason = "Default"
	NotDefault      Reason = "NotDefault"
)

// View is a shard and what it knows about the cluster at one moment.
type View struct {
	Shard sharding.Name

	// Default is true if the shard serves new Services that have no class.
	Default bool

	// Peers is nil with --leader-elect=false. The shard then never takes another's Service.
	Peers sharding.Peers
	Now   time.Time
}

// Decide returns the shard's Action. serves is false if the backend leaves the
// Service to another controller. After a Search, call it again with the outcome.
func (v View) Decide(service *v1.Service, serves bool, existence Existence) (Action, Reason) {
	class, wanted := service.Spec.LoadBalancerClass, WantsLoadBalancer(service)
	ownClass := class != nil && *class == Class(v.Shard)
	owner, byClass := Of(service)

	action, reason := Serve, OwnerRecorded
	switch {
	case owner == v.Shard && (!wanted || byClass && !ownClass || !byClass && class != nil):
		return CleanUp, OwnerRecorded
	case owner == v.Shard:
	case class != nil && !ownClass:
		return Ignore, OtherClass
	case byClass, ownClass && owner != "":
		return Ignore, AwaitsCleanUp
	case ownClass && wanted:
		reason = OwnClass
	case ownClass:
		return Ignore, NoLoadBalancer
	default:
		action, reason = v.decideClassless(service, serves, existence)
	}
	if action == Serve && !serves {
		return Ignore, OtherController
	}
	return action, reason
}

// decideClassless is for a Service that has no class, and that the shard does not own.
func (v View) decideClassless(service *v1.Service, serves bool, existence Existence) (Action, Reason) {
	named := sharding.Name(service.Annotations[sharding.ShardKey])
	finalized, hasAddress := slices.Contains(service.Finalizers, stockFinalizer), len(service.Status.LoadBalancer.Ingress) > 0
	take := Serve
	if !WantsLoadBalancer(service) {
		take = CleanUp
	}

	switch {
	case take == CleanUp && !finalized:
		return Ignore, NoLoadBalancer
	case named == v.Shard:
		return take, OwnerRecorded
	case named != "" && !v.gone(named):
		return Ignore, sharding.OtherShard
	case !serves && take == CleanUp && v.Default:
		// A stock CCM puts its finalizer even on Services that it leaves to others.
		return CleanUp, ByDefault
	case !serves:
		return Ignore, OtherController
	case existence == Present:
		return take, Adopted
	case existence == NotSearched && (finalized || hasAddress):
		return Search, MayExist
	case named != "":
		return Ignore, sharding.OtherShard
	case hasAddress:
		return Ignore, OtherController
	case v.Default:
		return take, ByDefault
	}
	return Ignore, NotDefault
}

func (v View) gone(shard sharding.Name) bool {
	peer, published := v.Peers[shard]
	return v.Peers != nil && (!published || peer.Abandoned(v.Now))
}
