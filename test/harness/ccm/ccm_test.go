package ccm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestStockAWS(t *testing.T) {
	c := cluster.StartForTest(t, cluster.Options{})
	ec2 := faultproxy.NewForTest(t, faultproxy.Options{Handler: http.NotFoundHandler()})
	config := filepath.Join(t.TempDir(), "aws.ini")
	const ini = "[Global]\nRegion=us-east-1\nVPC=vpc-1\nSubnetID=subnet-1\nKubernetesClusterID=test\n"
	if err := os.WriteFile(config, []byte(ini), 0o600); err != nil {
		t.Fatal(err)
	}
	opts := Options{
		StockAWS: true,
		Args:     []string{"--cloud-config=" + config, "--configure-cloud-routes=false"},
		Env:      []string{"AWS_ENDPOINT_URL=" + ec2.URL(), "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test"},
	}
	stock := StartForTest(t, c, opts)

	cluster.Eventually(t, "its metrics say that it leads", func(ctx context.Context) error {
		leads, err := stock.Metric(ctx, "leader_election_master_status", map[string]string{"name": "cloud-controller-manager"})
		if err == nil && leads != 1 {
			err = fmt.Errorf("the status is %v", leads)
		}
		return err
	})
	if len(c.AuditForTest(t, cluster.AuditQuery{User: stock.User, Resource: "leases"})) == 0 {
		t.Errorf("the audit log has no Lease write by %s", stock.User)
	}
	if status, _, err := stock.GetAnonymous(t.Context(), "/metrics"); status != http.StatusForbidden {
		t.Errorf("anonymous /metrics gave %d, %v; want 403", status, err)
	}

	opts.Args = []string{"--no-such-flag"}
	if _, err := Start(t.Context(), c, opts); err == nil || !strings.Contains(err.Error(), "unknown flag") {
		t.Errorf("a failed start gave %v, want the program's own complaint", err)
	}
}

func TestSumSeries(t *testing.T) {
	const text = `# TYPE calls_total counter
calls_total{shard="aws",result="ok"} 3
calls_total{shard="aws",result="error"} 2
calls_total{shard="vsphere",result="ok"} 10
# TYPE wait_seconds histogram
wait_seconds_bucket{le="+Inf"} 4
wait_seconds_sum 1.5
wait_seconds_count 4
`
	for _, test := range []struct {
		name, metric string
		labels       map[string]string
		want         float64
		wantErr      error
	}{
		{name: "sums over the labels left out", metric: "calls_total", labels: map[string]string{"shard": "aws"}, want: 5},
		{name: "reads a histogram's count", metric: "wait_seconds_count", want: 4},
		{name: "an unknown label is no zero", metric: "calls_total", labels: map[string]string{"shard": "oci"}, wantErr: ErrNoSeries},
		{name: "a prefix is no name", metric: "calls", wantErr: ErrNoSeries},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got, err := sumSeries(text, test.metric, test.labels); got != test.want || !errors.Is(err, test.wantErr) {
				t.Errorf("got %v, %v; want %v, %v", got, err, test.want, test.wantErr)
			}
		})
	}
}
