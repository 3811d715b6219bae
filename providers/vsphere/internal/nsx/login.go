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
)

// retryRejectedAfter keeps a wrong password from locking the account.
const retryRejectedAfter = 5 * time.Minute

// login authenticates requests.
type login struct {
	access
	http  *http.Client
	clock clock.PassiveClock

	mu sync.Mutex
	// token is VMware Cloud's, and is renewed at renewAt.
	token   string
	renewAt time.Time
	// rejection stands in for every request until retryAt.
	rejection error
	retryAt   time.Time
}

func (l *login) sign(req *http.Request) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.clock.Now().Before(l.retryAt):
		return l.rejection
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

// renew repeats nothing of the answer, which may quote the token.
func (l *login) renew(ctx context.Context) error {
	ctx = context.WithValue(ctx, callKey{}, providers.Call{Operation: "NSXLogin"})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.vmcURL, strings.NewReader(url.Values{"refresh_token": {l.vmcToken}}.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	body, err := exchange(l.http, req)
	if refusal, ok := errors.AsType[*apiError](err); ok {
		err = fmt.Errorf("VMware Cloud answers the token with status %d", refusal.status)
		if refusal.status/100 == 4 && !refusal.overloaded() {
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

// refused records that NSX has turned a login away. It returns nil if a new token may help.
func (l *login) refused(cause error, attempt int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewAt = (time.Time{}); l.vmcToken != "" && attempt == 1 {
		return nil
	}
	l.retryAt = l.clock.Now().Add(retryRejectedAfter)
	// It hides the status, or every request that it stands in for would start the wait anew.
	l.rejection = fmt.Errorf("%w: %s; they are tried again when they change, or after %v", providers.ErrRejected, cause.Error(), retryRejectedAfter)
	return l.rejection
}
