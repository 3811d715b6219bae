package ocidouble

import (
	"crypto/rsa"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"
)

type userKey struct{}

func (userKey) PrivateRSAKey() (*rsa.PrivateKey, error) { return Key(), nil }
func (userKey) KeyID() (string, error)                  { return apiKeyID, nil }

func (s *Server) client(signedHeaders ...string) core.ComputeClient {
	base := common.DefaultBaseClientWithSigner(common.RequestSigner(userKey{}, signedHeaders, common.DefaultBodyHeaders()))
	base.Host, base.BasePath = s.Proxy.URL(), "20160918"
	return core.ComputeClient{BaseClient: base}
}

func errorOf[T any](_ T, err error) error { return err }

func TestRefusals(t *testing.T) {
	s, ctx := NewForTest(t, 1), t.Context()
	id, dead := s.Launch(Instance{}).ID, s.Launch(Instance{State: "TERMINATED"}).ID
	client := s.client(common.DefaultGenericHeaders()...)
	list := core.ListInstancesRequest{CompartmentId: new(Compartment)}
	first, err := client.ListInstances(ctx, list)
	if err != nil || len(first.Items) > 0 || first.OpcNextPage == nil {
		t.Fatalf("got %v, %v; want an empty page that names the next", first.Items, err)
	}

	late := client
	late.Interceptor = func(r *http.Request) error {
		r.Header.Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		return nil
	}
	tag := func(id string, etag *string, tags DefinedTags) error {
		return errorOf(client.UpdateInstance(ctx, core.UpdateInstanceRequest{
			InstanceId: &id, IfMatch: etag, UpdateInstanceDetails: core.UpdateInstanceDetails{DefinedTags: tags},
		}))
	}
	tooMany := map[string]any{}
	for i := range maxDefinedTags + 1 {
		tooMany[fmt.Sprint("key", i)] = "value"
	}
	expect := func(name, code string, err error) {
		if failure, ok := common.IsServiceError(err); !ok || failure.GetCode() != code {
			t.Errorf("%s: got %.200v, want %s", name, err, code)
		}
	}
	expect("an old date", "NotAuthenticated", errorOf(late.ListInstances(ctx, list)))
	expect("an unsigned host", "NotAuthenticated", errorOf(s.client("date", "(request-target)").ListInstances(ctx, list)))
	expect("a malformed OCID", "InvalidParameter", errorOf(client.GetInstance(ctx, core.GetInstanceRequest{InstanceId: new("i-1")})))
	expect("an unknown compartment", "NotAuthorizedOrNotFound",
		errorOf(client.ListInstances(ctx, core.ListInstancesRequest{CompartmentId: new("ocid1.compartment.oc1..typo")})))
	expect("another listing's page", "InvalidParameter",
		errorOf(client.ListInstances(ctx, core.ListInstancesRequest{CompartmentId: new(Tenancy), Page: first.OpcNextPage})))
	expect("a stale ETag", "NoEtagMatch", tag(id, new("stale"), DefinedTags{}))
	expect("an unknown namespace", "RelatedResourceNotAuthorizedOrNotFound", tag(id, nil, DefinedTags{"typo": {"a": "b"}}))
	expect("too many tags", "InvalidParameter", tag(id, nil, DefinedTags{OtherTagNamespace: tooMany}))
	expect("a terminated instance", "IncorrectState", tag(dead, nil, DefinedTags{}))
	s.Throttle(0, 0)
	expect("too many requests", "TooManyRequests", errorOf(client.ListInstances(ctx, list)))
}
