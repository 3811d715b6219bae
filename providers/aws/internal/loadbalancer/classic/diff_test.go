package classic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/subnets"
)

func TestPlanSubnets(t *testing.T) {
	all := subnets.All{{ID: "a1", Zone: "a"}, {ID: "a2", Zone: "a"}, {ID: "b1", Zone: "b"}, {ID: "b2", Zone: "b"}}
	for _, test := range []struct{ name, have, want, moves string }{
		{"another order", "a1 b1", "b1 a1", "[]"},
		{"the only zone changes", "a1", "b1", "[{b1 true} {a1 false}]"},
		{"every subnet changes", "a1 b1", "a2 b2", "[{a1 false} {a2 true} {b1 false} {b2 true}]"},
		{"a new zone comes before a swap", "a1", "a2 b1", "[{b1 true} {a1 false} {a2 true}]"},
		{"a zone goes after a swap", "a1 b1", "b2", "[{b1 false} {b2 true} {a1 false}]"},
	} {
		if got := fmt.Sprint(planSubnets(all, strings.Fields(test.have), strings.Fields(test.want))); got != test.moves {
			t.Errorf("%s: moves are %s, want %s", test.name, got, test.moves)
		}
	}
}

func TestPlanListeners(t *testing.T) {
	secure := model.Listener{Port: 443, NodePort: 30443, Protocol: model.SSL, NodeProtocol: model.TCP, Certificate: "arn:a"}
	have := []types.ListenerDescription{{Listener: &sdkListeners([]model.Listener{secure})[0], PolicyNames: []string{"policy"}}, {}}
	for _, test := range []struct {
		name     string
		edit     func(*model.Listener)
		replaced bool
	}{
		{"a certificate in another case", func(l *model.Listener) { l.Certificate = "ARN:A" }, false},
		{"another certificate", func(l *model.Listener) { l.Certificate = "arn:b" }, true},
		{"another node port", func(l *model.Listener) { l.NodePort++ }, true},
		{"another port", func(l *model.Listener) { l.Port++ }, true},
		{"another protocol to the Nodes", func(l *model.Listener) { l.NodeProtocol = model.SSL }, true},
	} {
		want := []model.Listener{secure}
		test.edit(&want[0])
		remove, add := planListeners(have, want)
		for _, count := range []int{len(remove), len(add), len(portsWithoutPolicy(have, want, "policy"))} {
			if (count == 1) != test.replaced {
				t.Errorf("%s: removes %v and adds %v, or binds a policy wrongly", test.name, remove, add)
			}
		}
	}
}

func TestAttributesMatch(t *testing.T) {
	have := &types.LoadBalancerAttributes{
		AccessLog:          &types.AccessLog{Enabled: true, S3BucketName: aws.String("logs"), EmitInterval: aws.Int32(60)},
		ConnectionDraining: &types.ConnectionDraining{Timeout: aws.Int32(300)},
		ConnectionSettings: &types.ConnectionSettings{IdleTimeout: aws.Int32(60)},
	}
	for _, test := range []struct {
		name  string
		edit  func(*model.Attributes)
		match bool
	}{
		{"no change", func(*model.Attributes) {}, true},
		{"the timeout of draining that is off", func(a *model.Attributes) { a.DrainingTimeout = 5 }, true},
		{"draining", func(a *model.Attributes) { a.Draining = true }, false},
		{"the log's interval", func(a *model.Attributes) { a.LogInterval = 5 }, false},
		{"the log's prefix", func(a *model.Attributes) { a.LogPrefix = "web" }, false},
		{"no log", func(a *model.Attributes) { a.Log = false }, false},
		{"the idle timeout", func(a *model.Attributes) { a.IdleTimeout++ }, false},
		{"cross-zone", func(a *model.Attributes) { a.CrossZone = true }, false},
	} {
		want := model.Attributes{Log: true, LogBucket: "logs", LogInterval: 60, IdleTimeout: 60}
		test.edit(&want)
		if attributesMatch(have, want) != test.match {
			t.Errorf("%s: want a match to be %v", test.name, test.match)
		}
	}
}
