package apiproxy

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lag keeps a Proxy's clients behind the cluster until it ends.
type Lag struct {
	proxy     *Proxy
	resources []string
	// version is what lists are rewound to. It is empty if they are not.
	version string
	ended   chan struct{}

	heldWatches, oldLists atomic.Int64
}

// HoldWatches holds back the events of every watch of the resources, such as
// "nodes", whether it is open already or not. No event is lost or reordered.
func (p *Proxy) HoldWatches(resources ...string) *Lag { return p.Rewind("", resources...) }

// Rewind is HoldWatches, and also answers each list that accepts any version with
// the objects of an old resourceVersion. A new informer thus starts in the past,
// and has the history since then replayed to it when the Lag ends.
func (p *Proxy) Rewind(version string, resources ...string) *Lag {
	lag := &Lag{proxy: p, resources: resources, version: version, ended: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lags = append(p.lags, lag)
	return lag
}

// End delivers the events that were held back. It may be repeated.
func (l *Lag) End() {
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.lags, l)
	if i >= 0 {
		p.lags = slices.Delete(p.lags, i, i+1)
		close(l.ended)
	}
}

// HeldWatches returns the number of watches that have had an event held back.
func (l *Lag) HeldWatches() int { return int(l.heldWatches.Load()) }

// OldLists returns the number of lists that were answered from the old version.
func (l *Lag) OldLists() int { return int(l.oldLists.Load()) }

func (l *Lag) rewind(list *url.URL) {
	l.oldLists.Add(1)
	query := list.Query()
	query.Set("resourceVersion", l.version)
	query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	query.Del("limit") // A watch cache ignores it for such a list.
	list.RawQuery = query.Encode()
}

// lagsOf returns the Lags that apply to a resource now.
func (p *Proxy) lagsOf(resource string) []*Lag {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.lags), func(l *Lag) bool { return !slices.Contains(l.resources, resource) })
}

// rewound returns the Lag that rewinds the lists of a resource, or nil.
func (p *Proxy) rewound(resource string) *Lag {
	for _, lag := range p.lagsOf(resource) {
		if lag.version != "" {
			return lag
		}
	}
	return nil
}

// heldEvents is the body of a watch.
type heldEvents struct {
	io.ReadCloser
	proxy    *Proxy
	resource string
	// left is closed when the client has gone.
	left <-chan struct{}
}

// Read waits after it has read, as a Lag may begin while the watch is idle.
func (h *heldEvents) Read(data []byte) (int, error) {
	n, err := h.ReadCloser.Read(data)
	for {
		lags := h.proxy.lagsOf(h.resource)
		if n == 0 || len(lags) == 0 {
			return n, err
		}
		for _, lag := range lags {
			lag.heldWatches.Add(1)
		}
		for _, lag := range lags {
			select {
			case <-lag.ended:
			case <-h.left:
				return 0, http.ErrAbortHandler
			}
		}
	}
}
