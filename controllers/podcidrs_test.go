package controllers

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
)

func hasPodCIDRs(n *v1.Node) bool { return len(n.Spec.PodCIDRs) > 0 }

// A leader's write is held up on its way, and arrives after its successor has served another Node.
func TestALateWriteGivesNoPodCIDRTwice(t *testing.T) {
	for _, field := range []string{`"multiccm.io/reserved-pod-cidrs":"`, `"podCIDRs"`} {
		t.Run(field, func(t *testing.T) {
			r := newFixture(t)
			r.config.PodCIDRs = []Pool{{Range: netip.MustParsePrefix("10.244.0.0/16"), MaskSize: 24}}
			late := make(chan func(), 1)
			var holding atomic.Bool
			holding.Store(true)
			r.wrapWriter(func(next http.RoundTripper, request *http.Request) (*http.Response, error) {
				body, _ := io.ReadAll(request.Body)
				request = request.Clone(context.WithoutCancel(request.Context()))
				request.Body = io.NopCloser(bytes.NewReader(body))
				if !holding.Load() || request.URL.Path != "/api/v1/nodes/first" || !bytes.Contains(body, []byte(field)) {
					return next.RoundTrip(request)
				}
				select {
				case late <- func() {
					response, err := next.RoundTrip(request)
					r.must(err)
					r.must(response.Body.Close())
				}:
				default:
				}
				return nil, errors.New("no answer")
			})
			stop := r.start()
			r.join("first")
			deliver := <-late
			stop()

			// The successor cannot write to the first Node either.
			r.start()
			r.join("another")
			another := r.await("another", "given podCIDRs", hasPodCIDRs)
			deliver()
			holding.Store(false)
			first := r.await("first", "given podCIDRs", hasPodCIDRs)
			if slices.Equal(first.Spec.PodCIDRs, another.Spec.PodCIDRs) {
				t.Errorf("both Nodes have %s", first.Spec.PodCIDRs)
			}
		})
	}
}
