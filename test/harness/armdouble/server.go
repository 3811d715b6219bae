// Package armdouble is one subscription of Azure Resource Manager in memory, with its logins.
//
// It stores any resource as it is sent. As Microsoft documents it, it ignores the letter case
// of IDs, pages its listings, checks ETags, throttles, leaves out of a subscription's listing what
// the caller may not see, and changes a route table by one long-running operation at a time.
package armdouble

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

// What every Server has.
const (
	Location      = "westeurope"
	ResourceGroup = "Cluster-RG"
	RouteTable    = "pods"
	Tenant        = "7b1f3c52-0a4e-4d19-9c67-2e5d8a90f1b4"
	ClientID      = "c3a9e6d0-5b72-4f18-8e4c-19d7b0a2f635"

	// ClientSecret and FederatedToken are the two things that the client can log in with.
	ClientSecret   = "azure-s3cret~value"
	FederatedToken = "federated.s3cret.token"

	identityHeader = "identity-s3cret"

	// token is the same for every Server, because the SDK keeps one for the whole process.
	token = "token-s3cret"
)

// Server is safe for concurrent use.
type Server struct {
	// Proxy serves Resource Manager and the managed identity, in plain HTTP. Login serves Entra ID, over TLS.
	Proxy, Login *faultproxy.Proxy
	Subscription string

	mu sync.Mutex
	// resources are by their ID in lower case, and groups likewise by name.
	resources map[string]jsondoc.Doc
	groups    map[string]bool
	serial    int
	pageSize  int

	// encoded has the resources as listings have sent them, so that a benchmark's cores are not spent on the cloud's work.
	encoded map[string]string

	denied, unlisted map[string]bool
	buckets          map[string]*rate.Limiter
	haste            int

	// operations has when each ends, and busy the one under way on each route table.
	operations map[string]time.Time
	busy       map[string]string
}

// New starts a Server whose ResourceGroup has a virtual network, a security group and the RouteTable.
func New() (*Server, error) {
	s := &Server{
		Subscription: uuid.NewString(), pageSize: 1000, haste: 1,
		resources: map[string]jsondoc.Doc{}, groups: map[string]bool{}, denied: map[string]bool{}, unlisted: map[string]bool{},
		encoded: map[string]string{}, buckets: map[string]*rate.Limiter{}, operations: map[string]time.Time{}, busy: map[string]string{},
	}
	var err error
	if s.Proxy, err = faultproxy.New(faultproxy.Options{Handler: http.HandlerFunc(s.serve)}); err != nil {
		return nil, err
	}
	if s.Login, err = faultproxy.New(faultproxy.Options{Handler: http.HandlerFunc(s.serveLogin), TLS: true}); err != nil {
		s.Proxy.Close()
		return nil, err
	}
	s.store(s.networkID(ResourceGroup, "virtualNetworks/vnet"), jsondoc.Parse(`{"properties":{"subnets":[{"name":"nodes","properties":{"addressPrefix":"10.64.0.0/16"}}]}}`))
	s.store(s.networkID(ResourceGroup, "networkSecurityGroups/nodes"), jsondoc.Parse(`{"properties":{"securityRules":[]}}`))
	s.store(s.networkID(ResourceGroup, "routeTables/"+RouteTable), jsondoc.Parse(`{"tags":{"owner":"network team"},
		"properties":{"routes":[],"disableBgpRoutePropagation":true,"subnets":[{"id":%q}]}}`, s.networkID(ResourceGroup, "virtualNetworks/vnet/subnets/nodes")))
	return s, nil
}

// NewForTest starts a Server that is closed when the test ends.
func NewForTest(t testing.TB) *Server {
	t.Helper()
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Close stops the Server.
func (s *Server) Close() {
	s.Proxy.Close()
	s.Login.Close()
}

// Config returns an azure.json that logs in with the managed identity of Env. The members of more win.
func (s *Server) Config(more ...string) string {
	config := jsondoc.Parse(`{"tenantId":%q,"subscriptionId":%q,"resourceGroup":%q,"location":%q,"routeTableName":%q,"resourceManagerEndpoint":%q,
		"vnetName":"vnet","subnetName":"nodes","securityGroupName":"nodes","useManagedIdentityExtension":true}`,
		Tenant, s.Subscription, ResourceGroup, Location, RouteTable, s.Proxy.URL())
	for key, value := range jsondoc.Parse("{%s}", strings.Join(more, ",")) {
		config[key] = value
	}
	return config.String()
}

// Env returns the variables that lead a managed identity to this Server, and so away from the metadata address.
func (s *Server) Env() []string {
	return []string{"IDENTITY_ENDPOINT=" + s.Proxy.URL() + "/identity", "IDENTITY_HEADER=" + identityHeader}
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.encoded)
	f()
}

