package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

const (
	credentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS"
	tokenScope          = "https://www.googleapis.com/auth/cloud-platform"
)

// login is a checked way to log in. The zero value is the host's service account.
type login struct {
	// key is a file of credentials, and keyType its kind.
	key     []byte
	keyType google.CredentialsType

	// exchangeURL, if set, gives a token for exchangeBody and the host's own token.
	exchangeURL, exchangeBody string
}

// loadLogin looks at the environment only with the word nil as the token-url, as the stock CCM does.
func loadLogin(report *configfile.Report, g globalSection, opts providers.Options) login {
	variable := os.Getenv(credentialsVariable)
	switch {
	case g.CredentialsFile != "":
		return loadKey(report, "global.credentials-file", g.CredentialsFile, opts)
	case g.TokenURL == "nil" && variable != "":
		return loadKey(report, "$"+credentialsVariable, variable, opts)
	case g.TokenURL == "" && variable != "":
		report.Warnf("$"+credentialsVariable, "has no effect without the line token-url = nil")
	case g.TokenURL == "", g.TokenURL == "nil":
	case !isURL(g.TokenURL):
		report.Faultf("global.token-url", "must be a URL, or the word nil")
	default:
		return login{exchangeURL: g.TokenURL, exchangeBody: g.TokenBody}
	}
	return login{}
}

func loadKey(report *configfile.Report, source, path string, opts providers.Options) login {
	raw, err := opts.Inputs.File(path)
	var text string
	if err == nil {
		text, err = inputs.Text(raw)
	}
	if err != nil {
		report.Faultf(source, "%w", err)
		return login{}
	}
	var key struct{ Type google.CredentialsType }
	kinds := []google.CredentialsType{google.ServiceAccount, google.ExternalAccount, google.ImpersonatedServiceAccount, google.AuthorizedUser}
	if json.Unmarshal([]byte(text), &key) != nil || !slices.Contains(kinds, key.Type) {
		report.Faultf(source, "%s must be the JSON file of a service account's key or of a workload identity", path)
	}
	return login{key: []byte(text), keyType: key.Type}
}

func (b *backend) fetchToken(ctx context.Context) (token cloudapi.Token, err error) {
	if b.login.key != nil {
		token, err = b.keyToken(ctx)
	} else {
		token, err = b.hostToken(ctx)
	}
	if err == nil && b.login.exchangeURL != "" {
		token, err = b.exchange(ctx, token)
	}
	if err != nil {
		return token, fmt.Errorf("logging in: %w", err)
	}
	return token, nil
}

// askHost reads a value of the metadata server.
func (b *backend) askHost(ctx context.Context, path string) (string, error) {
	value, err := metadata.NewClient(cloudapi.LoginClient(b.metadata, "Metadata")).GetWithContext(ctx, path)
	if err != nil {
		return "", fmt.Errorf("asking the metadata server for %s: %.300s", path, err.Error())
	}
	return strings.TrimSpace(value), nil
}

func (b *backend) hostToken(ctx context.Context) (cloudapi.Token, error) {
	text, err := b.askHost(ctx, "instance/service-accounts/default/token")
	if err != nil {
		return cloudapi.Token{}, err
	}
	var token oauth2.Token
	if json.Unmarshal([]byte(text), &token) != nil || token.AccessToken == "" {
		return cloudapi.Token{}, errGarbled
	}
	return cloudapi.Token{Value: token.AccessToken, Expires: time.Now().Add(time.Duration(token.ExpiresIn) * time.Second)}, nil
}

func (b *backend) keyToken(ctx context.Context) (cloudapi.Token, error) {
	watch := &refusalWatch{next: cloudapi.LoginClient(b.http, "Token").Transport}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: watch, Timeout: callTimeout})
	credentials, err := google.CredentialsFromJSONWithType(ctx, b.login.key, b.login.keyType, tokenScope)
	if err != nil {
		return cloudapi.Token{}, err
	}
	token, err := credentials.TokenSource.Token()
	if err != nil {
		return cloudapi.Token{}, cmp.Or(watch.refusal, err)
	}
	return cloudapi.Token{Value: token.AccessToken, Expires: token.Expiry}, nil
}

// refusalWatch notes that a token endpoint has refused the credentials. The library tells that only in its text.
type refusalWatch struct {
	next    http.RoundTripper
	refusal error
}

func (w *refusalWatch) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil || !slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}, response.StatusCode) {
		return response, err
	}
	defer response.Body.Close()
	var body struct {
		Description string `json:"error_description"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, inputs.MiB)).Decode(&body) // The status says enough.
	w.refusal = fmt.Errorf("%w by %s: %.200s", providers.ErrRejected, request.URL.Host, cmp.Or(body.Description, response.Status))
	return nil, w.refusal
}

// exchange is how a control plane in one project gets the token for another.
func (b *backend) exchange(ctx context.Context, own cloudapi.Token) (cloudapi.Token, error) {
	request, err := http.NewRequestWithContext(cloudapi.Login(ctx, "Token"), http.MethodPost, b.login.exchangeURL, strings.NewReader(b.login.exchangeBody))
	if err != nil {
		return cloudapi.Token{}, err
	}
	request.Header.Set("Authorization", "Bearer "+own.Value)
	answer, err := decode[struct {
		AccessToken string
		ExpireTime  time.Time
	}](func() (*http.Response, error) { return b.http.Do(request) })
	return cloudapi.Token{Value: answer.AccessToken, Expires: answer.ExpireTime}, err
}
