package sharding

import (
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
)

// stockFinalizer is on Services without a class, so that a stock CCM can take
// them back. It must stay off those with one, as a stock CCM would strip it.
const stockFinalizer = servicehelpers.LoadBalancerCleanupFinalizer

// Duty is what a shard owes a Service.
type Duty int

const (
	// Ignore it: no cloud call and no write.
	Ignore Duty = iota
	// Search for its load balancer, which decides whose it is.
	Search
	// Serve it, after pinning it.
	Serve
	// CleanUp its load balancer, and then unpin it.
	CleanUp
)

// Finding is the outcome of a Search.
type Finding int

// The zero Finding is for a Service that has not been searched for.
const (
	NotSearched Finding = iota
	Present
	Absent
)

// The reasons for a Duty, beside OtherShard.
const (
	NoLoadBalancer  Reason = "NotALoadBalancer"
	OwnClass        Reason = "OwnClass"
	OtherClass      Reason = "OtherClass"
	Pinned          Reason = "Pinned"
	AwaitsCleanUp   Reason = "AwaitsCleanUp"
	OtherController Reason = "OtherController"
	MayExist        Reason = "MayExist"
	Adopted         Reason = "Adopted"
	ByDefault       Reason = "Default"
	NotDefault      Reason = "NotDefault"
)

// ServiceView is everything but the Service that its judgement needs.
type ServiceView struct {
	Shard Name

	// Default is true if the shard serves new Services that have no class.
	Default bool

	// Peers is nil where Leases are ignored. No pin is then taken over.
	Peers Peers
	Now   time.Time
}

// Accepts is false if the shard's type leaves the Service to another controller.
func (s Shard) Accepts(service *v1.Service) bool {
	return s.Type.Declines == nil || !s.Type.Declines(service.DeepCopy())
}

// DefaultOf returns who the Lease records as serving new Services without a
// class, or "". lease may be nil.
func DefaultOf(lease *coordinationv1.Lease) Name {
	if lease == nil {
		return ""
	}
	return Name(lease.Annotations[ShardKey])
}

// WantsLoadBalancer reports whether the Service should have one.
func WantsLoadBalancer(service *v1.Service) bool {
	return service.Spec.Type == v1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
}

// PinOf returns the shard that has a load balancer, or part of one, for the
// Service, or "". hasClass tells how it was pinned: a class is wiped when the
// Service changes its type, while the pin stays until the shard has cleaned up.
func PinOf(service *v1.Service) (shard Name, hasClass bool) {
	for _, finalizer := range service.Finalizers {
		if name, ours := strings.CutPrefix(finalizer, finalizerPrefix); ours {
			return Name(name), true
		}
	}
	if slices.Contains(service.Finalizers, stockFinalizer) {
		return Name(service.Annotations[ShardKey]), false
	}
	return "", false
}

// Pin records on service that the shard serves it.
func (n Name) Pin(service *v1.Service) {
	finalizer := n.Finalizer()
	if service.Spec.LoadBalancerClass == nil {
		finalizer = stockFinalizer
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, ShardKey, string(n))
	}
	if !slices.Contains(service.Finalizers, finalizer) {
		service.Finalizers = append(service.Finalizers, finalizer)
	}
}

// Unpin records on service that the shard has nothing left of it.
func (n Name) Unpin(service *v1.Service) {
	finalizer := n.Finalizer()
	if !slices.Contains(service.Finalizers, finalizer) {
		finalizer = stockFinalizer
		delete(service.Annotations, ShardKey)
	}
	service.Finalizers = slices.DeleteFunc(service.Finalizers, func(f string) bool { return f == finalizer })
}

// Judge returns the shard's Duty. serves is false if the backend leaves the
// Service to another controller. After a Search, judge again with its Finding.
func (v ServiceView) Judge(service *v1.Service, serves bool, finding Finding) (Duty, Reason) {
	class, wanted := service.Spec.LoadBalancerClass, WantsLoadBalancer(service)
	ownClass := class != nil && *class == v.Shard.Class()
	pin, pinnedByClass := PinOf(service)

	duty, reason := Serve, Pinned
	switch {
	case pin == v.Shard && (!wanted || pinnedByClass && !ownClass || !pinnedByClass && class != nil):
		return CleanUp, Pinned
	case pin == v.Shard:
	case class != nil && !ownClass:
		return Ignore, OtherClass
	case pinnedByClass, ownClass && pin != "":
		return Ignore, AwaitsCleanUp
	case ownClass && wanted:
		reason = OwnClass
	case ownClass:
		return Ignore, NoLoadBalancer
	default:
		duty, reason = v.judgeClassless(service, serves, finding)
	}
	if duty == Serve && !serves {
		return Ignore, OtherController
	}
	return duty, reason
}

// judgeClassless is for a Service that has no class, and is not pinned to the shard.
func (v ServiceView) judgeClassless(service *v1.Service, serves bool, finding Finding) (Duty, Reason) {
	named := Name(service.Annotations[ShardKey])
	finalized, hasAddress := slices.Contains(service.Finalizers, stockFinalizer), len(service.Status.LoadBalancer.Ingress) > 0
	take := Serve
	if !WantsLoadBalancer(service) {
		take = CleanUp
	}

	switch {
	case take == CleanUp && !finalized:
		return Ignore, NoLoadBalancer
	case named == v.Shard:
		return take, Pinned
	case named != "" && !v.gone(named):
		return Ignore, OtherShard
	case !serves && take == CleanUp && v.Default:
		// A stock CCM puts its finalizer even on Services that it leaves to others.
		return CleanUp, ByDefault
	case !serves:
		return Ignore, OtherController
	case finding == Present:
		return take, Adopted
	case finding == NotSearched && (finalized || hasAddress):
		return Search, MayExist
	case named != "":
		return Ignore, OtherShard
	case hasAddress:
		return Ignore, OtherController
	case v.Default:
		return take, ByDefault
	}
	return Ignore, NotDefault
}

func (v ServiceView) gone(shard Name) bool {
	peer, published := v.Peers[shard]
	return v.Peers != nil && (!published || peer.Abandoned(v.Now))
}
