package manager

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/sharding"
)

var nodePath = regexp.MustCompile(`/api/v1/(?:watch/)?nodes(?:/([^/]*).*)?$`)

// confined returns the client configuration for providers.Options.Kube. It lists
// and changes only the shard's own Nodes. A candidate may be read by name, since
// the backend is shown that Node anyway when it looks for the machine.
func confined(kube *rest.Config, shard sharding.Name, relation func(node string) sharding.Relation) *rest.Config {
	kube = rest.CopyConfig(kube)
	kube.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return confinedTransport{next: next, shard: shard, relation: relation}
	})
	return kube
}

type confinedTransport struct {
	next     http.RoundTripper
	shard    sharding.Name
	relation func(node string) sharding.Relation
}

func (t confinedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	match := nodePath.FindStringSubmatch(req.URL.Path)
	if match == nil {
		return t.next.RoundTrip(req)
	}
	name := match[1]
	reads := req.Method == http.MethodGet
	switch {
	case name == "" && reads:
		req = req.Clone(req.Context())
		query := req.URL.Query()
		query.Set("labelSelector", strings.TrimPrefix(query.Get("labelSelector")+","+sharding.ShardKey+"="+string(t.shard), ","))
		req.URL.RawQuery = query.Encode()
	case reads && t.relation(name) != sharding.Foreign:
	case req.Method != http.MethodDelete && t.relation(name) == sharding.Owned:
	default:
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("shard %s may read and change only its own Nodes, and its backend may delete none", t.shard)
	}
	return t.next.RoundTrip(req)
}
