package oci

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/common/auth"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// metadataURLs guards the SDK's variables for the addresses of the instance metadata. It
// is held while an instance principal reads that, which delays no other kind of login.
var metadataURLs sync.Mutex

// credentials is one of the three ways to log in.
type credentials interface {
	// logIn may block for minutes: the SDK takes no context here.
	logIn(b *backend, region string) (signer common.KeyProvider, tenancy string, err error)

	// needsMetadata reports whether the login works only on an OCI instance.
	needsMetadata() bool
}

func loadCredentials(report *configfile.Report, file configFile, getenv func(string) string) credentials {
	asInstance := file.InstancePrincipals || file.Auth.InstancePrincipals
	switch {
	case asInstance && file.WorkloadIdentity:
		report.Faultf("useWorkloadIdentity", "and useInstancePrincipals exclude each other")
		return nil
	case asInstance:
		return instancePrincipal{}
	case file.WorkloadIdentity:
		return loadWorkloadIdentity(report, getenv)
	}
	return loadAPIKey(report, file.Auth)
}

type apiKey struct {
	tenancy, user, fingerprint string
	key                        *rsa.PrivateKey
}

func loadAPIKey(report *configfile.Report, section authSection) apiKey {
	k := apiKey{
		tenancy: ocid(report, "auth.tenancy", section.Tenancy, "tenancy"), user: ocid(report, "auth.user", section.User, "user"),
		fingerprint: strings.TrimSpace(section.Fingerprint),
	}
	for _, needed := range [][2]string{{"tenancy", k.tenancy}, {"user", k.user}, {"fingerprint", k.fingerprint}, {"key", section.Key}} {
		if needed[1] == "" {
			report.Faultf("auth."+needed[0], "is needed, unless useInstancePrincipals or useWorkloadIdentity is true")
		}
	}
	var err error
	k.key, err = common.PrivateKeyFromBytesWithPassword([]byte(section.Key), []byte(cmp.Or(section.Passphrase, section.OldPassphrase)))
	if err != nil && section.Key != "" {
		report.Faultf("auth.key", "must be an RSA key in PEM, with auth.passphrase if it is encrypted")
	}
	return k
}

func (k apiKey) PrivateRSAKey() (*rsa.PrivateKey, error) { return k.key, nil }

func (k apiKey) KeyID() (string, error) { return k.tenancy + "/" + k.user + "/" + k.fingerprint, nil }

func (apiKey) needsMetadata() bool { return false }

func (k apiKey) logIn(*backend, string) (common.KeyProvider, string, error) {
	return k, k.tenancy, nil
}

type instancePrincipal struct{}

func (instancePrincipal) needsMetadata() bool { return true }

func (instancePrincipal) provider(b *backend) (common.ConfigurationProvider, error) {
	metadataURLs.Lock()
	defer metadataURLs.Unlock()
	return auth.InstancePrincipalConfigurationProviderWithCustomClient(func(common.HTTPRequestDispatcher) (common.HTTPRequestDispatcher, error) {
		return cloudapi.LoginClient(b.http, "Login"), nil
	})
}

func (p instancePrincipal) logIn(b *backend, _ string) (common.KeyProvider, string, error) {
	provider, err := p.provider(b)
	if err != nil {
		return nil, "", err
	}
	tenancy, err := provider.TenancyOCID()
	return &tokenSigner{provider: provider}, tenancy, err
}

// workloadIdentity exchanges the pod's token at an identity domain.
type workloadIdentity struct {
	exchange   auth.TokenExchangeBuilder
	tokenPath  string
	asInstance bool
}

func loadWorkloadIdentity(report *configfile.Report, getenv func(string) string) workloadIdentity {
	const prefix = "OCI_WORKLOAD_IDENTITY_"
	get := func(name string) string { return strings.TrimSpace(getenv(prefix + name)) }
	w := workloadIdentity{
		tokenPath: cmp.Or(get("TOKEN_PATH"), auth.KubernetesServiceAccountTokenPath),
		exchange: auth.TokenExchangeBuilder{
			DomainUrl: strings.TrimRight(get("DOMAIN_URL"), "/"), ResType: get("RESOURCE_TYPE"), RpstExp: get("RPST_EXP"),
			ClientId: get("CLIENT_ID"), ClientSecret: get("CLIENT_SECRET"),
			RequestedTokenType: cmp.Or(get("REQUESTED_TOKEN_TYPE"), "urn:oci:token-type:oci-rpst"),
			SubjectTokenType:   cmp.Or(get("SUBJECT_TOKEN_TYPE"), "jwt"),
		},
	}
	const asInstance = "USE_INSTANCE_PRINCIPAL_FOR_TOKEN_EXCHANGE"
	var err error
	w.asInstance, err = strconv.ParseBool(cmp.Or(get(asInstance), "false"))
	if err != nil {
		report.Faultf("$"+prefix+asInstance, "must be true or false")
	}
	if !isOrigin(w.exchange.DomainUrl) {
		report.Faultf("$"+prefix+"DOMAIN_URL", "must be the identity domain's URL, without a path")
	}
	if w.exchange.ResType == "" && strings.HasSuffix(w.exchange.RequestedTokenType, "rpst") {
		report.Faultf("$"+prefix+"RESOURCE_TYPE", "is needed")
	}
	if !w.asInstance && (w.exchange.ClientId == "" || w.exchange.ClientSecret == "") {
		report.Faultf("$"+prefix+"CLIENT_ID", "and %sCLIENT_SECRET are needed, unless %s is true", prefix, prefix+asInstance)
	}
	return w
}

// GetToken reads the file each time, as the kubelet replaces it.
func (w workloadIdentity) GetToken() (string, error) {
	return inputs.ReadToken(w.tokenPath)
}

func (w workloadIdentity) needsMetadata() bool { return w.asInstance }

func (w workloadIdentity) logIn(b *backend, region string) (signer common.KeyProvider, tenancy string, err error) {
	w.exchange.Region = region
	if w.asInstance {
		w.exchange.InstancePrincipalProvider, err = instancePrincipal{}.provider(b)
		if err != nil {
			return nil, "", err
		}
	}
	regionTable.Lock()
	provider, err := auth.TokenExchangeConfigurationProviderFromIssuer(w, w.exchange)
	regionTable.Unlock()
	if err != nil {
		return nil, "", err
	}
	exchanged := &tokenSigner{provider: provider}
	if !w.asInstance {
		exchanged.backoff = b.logins.For(b.opts.Clock, w.exchange.DomainUrl, w.exchange.ClientId, w.exchange.ClientSecret)
	}
	if _, err := exchanged.KeyID(); err != nil {
		return nil, "", fmt.Errorf("exchanging the pod's token: %w", err)
	}
	// A resource's token and a user's name the tenancy differently.
	for _, name := range []string{auth.TenancyOCIDClaimKey, "tenant"} {
		claim, err := provider.(auth.ClaimHolder).GetClaim(name)
		if tenancy, ok := claim.(string); ok {
			return exchanged, tenancy, nil
		}
		if err != nil && !errors.Is(err, auth.ErrNoSuchClaim) {
			return nil, "", fmt.Errorf("exchanging the pod's token: %w", err)
		}
	}
	return nil, "", errors.New("the exchanged token names no tenancy")
}
