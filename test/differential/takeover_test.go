package differential

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// applyAndKill takes the round's steps, and kills the program in the midst of them or
// after them. It reports whether the program had more to write.
func (s *side) applyAndKill(r round) (interrupted bool) {
	s.t.Helper()
	writes := 0
	held := s.account.Proxy.Add(faultproxy.Rule{
		Match: func(call faultproxy.Call) bool {
			if strings.HasPrefix(call.Operation, "Describe") || call.Operation == "GetCallerIdentity" {
				return false
			}
			writes++
			return r.killAt > 0 && writes >= r.killAt
		},
		Fault: func(exchange faultproxy.Exchange) (*http.Response, error) {
			<-exchange.Request.Context().Done()
			return nil, errors.New("the caller was killed")
		},
	})
	defer held.Remove()
	s.apply(r)
	cluster.Eventually(s.t, s.String()+" is idle or has reached the fatal write", func(ctx context.Context) error {
		if held.Hits() > 0 {
			return nil
		}
		return s.idle(ctx, quietAfterServices)
	})
	s.program.Kill()
	cluster.Eventually(s.t, "the last calls have ended", func(context.Context) error {
		if slices.ContainsFunc(s.account.Proxy.Calls(), func(call faultproxy.Call) bool { return call.Completed.IsZero() }) {
			return errors.New("one is in flight")
		}
		return nil
	})
	s.account.Proxy.ResetCalls()
	return held.Hits() > 0
}

// recreations returns the writes of a successor that replaced something. It found the
// account as before, and left it as after. kept has the load balancers whose Services live on.
func recreations(writes []faultproxy.Call, before, after moto.Snapshot, kept []string, interrupted bool) []faultproxy.Call {
	return slices.DeleteFunc(slices.Clone(writes), func(call faultproxy.Call) bool {
		if call.Status != http.StatusOK {
			return true
		}
		switch call.Operation {
		case "DeleteLoadBalancer":
			return !slices.ContainsFunc(kept, func(name string) bool { return strings.Contains(string(call.Body), name) })
		case "DeleteTargetGroup":
			name := strings.Split(call.Form.Get("TargetGroupArn"), "/")[1]
			return after["target-group/"+name] == nil
		case "CreateSecurityGroup":
			return before["security-group/"+call.Form.Get("GroupName")] == nil
		case "DeleteListener", "DeleteLoadBalancerListeners":
			return interrupted // It may be what the interrupted step called for.
		}
		return true
	})
}
