package service

import (
	"crypto/sha256"
	"encoding/json"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/serviceowner"
)

// memory is what the controller remembers of one Service. It spares cloud calls
// and Events. Losing it is harmless: each term starts without.
type memory struct {
	// owned is the last version known to be the shard's.
	owned *v1.Service

	// released is the result of removing the owner record, until the cache shows it.
	released *v1.Service

	// deleted is the version whose load balancer has been deleted.
	deleted version

	// exists is true once Ensure has shown that the load balancer is up.
	exists bool

	// searched is the version for which the last search was made, and existence its outcome.
	searched  checkpoint
	existence serviceowner.Existence

	// ensured is the version that was last ensured or refused as invalid.
	ensured checkpoint

	// targets are those that the load balancer has, or nil if they are unknown.
	targets *targetSummary

	// lackedNodes is true if the last call of Ensure had no Node to send to.
	lackedNodes bool

	// writeFailed is true if a change of the cloud has failed, and so may yet take
	// effect. recheck is when the load balancer is ensured once more for that reason.
	writeFailed bool
	recheck     time.Time

	// Each step backs off by itself, so that one which fails holds up no other.
	search, record, ensure, update, remove, report retry
}

// checkpoint is a version of a Service, and the round of resyncs in which it was dealt with.
type checkpoint struct {
	version version
	round   int64
}

// version is a hash of what a Service asks for and of the address that it shows.
type version [sha256.Size]byte

// versionOf accepts nil.
func versionOf(service *v1.Service) version {
	if service == nil {
		return version{}
	}
	essence := v1.Service{Spec: service.Spec, Status: v1.ServiceStatus{LoadBalancer: service.Status.LoadBalancer}}
	essence.UID = service.UID
	essence.Annotations = service.Annotations
	essence.DeletionTimestamp = service.DeletionTimestamp
	encoded, _ := json.Marshal(&essence) // An API type always encodes.
	return sha256.Sum256(encoded)
}

// recall returns the memory of a Service, and a function to call when done with it.
func (c *Controller) recall(key string) (m *memory, done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m = c.memories[key]
	if m == nil {
		m = &memory{}
		c.memories[key] = m
	}
	return m, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if *m == (memory{}) {
			delete(c.memories, key)
		}
	}
}
