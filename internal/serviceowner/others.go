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

// StockTypeOf returns the cloud of the stock CCM that last renewed a Lease, or "" if it cannot be told.
func StockTypeOf(lease *coordinationv1.Lease) string {
	typeName, _ := strings.CutSuffix(stockProgramOf(lease), genericProgram)
	return strings.TrimSuffix(typeName, "-")
}

// MayBeStockCCMOf reports whether the program that last renewed a Lease has the name of the type's stock CCM.
func MayBeStockCCMOf(t providers.Type, lease *coordinationv1.Lease) bool {
	return StockTypeOf(lease) == t.Name || t.StockHasGenericName && stockProgramOf(lease) == genericProgram
}

const genericProgram = "cloud-controller-manager"

// stockProgramOf returns the name of the CCM that last renewed a Lease, or "". The API server records it as a field manager.
func stockProgramOf(lease *coordinationv1.Lease) string {
	for _, entry := range lease.ManagedFields {
		if strings.HasSuffix(entry.Manager, genericProgram) && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:renewTime"`)) {
			return entry.Manager
		}
	}
	return ""
}
