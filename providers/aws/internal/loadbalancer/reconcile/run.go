// Package reconcile holds what the parts of one load balancer's sync share.
//
// A dry run must describe the same changes as a real one. So no part reads
// back what the sync has written, and no description holds a new resource's ID.
package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// RetryDelay is how long AWS gets to release a resource or to start an instance.
const RetryDelay = 10 * time.Second

// Run is one call for one Service.
type Run struct {
	*cloud.Clients

	VPC     string
	Cluster cloud.Cluster
	Want    *model.LoadBalancer
	Memory  *Memory
	Apply   providers.Apply

	postponed []error
	// skipped counts the changes that a dry run did not make.
	skipped int
}

// Change makes one change to the cloud, unless this is a dry run.
func (r *Run) Change(description string, change func() error) error {
	r.skipped++
	return r.Apply(description, func() error {
		r.skipped--
		if err := change(); err != nil {
			return fmt.Errorf("%s: %w", description, cloud.Explain(err))
		}
		return nil
	})
}

// Dry reports whether a change was skipped.
func (r *Run) Dry() bool { return r.skipped > 0 }

// Remove is Change for a deletion. It succeeds if the resource is gone already, and
// asks for a retry if it is in use, as it is for a while after its load balancer went.
func (r *Run) Remove(description string, remove func() error) error {
	return r.Change(description, func() error {
		err := remove()
		code := cloud.Code(err)
		switch {
		case strings.HasSuffix(code, "NotFound"):
			return nil
		case code == "DependencyViolation" || code == "ResourceInUse":
			return api.NewRetryError("it is still in use: "+cloud.Explain(err).Error(), RetryDelay)
		}
		return err
	})
}

// Postpone keeps a failure for the end, so that one bad Node or one resource
// that lingers holds up nothing else.
func (r *Run) Postpone(err error) {
	if err != nil {
		r.postponed = append(r.postponed, err)
	}
}

// Result joins err with the postponed failures. It wraps a RetryError only if
// waiting mends all of them, since any other failure calls for a back-off.
func (r *Run) Result(err error) error {
	r.Postpone(err)
	failures := slices.DeleteFunc(slices.Clone(r.postponed), func(err error) bool {
		_, retry := errors.AsType[*api.RetryError](err)
		return retry
	})
	if len(failures) == 0 {
		failures = r.postponed
	}
	return errors.Join(failures...)
}

// Refusal says that a Service cannot be served as it is written, given what the
// cloud holds. It comes before any change.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refusef formats a Refusal.
func Refusef(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// CheckScheme refuses a scheme other than that of the existing load balancer.
func (r *Run) CheckScheme(scheme string) error {
	internal := scheme == "internal"
	if internal == r.Want.Internal {
		return nil
	}
	is, mend := "internet-facing", `remove it or set it to "false"`
	if internal {
		is, mend = "internal", `set it to "true"`
	}
	return Refusef("annotation %s: load balancer %s is %s, which AWS cannot change: %s, or create the Service anew", model.AnnotationInternal, r.Want.Name, is, mend)
}

// Some names the first few items, to keep a description short.
func Some(items []string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
