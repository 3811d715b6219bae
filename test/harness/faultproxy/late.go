package faultproxy

import (
	"context"
	"net/http"
)

// Late holds a call until the rule is removed, and then forwards it even if the
// client has given up or died. A cloud does that with a request that it has queued.
func Late() Fault {
	return func(e Exchange) (*http.Response, error) {
		<-e.Removed
		return e.Forward(e.Request.WithContext(context.WithoutCancel(e.Request.Context())))
	}
}

// CutThenLate drops the connection at once, so that the client moves on, and
// forwards the call when the rule is removed.
func CutThenLate() Fault {
	return func(e Exchange) (*http.Response, error) {
		go func() {
			resp, err := Late()(e)
			if err == nil {
				_ = resp.Body.Close()
			}
		}()
		return nil, errCut
	}
}
