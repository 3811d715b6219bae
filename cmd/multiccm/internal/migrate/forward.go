package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/shardstatus"
)

// Forward returns the steps that hand over to the shard.
//
// A stock CCM that elects keeps serving until the shard has logged in and waits for its Lease.
// One that does not cannot be held back, so it stops before multiccm is installed.
func (m Migration) Forward(installation Installation, valuesFile string) []Step {
	var steps []Step
	if len(installation.Secrets) > 0 {
		steps = append(steps, m.copySecrets(installation))
	}
	install := Step{
		Title: fmt.Sprintf("Install multiccm yourself, and wait until it has logged in:\n   helm install multiccm-%s CHART --namespace=%s --values=%s --set image.repository=REPOSITORY",
			m.Shard(), m.Stock.Namespace, valuesFile),
		act:   m.resumeShard,
		check: m.checkShardIsSound,
	}
	stop := Step{
		Title: fmt.Sprintf("Stop the stock CCM, %s. It stays installed, for the way back.", m.Stock),
		act:   func(ctx context.Context) error { return m.Stock.Suspend(ctx, m.Client) },
		check: func(ctx context.Context) error { return m.Stock.CheckNoPods(ctx, m.Client) },
	}
	lead := Step{Title: fmt.Sprintf("Wait until shard %s acts.", m.Shard()), check: m.checkShardActs}
	if m.Stock.Elects() {
		steps = append(steps, install, stop)
	} else {
		steps = append(steps, stop, install)
	}
	steps = append(steps, lead)
	// These go last. Until the shard acts, nothing else would initialise a Node.
	for _, manager := range m.Stock.NodeManagers {
		steps = append(steps, Step{
			Title: fmt.Sprintf("Stop cloud-node-manager, %s, whose work the shard does. It stays installed too.", manager),
			act:   func(ctx context.Context) error { return manager.Suspend(ctx, m.Client) },
			check: func(ctx context.Context) error { return manager.CheckNoPods(ctx, m.Client) },
		})
	}
	return steps
}

func (m Migration) copySecrets(installation Installation) Step {
	var names []string
	for _, secret := range installation.Secrets {
		names = append(names, secret.Namespace+"/"+secret.Name)
	}
	return Step{
		Title: "Copy the stock CCM's files and credentials, which would go with it, to the Secrets " + strings.Join(names, ", ") + ".",
		act: func(ctx context.Context) error {
			for _, secret := range installation.Secrets {
				// One that exists may have been edited since, so it stays as it is.
				_, err := m.Client.CoreV1().Secrets(secret.Namespace).Create(ctx, secret, metav1.CreateOptions{})
				if err != nil && !apierrors.IsAlreadyExists(err) {
					return err
				}
			}
			return nil
		},
	}
}

// resumeShard restarts an installation that the way back has stopped.
func (m Migration) resumeShard(ctx context.Context) error {
	installations, err := m.installations(ctx)
	for _, w := range installations {
		if w.Suspended {
			err = errors.Join(err, w.Resume(ctx, m.Client))
		}
	}
	return err
}

func (m Migration) checkShardIsSound(ctx context.Context) error {
	shard, err := m.readShard(ctx)
	if err != nil {
		return err
	}
	if !shard.Held(shard.View.Now) {
		return idleError(shard)
	}
	health := shard.Health
	for _, name := range slices.Sorted(maps.Keys(health.Endpoints)) {
		if endpoint := health.Endpoints[name]; endpoint.State != shardstatus.EndpointHealthy {
			return fmt.Errorf("endpoint %s is %s: %s", name, endpoint.State, endpoint.Message)
		}
	}
	if len(health.Disabled) > 0 {
		return fmt.Errorf("its file turns features off: %v", health.Disabled)
	}
	return nil
}

func (m Migration) checkShardActs(ctx context.Context) error {
	shard, err := m.readShard(ctx)
	if err == nil && shard.Idle() != "" {
		return idleError(shard)
	}
	return err
}

func idleError(shard *inspect.Shard) error {
	return fmt.Errorf("shard %s %s", shard.View.Name, shard.Idle())
}
