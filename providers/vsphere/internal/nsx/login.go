package nsx

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// login authenticates requests.
type login struct {
	access
	http  *http.Client
	clock clock.PassiveClock
	guard *lockoutGuard
	token cloudapi.Lazy[accessToken]
}

// accessToken is VMware Cloud's.
type accessToken struct {
	value   string
	renewAt time.Time
}

// send adds the credentials to a request, and exchanges it.
func (l *login) send(req *http.Request) ([]byte, error) {
	switch {
	case l.vmcToken != "":
		return l.sendWithToken(req)
	case l.user != "":
		scheme := "Basic "
		if l.remoteAuth {
			scheme = "Remote "
		}
		req.Header.Set("Authorization", scheme+base64.StdEncoding.EncodeToString([]byte(l.user+":"+l.password)))
	}
	return exchange(l.http, req)
}

func (l *login) sendWithToken(req *http.Request) ([]byte, error) {
	token, err := l.token.Get(req.Context(), requestTimeout, l.fetchToken)
	if err == nil && !l.clock.Now().Before(token.renewAt) {
		l.token.Expire(token)
		token, err = l.token.Get(req.Context(), requestTimeout, l.fetchToken)
	}
	if err != nil {
		return nil, err
	}
	req.Header.Set("csp-auth-token", token.value)
	answer, err := exchange(l.http, req)
	if loginRejected(err) {
		l.token.Expire(token)
	}
	return answer, err
}

// fetchToken never quotes the response in an error, because it may contain the token.
func (l *login) fetchToken(ctx context.Context, _ *accessToken) (*accessToken, error) {
	ctx = cloudapi.Login(ctx, "NSXLogin")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.vmcURL, strings.NewReader(url.Values{"refresh_token": {l.vmcToken}}.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	body, err := exchange(l.http, req)
	if apiErr, ok := errors.AsType[*apiError](err); ok {
		err = fmt.Errorf("VMware Cloud answers the token with status %d", apiErr.status)
		if apiErr.status/100 == 4 && !apiErr.overloaded() {
			err = fmt.Errorf("%w: %w", providers.ErrRejected, err)
		}
	}
	if err != nil {
		return nil, err
	}
	var answer struct {
		Token   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Token == "" {
		return nil, errors.New("VMware Cloud gave no access token")
	}
	return &accessToken{answer.Token, l.clock.Now().Add(max(time.Minute, time.Duration(answer.Seconds)*time.Second/2))}, nil
}
