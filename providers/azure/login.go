package azure

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// These override the file, as in the stock CCM. The webhook of workload identity sets all but the secret.
const (
	tenantVariable    = "AZURE_TENANT_ID"
	clientVariable    = "AZURE_CLIENT_ID"
	secretVariable    = "AZURE_CLIENT_SECRET"
	tokenFileVariable = "AZURE_FEDERATED_TOKEN_FILE"
)

// loginKeys are the keys of azure.json that say how to log in.
type loginKeys struct {
	Tenant string `yaml:"tenantId"`
	Client string `yaml:"aadClientId"`

	Federated bool   `yaml:"useFederatedWorkloadIdentityExtension"`
	TokenFile string `yaml:"aadFederatedTokenFile"`

	Managed  bool   `yaml:"useManagedIdentityExtension"`
	Identity string `yaml:"userAssignedIdentityID"`

	Secret              string `yaml:"aadClientSecret"`
	CertificatePath     string `yaml:"aadClientCertPath"`
	CertificatePassword string `yaml:"aadClientCertPassword"`

	// These are refused.
	DataPlaneIdentity string `yaml:"aadMSIDataPlaneIdentityPath"`
	IdentitySystem    string `yaml:"identitySystem"`
}

// login is a checked way to log in.
type login struct {
	loginKeys
	certificates []*x509.Certificate
	key          crypto.PrivateKey
}

var tenantName = regexp.MustCompile(`^[A-Za-z0-9.-]+$`)

// loadLogin takes the first way that the file offers, in the stock CCM's order.
func loadLogin(report *configfile.Report, keys loginKeys, inputs providers.Inputs) login {
	l := login{loginKeys: keys}
	l.Tenant = strings.TrimSpace(cmp.Or(os.Getenv(tenantVariable), l.Tenant))
	l.Client = strings.TrimSpace(cmp.Or(os.Getenv(clientVariable), l.Client))
	l.Secret = cmp.Or(os.Getenv(secretVariable), l.Secret)
	if file := os.Getenv(tokenFileVariable); file != "" {
		l.Federated = true
		l.TokenFile = file
	}
	if strings.EqualFold(l.IdentitySystem, "adfs") {
		report.Faultf("identitySystem", "ADFS is not supported")
	}
	switch {
	case l.Federated && l.TokenFile == "":
		report.Faultf("aadFederatedTokenFile", "is missing, and so is $%s", tokenFileVariable)
	case l.Federated:
	case l.Managed:
		return l
	case l.Secret != "":
	case l.CertificatePath != "":
		l.loadCertificate(report, inputs)
	case l.DataPlaneIdentity != "":
		report.Faultf("aadMSIDataPlaneIdentityPath", "is not supported")
		return l
	default:
		report.Faultf("", "there is no login: set useManagedIdentityExtension, aadClientSecret or aadClientCertPath, or use workload identity")
		return l
	}
	if !tenantName.MatchString(l.Tenant) {
		report.Faultf("tenantId", "must be the ID or the domain of a tenant")
	}
	if l.Client == "" {
		report.Faultf("aadClientId", "is missing")
	}
	return l
}

func (l *login) loadCertificate(report *configfile.Report, inputs providers.Inputs) {
	raw, err := inputs.File(l.CertificatePath)
	if err != nil {
		report.Faultf("aadClientCertPath", "%w", err)
		return
	}
	if l.certificates, l.key, err = azidentity.ParseCertificates(raw, []byte(l.CertificatePassword)); err != nil {
		report.Faultf("aadClientCertPath", "must hold a certificate and its key, as PEM, or as PKCS #12 under aadClientCertPassword")
	}
}

// credential makes no call. The SDK's default chain is not used: it would ask the metadata address unbidden.
func (b *backend) credential(at site) (azcore.TokenCredential, error) {
	l := b.login
	options := azcore.ClientOptions{
		Cloud:     cloud.Configuration{ActiveDirectoryAuthorityHost: at.login},
		Transport: cloudapi.LoginClient(b.http, "Token"),
		Retry:     policy.RetryOptions{MaxRetries: -1},
	}
	// Instance discovery would have Azure's public cloud vouch for a login host that the operator has chosen.
	switch {
	case l.Federated:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, TenantID: l.Tenant, ClientID: l.Client, TokenFilePath: l.TokenFile, DisableInstanceDiscovery: true,
		})
	case l.Managed:
		options.Transport = cloudapi.LoginClient(b.metadata, "Token")
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options, ID: l.identity()})
	case l.Secret != "":
		return azidentity.NewClientSecretCredential(l.Tenant, l.Client, l.Secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	}
	return azidentity.NewClientCertificateCredential(l.Tenant, l.Client, l.certificates, l.key,
		&azidentity.ClientCertificateCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true, SendCertificateChain: true})
}

// identity returns nil for the host's own.
func (l login) identity() azidentity.ManagedIDKind {
	switch id := strings.TrimSpace(l.Identity); {
	case id == "":
		return nil
	case strings.Contains(strings.ToLower(id), "/subscriptions/"):
		return azidentity.ResourceID(id)
	default:
		return azidentity.ClientID(id)
	}
}

// loginCode finds Entra ID's code for a refusal, and the sentence that follows it.
var loginCode = regexp.MustCompile(`AADSTS\d+[^"\\\n]{0,150}`)

// fetchToken shortens the SDK's errors, which quote the whole response.
func fetchToken(ctx context.Context, credential azcore.TokenCredential, audience string) (cloudapi.Token, error) {
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{strings.TrimSuffix(audience, "/") + "/.default"}})
	if err == nil {
		return cloudapi.Token{Value: token.Token, Expires: token.ExpiresOn}, nil
	}
	if failure, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && failure.RawResponse != nil {
		if status := failure.RawResponse.StatusCode; status == http.StatusBadRequest || status == http.StatusUnauthorized {
			return cloudapi.Token{}, fmt.Errorf("logging in: %w: %s", providers.ErrRejected, cmp.Or(loginCode.FindString(err.Error()), http.StatusText(status)))
		}
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return cloudapi.Token{}, fmt.Errorf("logging in: %.300s", line)
}
