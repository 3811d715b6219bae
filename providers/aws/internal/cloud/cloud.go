// Package cloud connects one shard to AWS: it resolves the region, credentials,
// account, VPC and cluster ID, each when first needed, and hands out SDK clients.
//
// Code that changes the cloud starts from Cloud.Clients, which refuses until the
// shard's scope is known and admitted. Cloud.Session allows only reads.
package cloud

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// Endpoint is the name of a shard's only endpoint.
const Endpoint = "ec2"

// Cloud is safe for concurrent use.
type Cloud struct {
	config     config.Config
	admitScope func(endpoint, scope string) error
	profile    profile
	transport  *transport
	metadata   *imds.Client

	// configuredSDK has no region unless the shard's file sets one. discoveredSDK
	// then takes its place, with the region from instance metadata.
	configuredSDK aws.Config
	discoveredSDK cloudapi.Lazy[aws.Config]
	host          cloudapi.Lazy[host]

	// stsHangs is true if the last call to STS timed out. It is kept across Sessions, so
	// that rotated credentials do not make lookups wait for an unreachable STS again.
	stsHangs atomic.Bool

	mu      sync.Mutex
	session *Session
}

// New checks the shard's credential settings. It does not use the network.
func New(ctx context.Context, cfg config.Config, opts providers.Options) (*Cloud, error) {
	profile, err := findProfile(ctx, cfg, opts)
	if err != nil {
		return nil, err
	}
	c := &Cloud{config: cfg, admitScope: opts.AdmitScope, profile: profile, transport: &transport{pacer: newPacer(opts.Clock)}}
	sdk, err := c.loadSDK(ctx, cfg.Region)
	if err != nil {
		return nil, err
	}
	if err := c.transport.connect(sdk, opts); err != nil {
		return nil, err
	}
	c.metadata = imds.NewFromConfig(sdk)
	c.configuredSDK = sdk
	return c, nil
}

// Region returns the shard's region.
func (c *Cloud) Region(ctx context.Context) (string, error) {
	sdk, err := c.regionalSDK(ctx)
	return sdk.Region, err
}

// regionalSDK loads the SDK's configuration again once metadata has named the
// region, because the credential chain's STS clients take theirs at load time.
func (c *Cloud) regionalSDK(ctx context.Context) (aws.Config, error) {
	if c.config.Region != "" {
		return c.configuredSDK, nil
	}
	sdk, err := c.discoveredSDK.Get(ctx, requestTimeout, func(ctx context.Context, _ *aws.Config) (*aws.Config, error) {
		region, err := c.metadataRegion(ctx)
		if err != nil {
			return nil, fmt.Errorf("no region: set Region in [Global], or run where instance metadata answers: %w", err)
		}
		sdk, err := c.loadSDK(ctx, region)
		return &sdk, err
	})
	if err != nil {
		return aws.Config{}, err
	}
	return *sdk, nil
}

// Close cancels the reads of instance metadata and closes idle connections.
func (c *Cloud) Close(ctx context.Context) {
	c.discoveredSDK.Close(ctx, 0)
	c.host.Close(ctx, 0)
	c.transport.client.CloseIdleConnections()
}
