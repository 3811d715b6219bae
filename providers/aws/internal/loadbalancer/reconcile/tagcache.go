package reconcile

import (
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// TagCache remembers what tags would show, because the stock IAM policy cannot read
// the tags of load balancers and target groups. The zero value is ready, and safe
// for concurrent use.
type TagCache struct {
	tagsDenied atomic.Bool

	mu       sync.Mutex
	tags     map[string]map[string]string
	detached map[string]sets.Set[string]
}

// ReadTags calls read, unless that was denied before. It reports whether the tags were read.
func (m *TagCache) ReadTags(read func() error) (bool, error) {
	if m.tagsDenied.Load() {
		return false, nil
	}
	err := read()
	code := cloud.Code(err)
	if code == "AccessDenied" || code == "AccessDeniedException" {
		m.tagsDenied.Store(true)
		return false, nil
	}
	return err == nil, cloud.Explain(err)
}

// Tags returns the tags last written to a load balancer.
func (m *TagCache) Tags(name string) map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tags[name]
}

// SetTags records the tags that were written to a load balancer.
func (m *TagCache) SetTags(name string, tags map[string]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tags == nil {
		m.tags = map[string]map[string]string{}
	}
	m.tags[name] = maps.Clone(tags)
}

// Detach records a target group that is about to lose its load balancer.
func (m *TagCache) Detach(name, arn string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.detached == nil {
		m.detached = map[string]sets.Set[string]{}
	}
	m.detached[name] = sets.New(arn).Union(m.detached[name])
}

// Detached reports whether Detach recorded a target group.
func (m *TagCache) Detached(name, arn string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.detached[name].Has(arn)
}

// Forget drops what is known of a load balancer that is gone.
func (m *TagCache) Forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tags, name)
	delete(m.detached, name)
}
