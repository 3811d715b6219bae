package serviceowner

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// stockLease matches the library's default name for a CCM's Lease, and providers' variations of it.
var stockLease = regexp.MustCompile(`cloud-controller|cloud-provider|(^|-)(ccm|cpi)($|-)`)

// IsStockCCM reports whether lease is a CCM's, and is held, but not by a replica of multiccm.
func IsStockCCM(lease *coordinationv1.Lease, shards sharding.Peers, now time.Time) bool {
	if !stockLease.MatchString(lease.Name) {
		return false
	}
	ccm := sharding.PeerOf(lease)
	for _, shard := range shards {
		if shard.Holder == ccm.Holder {
			return false
		}
	}
	return len(ccm.Schemes) == 0 && ccm.Held(now)
}

// MayBeAnotherControllers reports whether a Service that asks for no controller
// has an address, and no shard as its owner. If the cloud has no load balancer for
// it, another controller, such as MetalLB, serves the Services without a class.
//
// The stock finalizer points to another controller only while a stock CCM runs.
func MayBeAnotherControllers(t providers.Type, service *v1.Service, stockCCM bool) bool {
	asksForNone := service.Spec.LoadBalancerClass == nil && Accepts(t, service)
	return asksForNone && HasAddress(service) && Of(service) == "" && (stockCCM || !hasStockFinalizer(service))
}

// StockTypeOf returns the cloud of the stock CCM that last renewed a Lease, or "" if it
// cannot be told. The API server records the name of that program as a field manager.
func StockTypeOf(lease *coordinationv1.Lease) string {
	for _, entry := range lease.ManagedFields {
		typeName, isCCM := strings.CutSuffix(entry.Manager, "-cloud-controller-manager")
		if isCCM && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:renewTime"`)) {
			return typeName
		}
	}
	return ""
}
