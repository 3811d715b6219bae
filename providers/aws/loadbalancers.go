package aws

import "github.com/multiccm/multiccm/providers"

var _ providers.LoadBalancerProvider = (*backend)(nil)

func (b *backend) LoadBalancers() (providers.LoadBalancers, bool) { return b.loadBalancers, true }
