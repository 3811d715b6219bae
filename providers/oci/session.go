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
}

// session logs in once for all callers. The SDK renews the token from then on.
func (b *backend) session(ctx context.Context) (*session, error) {
	s, err := b.login.Get(ctx, callTimeout, b.connect)
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, fmt.Errorf("logging in to OCI: %w", err)
	}
	return s, err
}

func (b *backend) connect(ctx context.Context, _ *session) (*session, error) {
	var host hostMetadata
	// An instance principal needs the metadata service. Reading it here fails at once,
	// where the SDK would retry for minutes.
	if b.region == "" || b.compartment == "" || b.credentials == (instancePrincipal{}) {
		var err error
		host, err = b.readMetadata(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the instance metadata, which an API key with auth.region and compartment does without: %w", err)
		}
	}
	region := canonicalRegion(cmp.Or(b.region, host.Region))
	signer, tenancy, err := b.credentials.logIn(cloudapi.LoginClient(b.http, "Login"), region)
	if err != nil {
		return nil, fmt.Errorf("logging in to OCI: %s", firstLine(err))
	}
	base := common.DefaultBaseClientWithSigner(common.DefaultRequestSigner(signer))
	base.Host, base.BasePath = cmp.Or(b.apiURL, common.Region(region).Endpoint("iaas")), "20160918"
	base.HTTPClient, base.Configuration.RetryPolicy = rateLimitedClient{b}, retryPolicy()
	return &session{
		backend: b, scope: scopeOf(tenancy, region), compartment: cmp.Or(b.compartment, host.Compartment),
		compute: core.ComputeClient{BaseClient: base}, network: core.VirtualNetworkClient{BaseClient: base},
	}, nil
}

type hostMetadata struct {
	Region      string `json:"canonicalRegionName"`
	Compartment string `json:"compartmentId"`
}

func (b *backend) readMetadata(ctx context.Context) (host hostMetadata, err error) {
	request, err := http.NewRequestWithContext(cloudapi.Read(ctx, "Metadata"), http.MethodGet, b.metadataURL+"/instance/", http.NoBody)
	if err != nil {
		return host, err
	}
	request.Header.Set("Authorization", "Bearer Oracle")
	response, err := b.http.Do(request)
	if err != nil {
		return host, err
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&host) != nil || host.Region == "" || host.Compartment == "" {
		return host, fmt.Errorf("the answer, with status %d, names no region and compartment", response.StatusCode)
	}
	return host, nil
}

// proxy bypasses any HTTP proxy for the instance metadata, which includes the host's private key.
func (b *backend) proxy(request *http.Request) (*url.URL, error) {
	if strings.HasPrefix(request.URL.String(), b.metadataURL+"/") {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}
