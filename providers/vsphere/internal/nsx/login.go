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
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// login authenticates requests.
type login struct {
	access
	http    *http.Client
	clock   clock.PassiveClock
	backoff *cloudapi.LoginBackoff

	mu sync.Mutex
	// token is VMware Cloud's, and is renewed at renewAt.
	token   string
	renewAt time.Time
}

func (l *login) sign(req *http.Request) error {
	if err := l.backoff.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.vmcToken != "":
		if !l.clock.Now().Before(l.renewAt) {
			if err := l.renew(req.Context()); err != nil {
				return err
			}
		}
		req.Header.Set("csp-auth-token", l.token)
	case l.user != "":
		scheme := "Basic "
		if l.remoteAuth {
			scheme = "Remote "
		}
		req.Header.Set("Authorization", scheme+base64.StdEncoding.EncodeToString([]byte(l.user+":"+l.password)))
	}
	return nil
}

// renew fetches a VMware Cloud access token. Its errors never quote the response,
// which may contain the token.
func (l *login) renew(ctx context.Context) error {
	ctx = cloudapi.Login(ctx, "NSXLogin")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.vmcURL, strings.NewReader(url.Values{"refresh_token": {l.vmcToken}}.Encode()))
	if err != nil {
		return err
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
		return err
	}
	var answer struct {
		Token   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Token == "" {
		return errors.New("VMware Cloud gave no access token")
	}
	l.token, l.renewAt = answer.Token, l.clock.Now().Add(max(time.Minute, time.Duration(answer.Seconds)*time.Second/2))
	return nil
}

// expireToken makes the next request fetch a new VMware Cloud token.
func (l *login) expireToken() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt = time.Time{}
}
