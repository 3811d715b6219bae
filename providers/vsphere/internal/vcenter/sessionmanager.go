package vcenter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/multiccm/multiccm/internal/inputs"
)

// cloneTicket asks a shared session manager for a ticket to clone its session with.
func (c *Client) cloneTicket(ctx context.Context) (ticket string, err error) {
	bearer := c.Credentials.ManagerToken
	if bearer == "" {
		// The kubelet rotates this token, so it is read at each login.
		bearer, err = inputs.ReadToken(c.Credentials.ManagerTokenFile)
		if err != nil {
			return "", fmt.Errorf("read the token for the session manager: %w", err)
		}
	}
	err = call(ctx, "SessionManagerTicket", c.timeouts.Probe, func(ctx context.Context) (err error) {
		ticket, err = fetchTicket(ctx, c.managerHTTP, c.Credentials.ManagerURL, bearer)
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			return withURL.Err // The URL comes from a Secret.
		}
		return err
	})
	return ticket, err
}

func fetchTicket(ctx context.Context, client *http.Client, address, bearer string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status != http.StatusOK {
		err := fmt.Errorf("the session manager answered with status %d", status)
		if status == http.StatusUnauthorized || status == http.StatusForbidden {
			err = rejected(err)
		}
		return "", err
	}
	var answer struct {
		Token string `json:"token"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer) != nil || answer.Token == "" {
		return "", errors.New("the session manager's answer holds no token")
	}
	return answer.Token, nil
}
