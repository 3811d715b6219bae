package manager

import (
	"fmt"
	"net/http"
	"regexp"

	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/sharding"
)

var nodePath = regexp.MustCompile(`/api/v1/nodes(?:/([^/]*).*)?$`)

// confined returns the client configuration for providers.Options.Kube. It changes
// only the shard's own Nodes, and deletes none. It may read all, as under a stock
// CCM: some providers fail on a route to a Node that they cannot see.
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
	if match == nil || req.Method == http.MethodGet || req.Method != http.MethodDelete && t.relation(match[1]) == sharding.Owned {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, fmt.Errorf("shard %s may change only its own Nodes, and its backend may delete none", t.shard)
}
