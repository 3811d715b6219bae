package aws

import "github.com/multiccm/multiccm/providers"

var _ providers.RouteProvider = (*backend)(nil)

// Routes needs no setting: without RouteTableID, the tables are found by their tags.
func (b *backend) Routes() (providers.Routes, bool) { return b.routes, true }
