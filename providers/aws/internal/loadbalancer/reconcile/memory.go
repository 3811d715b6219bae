package reconcile

import (
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// Memory makes up for the stock IAM policy, which cannot read the tags of load
// balancers and target groups. The zero value is ready, and safe for concurrent use.
type Memory struct {
	tagsDenied atomic.Bool

	mu       sync.Mutex
	tags     map[string]map[string]string
	detached map[string]sets.Set[string]
}

// ReadTags calls read, unless that was denied before. It reports whether the tags were read.
func (m *Memory) ReadTags(read func() error) (bool, error) {
	if m.tagsDenied.Load() {
		return false, nil
	}
	err := read()
	if code := cloud.Code(err); code == "AccessDenied" || code == "AccessDeniedException" {
		m.tagsDenied.Store(true)
		return false, nil
	}
	return err == nil, cloud.Explain(err)
}

// Tags returns the tags last written to a load balancer.
func (m *Memory) Tags(name string) map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tags[name]
}

// SetTags records the tags that were written to a load balancer.
func (m *Memory) SetTags(name string, tags map[string]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tags == nil {
		m.tags = map[string]map[string]string{}
	}
	m.tags[name] = maps.Clone(tags)
}

// Detach records a target group that is about to lose its load balancer.
func (m *Memory) Detach(name, arn string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.detached == nil {
		m.detached = map[string]sets.Set[string]{}
	}
	m.detached[name] = sets.New(arn).Union(m.detached[name])
}

// Detached reports whether Detach recorded a target group.
func (m *Memory) Detached(name, arn string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.detached[name].Has(arn)
}

// Forget drops what is known of a load balancer that is gone.
func (m *Memory) Forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tags, name)
	delete(m.detached, name)
}
