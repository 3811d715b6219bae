package oci

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"
)

// regionInfoTimeout is short, because outside OCI there is no metadata service to answer.
const regionInfoTimeout = 3 * time.Second

// regionTable guards the SDK's table of regions, which has no lock of its own. It is
// never held across a request.
var regionTable sync.Mutex

// lookUpRegion turns a region's short key, such as phx, into its name. known is false
// if the SDK would have to guess its domain. A region with a dot is a domain itself,
// as on a Private Cloud Appliance.
func lookUpRegion(nameOrKey string) (name string, known bool) {
	regionTable.Lock()
	defer regionTable.Unlock()
	// The first unknown region makes the SDK add those of $OCI_REGION_METADATA and
	// ~/.oci. Get that done now, and not while a login reads the table without the lock.
	common.StringToRegion("unknown")

	region := common.StringToRegion(nameOrKey)
	_, err := region.RealmID()
	return string(region), err == nil || strings.Contains(nameOrKey, ".")
}

// learnHostRegion adds the host's region and its realm to the SDK's table. The SDK can
// do that itself, but only with an HTTP client and a metadata address of its own.
func (b *backend) learnHostRegion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, regionInfoTimeout)
	defer cancel()
	info, err := readMetadata[struct{ RegionIdentifier, RegionKey, RealmKey, RealmDomainComponent string }](ctx, b, "/instance/regionInfo")
	if err != nil {
		return err
	}
	_, known := lookUpRegion(info.RegionIdentifier)
	if known || info.RegionIdentifier == "" || info.RealmKey == "" || info.RealmDomainComponent == "" {
		return nil
	}
	regionTable.Lock()
	defer regionTable.Unlock()
	common.AddRegionSchemaForPlc(map[string]string{
		"regionIdentifier":     info.RegionIdentifier,
		"regionKey":            strings.ToLower(info.RegionKey),
		"realmKey":             info.RealmKey,
		"realmDomainComponent": info.RealmDomainComponent,
	})
	return nil
}

// coreServicesHost returns the SDK's template for a region's API host. The SDK fills
// it in at each call, by $OCI_DUAL_STACK_ENDPOINT_ENABLED.
func coreServicesHost(region string) string {
	regionTable.Lock()
	defer regionTable.Unlock()
	var client core.ComputeClient
	client.SetRegion(region)
	return client.Host
}
