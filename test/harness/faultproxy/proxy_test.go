package faultproxy_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const cut = "cut"

// echo returns a proxy whose server repeats each body, and that server's call count.
func echo(t *testing.T) (*faultproxy.Proxy, *atomic.Int32) {
	served := new(atomic.Int32)
	return faultproxy.NewForTest(t, faultproxy.Options{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})}), served
}

// post returns the status and body of the answer, or cut.
func post(ctx context.Context, address, body string) string {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=KEY/20260101/us-east-1/ec2/aws4_request")
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return cut
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, answer)
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func TestFaults(t *testing.T) {
	shout := func(_ *http.Response, body []byte) []byte { return append(bytes.ToUpper(body), '!') }
	for _, test := range []struct {
		name    string
		fault   faultproxy.Fault
		want    string
		served  int32
		atLeast time.Duration
	}{
		{name: "no fault only counts", want: "200 Action=A", served: 1},
		{name: "delay", fault: faultproxy.Delay(50 * time.Millisecond), want: "200 Action=A", served: 1, atLeast: 50 * time.Millisecond},
		{name: "cut before the server acts", fault: faultproxy.CutBefore(), want: cut},
		{name: "cut after the server acts", fault: faultproxy.CutAfter(), want: cut, served: 1},
		{name: "canned reply", fault: faultproxy.Reply(418, "text/plain", "tea"), want: "418 tea"},
		{name: "EC2 throttling", fault: faultproxy.EC2Throttle(), want: "503 <Response><Errors><Error><Code>RequestLimitExceeded<"},
		{name: "ELB throttling", fault: faultproxy.ELBThrottle(), want: "400 <ErrorResponse><Error><Type>Sender</Type><Code>Throttling<"},
		{name: "edited form", fault: faultproxy.EditForm(func(f url.Values) { f.Set("B", "c") }), want: "200 Action=A&B=c", served: 1},
		{name: "rewritten response", fault: faultproxy.RewriteResponse(shout), want: "200 ACTION=A!", served: 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			proxy, served := echo(t)
			rule := proxy.Add(faultproxy.Rule{Fault: test.fault})
			start := time.Now()
			if got := post(t.Context(), proxy.URL(), "Action=A"); !strings.HasPrefix(got, test.want) {
				t.Errorf("answer = %q, want %q", got, test.want)
			}
			if took := time.Since(start); took < test.atLeast {
				t.Errorf("took %v, want at least %v", took, test.atLeast)
			}
			if served.Load() != test.served || rule.Hits() != 1 || proxy.Calls()[0].Forwarded != (test.served == 1) {
				t.Errorf("served %d with %d hits, want %d with one: %+v", served.Load(), rule.Hits(), test.served, proxy.Calls())
			}
		})
	}
}

func TestRuleChoosesCalls(t *testing.T) {
	proxy, _ := echo(t)
	proxy.Add(faultproxy.Rule{
		Operation: "A", Skip: 1, Count: 2, Fault: faultproxy.Reply(500, "text/plain", ""),
		Match: func(call faultproxy.Call) bool { return !call.Form.Has("Spare") },
	})
	for _, body := range []string{"Action=B", "Action=A", "Action=A&Spare=1", "Action=A", "Action=A", "Action=A"} {
		post(t.Context(), proxy.URL(), body)
	}
	var got []int
	for _, call := range proxy.Calls() {
		got = append(got, call.Status)
	}
	if diff := cmp.Diff([]int{200, 200, 200, 500, 500, 200}, got); diff != "" {
		t.Errorf("statuses (-want +got):\n%s", diff)
	}
}

func TestLastSeesOnlyWhatTheRulesForward(t *testing.T) {
	server, _ := echo(t)
	proxy := faultproxy.NewForTest(t, faultproxy.Options{Target: server.URL(), Last: func(e faultproxy.Exchange) (*http.Response, error) {
		return faultproxy.Reply(200, "text/plain", "saw "+e.Call.Operation)(e)
	}})
	proxy.Add(faultproxy.Rule{Operation: "A", Fault: faultproxy.CutBefore()})
	got := []string{post(t.Context(), proxy.URL(), "Action=A"), post(t.Context(), proxy.URL(), "Action=B")}
	if diff := cmp.Diff([]string{cut, "200 saw B"}, got); diff != "" {
		t.Errorf("answers (-want +got):\n%s", diff)
	}
}

