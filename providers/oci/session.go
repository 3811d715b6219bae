package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// session holds the SDK clients after a login. Settings that the file leaves out
// come from the instance metadata.
type session struct {
	*backend
	scope, compartment string
	compute            core.ComputeClient
	network            core.VirtualNetworkClient

	// realmUnknown is true if the API's domain is the SDK's default, for want of a better one.
	realmUnknown bool

	// recent is the last listing of the compartment, or nil once that is too old.
	recent      atomic.Pointer[listing]
	listingLock *cloudapi.SoftLock
}

// session logs in once for all callers. The SDK renews the token from then on.
func (b *backend) session(ctx context.Context) (*session, error) {
	s, err := b.login.Get(ctx, callTimeout, b.connect)
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, fmt.Errorf("logging in to OCI: %w", err)
	}
	return s, err
}

// admittedSession returns the session only if its scope is the shard's.
func (b *backend) admittedSession(ctx context.Context) (*session, error) {
	s, err := b.session(ctx)
	if err != nil {
		return nil, err
	}
	return s, b.opts.AdmitScope(endpoint, s.scope)
}

func (b *backend) connect(ctx context.Context, _ *session) (*session, error) {
	var host hostMetadata
	// An instance principal needs the metadata service. Reading it here fails at once,
	// where the SDK would retry for minutes.
	if b.region == "" || b.compartment == "" || b.credentials.needsMetadata() {
		var err error
		host, err = b.describeHost(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the instance metadata, which an API key with auth.region and compartment does without: %w", err)
		}
	}
	region, known := lookUpRegion(cmp.Or(b.region, host.Region))
	// A failure is expected outside OCI. The region may then just be newer than the SDK.
	if !known && b.apiURL == "" && b.learnHostRegion(ctx) == nil {
		region, known = lookUpRegion(region)
	}

	signer, tenancy, err := b.credentials.logIn(b, region)
	if err != nil {
		return nil, fmt.Errorf("logging in to OCI: %w", shorten(err))
	}
	base := common.DefaultBaseClientWithSigner(common.DefaultRequestSigner(signer))
	base.Host = cmp.Or(b.apiURL, coreServicesHost(region))
	base.BasePath = "20160918"
	base.HTTPClient = cancellingClient{b.http}
	base.Configuration.RetryPolicy = retryPolicy()
	return &session{
		backend:      b,
		scope:        scopeOf(tenancy, region),
		compartment:  cmp.Or(b.compartment, host.Compartment),
		compute:      core.ComputeClient{BaseClient: base},
		network:      core.VirtualNetworkClient{BaseClient: base},
		realmUnknown: !known && b.apiURL == "",
		listingLock:  cloudapi.NewSoftLock(maxListingWait),
	}, nil
}

type hostMetadata struct {
	Region      string `json:"canonicalRegionName"`
	Compartment string `json:"compartmentId"`
}

// describeHost also makes the host's region known to the SDK, which derives from it
// where an instance principal logs in.
func (b *backend) describeHost(ctx context.Context) (hostMetadata, error) {
	host, err := readMetadata[hostMetadata](ctx, b, "/instance/")
	if err != nil {
		return host, err
	}
	if host.Region == "" || host.Compartment == "" {
		return host, errors.New("the answer names no region and compartment")
	}
	if _, known := lookUpRegion(host.Region); known {
		return host, nil
	}
	return host, b.learnHostRegion(ctx)
}

// readMetadata reads a JSON document of the instance metadata. One that the service
// does not have is returned empty.
func readMetadata[T any](ctx context.Context, b *backend, path string) (document T, err error) {
	request, err := http.NewRequestWithContext(cloudapi.Read(ctx, "Metadata"), http.MethodGet, b.metadataURL+path, http.NoBody)
	if err != nil {
		return document, err
	}
	request.Header.Set("Authorization", "Bearer Oracle")
	response, err := b.http.Do(request)
	if err != nil {
		return document, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return document, nil
	}
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&document) != nil {
		return document, fmt.Errorf("%s: the answer, with status %d, is not the expected JSON", path, response.StatusCode)
	}
	return document, nil
}

// proxy bypasses any HTTP proxy for the instance metadata, which includes the host's private key.
func (b *backend) proxy(request *http.Request) (*url.URL, error) {
	if strings.HasPrefix(request.URL.String(), b.metadataURL+"/") {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}
