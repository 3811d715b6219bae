// Package reconcile holds the state and the helpers of one load balancer's sync.
//
// A dry run must describe the same changes as a real one. So a sync does not rely on
// reading back what it has written, and no description holds a new resource's ID.
package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// RetryDelay is how long AWS gets to release a resource or to start an instance.
const RetryDelay = 10 * time.Second

// Run is one sync of one Service.
type Run struct {
	*cloud.Clients

	VPC     string
	Cluster cloud.Cluster
	Want    *model.LoadBalancer
	Memory  *Memory
	Apply   providers.Apply

	// ApplyTargets is the Apply for registering and deregistering targets. Doing either
	// twice is harmless, so it is allowed even where Apply needs a fresh read.
	ApplyTargets providers.Apply

	// Needs has the kinds that the Service asks for or is known to have. The API of
	// another kind may be out of the shard's reach, and unreachable then holds that kind.
	Needs, unreachable sets.Set[model.Kind]

	// listed has the IDs of all Services' load balancers in the VPC, if this one's was
	// found in a shared listing.
	listed []string

	errs []error
	// skipped counts the changes that a dry run did not make.
	skipped int
}

// Change makes one change to the cloud, unless this is a dry run.
func (r *Run) Change(description string, change func() error) error {
	return r.change(r.Apply, description, change)
}

// ChangeTargets is Change for registering or deregistering targets.
func (r *Run) ChangeTargets(description string, change func() error) error {
	return r.change(r.ApplyTargets, description, change)
}

func (r *Run) change(apply providers.Apply, description string, change func() error) error {
	r.skipped++
	return apply(description, func() error {
		r.skipped--
		if err := change(); err != nil {
			return fmt.Errorf("%s: %w", description, cloud.Explain(err))
		}
		return nil
	})
}

// Dry reports whether a change was skipped.
func (r *Run) Dry() bool { return r.skipped > 0 }

// Remove is Change for a deletion. It succeeds if the resource is already gone.
func (r *Run) Remove(description string, remove func() error) error {
	return r.Change(description, func() error {
		if err := remove(); !isNotFound(err) {
			return err
		}
		return nil
	})
}

// RemoveWhenFree is Remove for a target group or security group. AWS holds those for
// a while after their load balancer has let go of them, which gives a RetryError.
func (r *Run) RemoveWhenFree(description string, remove func() error) error {
	return r.Remove(description, func() error {
		err := remove()
		code := cloud.Code(err)
		if code == "DependencyViolation" || code == "ResourceInUse" {
			return api.NewRetryError("it is still in use: "+cloud.Explain(err).Error(), RetryDelay)
		}
		return err
	})
}

func isNotFound(err error) bool { return strings.HasSuffix(cloud.Code(err), "NotFound") }

// RecordError saves an error for Result and lets the sync go on, so that one bad
// Node or resource does not block the rest.
func (r *Run) RecordError(err error) {
	if err != nil {
		r.errs = append(r.errs, err)
	}
}

// Failed reports whether an error was recorded.
func (r *Run) Failed() bool { return len(r.errs) > 0 }

// Result joins err with the recorded errors. It wraps a RetryError only if all of
// them are RetryErrors, since any other error needs the queue's back-off.
func (r *Run) Result(err error) error {
	r.RecordError(err)
	failures := slices.DeleteFunc(slices.Clone(r.errs), func(err error) bool {
		_, retry := errors.AsType[*api.RetryError](err)
		return retry
	})
	if len(failures) == 0 {
		failures = r.errs
	}
	return errors.Join(failures...)
}

// InvalidServiceError says that a Service's settings conflict with what exists in
// the cloud. It is returned before any change is made.
type InvalidServiceError string

func (r InvalidServiceError) Error() string { return string(r) }

// InvalidServicef formats an InvalidServiceError.
func InvalidServicef(format string, args ...any) error {
	return InvalidServiceError(fmt.Sprintf(format, args...))
}

// ErrAnotherCluster marks a load balancer that is tagged with another cluster's ID.
var ErrAnotherCluster = errors.New("it belongs to another cluster")

// CheckCluster returns an error that wraps ErrAnotherCluster if the tags of the
// Service's resource hold another cluster's ID.
func (r *Run) CheckCluster(resource string, tags map[string]string) error {
	if !r.Want.OfAnotherCluster(tags) {
		return nil
	}
	return fmt.Errorf("%s is left alone: %w. If this cluster has replaced that one, change the tag %s from %.64q to %q on all of the Service's resources",
		resource, ErrAnotherCluster, model.ClusterUIDTag, tags[model.ClusterUIDTag], r.Want.ClusterUID)
}

// CheckScheme compares the scheme of an existing load balancer, which listens on
// ports, with the Service's. AWS cannot change it, so a mismatch is recorded and the
// sync goes on. It is refused only if it would open a further port to the internet.
func (r *Run) CheckScheme(scheme string, ports []int32) (matches bool, _ error) {
	internal := scheme == "internal"
	if internal == r.Want.Internal {
		return true, nil
	}
	if internal {
		r.RecordError(fmt.Errorf(`load balancer %s is internal, which AWS cannot change: set annotation %s to "true", or create the Service anew`, r.Want.Name, model.AnnotationInternal))
		return false, nil
	}
	mismatch := fmt.Errorf("load balancer %s is internet-facing, which AWS cannot change: create the Service anew, or remove annotations %s and %s",
		r.Want.Name, model.AnnotationInternal, model.AnnotationScheme)
	for _, l := range r.Want.Listeners {
		if !slices.Contains(ports, l.Port) {
			return false, InvalidServicef("port %d is not opened, as %v", l.Port, mismatch)
		}
	}
	r.RecordError(mismatch)
	return false, nil
}

// Summarize lists the first few items and counts the rest, to keep a message short.
func Summarize(items []string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