// SetPageSize sets how many resources a page of a listing has. The default is 1,000.
func (s *Server) SetPageSize(size int) { s.locked(func() { s.pageSize = size }) }

// Hasten refills the rate limits so many times faster, for a caller that polls faster than by default.
func (s *Server) Hasten(times int) { s.locked(func() { s.haste = times }) }

// Deny takes away, or gives back, the caller's rights in a resource group.
func (s *Server) Deny(group string, denied bool) {
	s.locked(func() { s.denied[strings.ToLower(group)] = denied })
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	path := strings.ToLower(strings.TrimSuffix(r.URL.Path, "/"))
	parts := strings.Split(path, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case path == "/metadata/endpoints":
		_, _ = fmt.Fprintf(w, `[{"name":"AzureCloud","resourceManager":%q,"authentication":{"audiences":["https://management.example.com/"],"loginEndpoint":%q}}]`,
			s.Proxy.URL(), s.Login.URL())
	case path == "/identity" && r.Header.Get("X-Identity-Header") == identityHeader:
		jsondoc.Parse(`{"access_token":%q,"token_type":"Bearer","expires_on":"%d"}`, token, time.Now().Add(24*time.Hour).Unix()).Reply(w, http.StatusOK)
	case r.Header.Get("Authorization") != "Bearer "+token:
		refuse(w, http.StatusUnauthorized, "InvalidAuthenticationToken")
	case !r.URL.Query().Has("api-version"):
		refuse(w, http.StatusBadRequest, "MissingApiVersionParameter")
	case len(parts) < 4 || parts[1] != "subscriptions" || parts[2] != s.Subscription:
		refuse(w, http.StatusNotFound, "SubscriptionNotFound")
	case parts[3] == "operations":
		s.pollOperation(w, path)
	case parts[3] == "providers":
		s.serveSubscription(w, r, strings.Join(parts[4:], "/"))
	case len(parts) < 8 || parts[3] != "resourcegroups":
		refuse(w, http.StatusBadRequest, "InvalidResourceId")
	case s.denied[parts[4]]:
		refuse(w, http.StatusForbidden, "AuthorizationFailed")
	case !s.groups[parts[4]]:
		refuse(w, http.StatusNotFound, "ResourceGroupNotFound")
	default:
		s.serveGroup(w, r, path)
	}
}

// serveLogin is the client credentials flow of Entra ID.
func (s *Server) serveLogin(w http.ResponseWriter, r *http.Request) {
	authority := s.Login.URL() + "/" + Tenant
	isSigned := strings.HasPrefix(r.FormValue("client_assertion"), "eyJ") // Any certificate will do.
	switch {
	case r.URL.Path == "/"+Tenant+"/v2.0/.well-known/openid-configuration":
		jsondoc.Parse(`{"issuer":"%s/v2.0","authorization_endpoint":"%[1]s/oauth2/v2.0/authorize","token_endpoint":"%[1]s/oauth2/v2.0/token"}`, authority).Reply(w, http.StatusOK)
	case r.URL.Path != "/"+Tenant+"/oauth2/v2.0/token":
		jsondoc.Parse(`{"error":"invalid_tenant","error_description":"AADSTS90002: Tenant not found."}`).Reply(w, http.StatusBadRequest)
	case r.FormValue("client_id") != ClientID, r.FormValue("client_secret") != ClientSecret && r.FormValue("client_assertion") != FederatedToken && !isSigned:
		jsondoc.Parse(`{"error":"invalid_client","error_description":"AADSTS7000215: Invalid client secret provided."}`).Reply(w, http.StatusUnauthorized)
	default:
		jsondoc.Parse(`{"access_token":%q,"token_type":"Bearer","expires_in":3599}`, token).Reply(w, http.StatusOK)
	}
}

// admit takes a token from a bucket that is refilled so often a minute and holds three times that.
func (s *Server) admit(w http.ResponseWriter, bucket string, perMinute int) bool {
	if s.buckets[bucket] == nil {
		s.buckets[bucket] = rate.NewLimiter(rate.Limit(perMinute*s.haste)/60, 3*perMinute)
	}
	if s.buckets[bucket].Allow() {
		return true
	}
	w.Header().Set("Retry-After", fmt.Sprint(max(1, 60/perMinute/s.haste)))
	refuse(w, http.StatusTooManyRequests, "OperationNotAllowed")
	return false
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Ms-Error-Code", code)
	jsondoc.Parse(`{"error":{"code":%q,"message":%q}}`, code, http.StatusText(status)).Reply(w, status)
}
