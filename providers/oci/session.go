package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/multiccm/multiccm/internal/panics"
)

// session is a login, with what the configuration left to the host's metadata.
type session struct {
	*backend
	scope, compartment string
	compute            core.ComputeClient
	network            core.VirtualNetworkClient
}

// attempt is a login under way, or one that has ended.
type attempt struct {
	done    chan struct{}
	session *session
	err     error
}

// session shares one attempt among all callers, any of whom may leave.
func (b *backend) session(ctx context.Context) (*session, error) {
	b.mu.Lock()
	a := b.attempt
	if a == nil {
		a = &attempt{done: make(chan struct{})}
		b.attempt = a
		go b.complete(context.WithoutCancel(ctx), a)
	}
	b.mu.Unlock()
	select {
	case <-a.done:
		return a.session, a.err
	case <-ctx.Done():
		return nil, fmt.Errorf("logging in to OCI: %w", ctx.Err())
	}
}

func (b *backend) complete(ctx context.Context, a *attempt) {
	defer close(a.done)
	a.err = panics.Recover(func() (err error) {
		a.session, err = b.connect(ctx)
		return err
	})
	if a.err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.attempt = nil
	}
}

func (b *backend) connect(ctx context.Context) (*session, error) {
	var host hostMetadata
	// For an instance principal this fails at once where the SDK would try for minutes.
	if b.region == "" || b.compartment == "" || b.credentials == (instancePrincipal{}) {
		var err error
		if host, err = b.readMetadata(ctx); err != nil {
			return nil, fmt.Errorf("reading the instance metadata, which an API key with auth.region and compartment does without: %w", err)
		}
	}
	region := canonicalRegion(cmp.Or(b.region, host.Region))
	signer, tenancy, err := b.credentials.logIn(b.http, region)
	if err != nil {
		return nil, fmt.Errorf("logging in to OCI: %s", firstLine(err))
	}
	base := common.DefaultBaseClientWithSigner(common.DefaultRequestSigner(signer))
	base.Host, base.BasePath = cmp.Or(b.apiURL, common.Region(region).Endpoint("iaas")), "20160918"
	base.HTTPClient, base.Configuration.RetryPolicy = pacedClient{b}, retryPolicy()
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
	request, err := http.NewRequestWithContext(withOperation(ctx, "Metadata"), http.MethodGet, b.metadataURL+"/instance/", http.NoBody)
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

// proxy keeps the metadata, which includes the host's private key, away from any proxy.
func (b *backend) proxy(request *http.Request) (*url.URL, error) {
	if strings.HasPrefix(request.URL.String(), b.metadataURL+"/") {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}