func TestCallsAreNamed(t *testing.T) {
	proxy, _ := echo(t)
	post(t.Context(), proxy.URL(), "Action=DescribeInstances")
	post(t.Context(), proxy.URL()+"/sdk", `<?xml version="1.0"?><s:Envelope><s:Header><id/></s:Header><s:Body><Login/></s:Body></s:Envelope>`)
	post(t.Context(), proxy.URL()+"/rest/session", "{}")
	want := map[string]int{"DescribeInstances": 1, "Login": 1, "POST /rest/session": 1}
	if diff := cmp.Diff(want, proxy.Counts()); diff != "" {
		t.Errorf("counts (-want +got):\n%s", diff)
	}
	if calls := proxy.Calls("DescribeInstances"); len(calls) != 1 || calls[0].Caller != "KEY" {
		t.Errorf("calls = %+v, want one by KEY", calls)
	}
	if proxy.ResetCalls(); proxy.Count() != 0 {
		t.Errorf("%d calls after a reset", proxy.Count())
	}
}

func TestHeldCalls(t *testing.T) {
	for _, test := range []struct {
		name        string
		fault       faultproxy.Fault
		servedFirst int32
		end         func(*faultproxy.Proxy, *faultproxy.ActiveRule)
		want        string
	}{
		{"removing the rule forwards the call", faultproxy.Hang(), 0, func(_ *faultproxy.Proxy, r *faultproxy.ActiveRule) { r.Remove() }, "200 x"},
		{"removing all rules delivers the answer", faultproxy.HangAfter(), 1, func(p *faultproxy.Proxy, _ *faultproxy.ActiveRule) { p.RemoveRules() }, "200 x"},
		{"closing the proxy cuts the call", faultproxy.Hang(), 0, func(p *faultproxy.Proxy, _ *faultproxy.ActiveRule) { p.Close() }, cut},
	} {
		t.Run(test.name, func(t *testing.T) {
			proxy, served := echo(t)
			rule := proxy.Add(faultproxy.Rule{Count: 1, Fault: test.fault})
			answer := make(chan string, 1)
			go func() { answer <- post(t.Context(), proxy.URL(), "x") }()
			await(t, "the call is held", func() bool { return rule.Hits() == 1 && served.Load() == test.servedFirst })
			if got := post(t.Context(), proxy.URL(), "y"); got != "200 y" || len(answer) > 0 {
				t.Errorf("a later call gave %q and %d held calls ended, want it to overtake", got, len(answer))
			}
			test.end(proxy, rule)
			if got := <-answer; got != test.want {
				t.Errorf("answer = %q, want %q", got, test.want)
			}
		})
	}
}

func TestLateCallsLandAfterTheirClientHasGone(t *testing.T) {
	for name, test := range map[string]struct {
		fault        faultproxy.Fault
		clientLeaves bool
	}{
		"the client leaves": {faultproxy.Late(), true},
		"the client is cut": {faultproxy.CutThenLate(), false},
	} {
		t.Run(name, func(t *testing.T) {
			proxy, served := echo(t)
			rule := proxy.Add(faultproxy.Rule{Count: 1, Fault: test.fault})
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			answer := make(chan string, 1)
			go func() { answer <- post(ctx, proxy.URL(), "x") }()
			await(t, "the call is held", func() bool { return rule.Hits() == 1 })
			if test.clientLeaves {
				leave()
			}
			if got := <-answer; got != cut || served.Load() != 0 {
				t.Errorf("answer = %q with %d served, want neither", got, served.Load())
			}
			rule.Remove()
			await(t, "the call has landed", func() bool { return served.Load() == 1 })
		})
	}
}

func TestLongPollStreamsOverTLS(t *testing.T) {
	proxy := faultproxy.NewForTest(t, faultproxy.Options{TLS: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(proxy.CertificatePEM())
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	resp, err := client.Get(proxy.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("read %q, %v; want the first line while the call is open", line, err)
	}
}

func TestRelay(t *testing.T) {
	proxy, served := echo(t)
	relay := faultproxy.NewRelayForTest(t, proxy.Addr())
	address := "http://" + relay.Addr()

	relay.Cut()
	if got := post(t.Context(), address, "x"); got != cut {
		t.Errorf("through a cut relay: %q", got)
	}
	relay.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if got := post(ctx, address, "x"); got != cut || ctx.Err() == nil || served.Load() != 0 {
		t.Errorf("through a black hole: %q with %d served, want silence until the deadline", got, served.Load())
	}
	relay.Heal()
	if got := post(t.Context(), address, "x"); got != "200 x" {
		t.Errorf("through a healed relay: %q", got)
	}
}
