// Package reconcile holds the state and the helpers of one load balancer's sync.
//
// A dry run must describe the same changes as a real one. So a sync never reads back
// what it has written, and no description holds a new resource's ID.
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

// Run is one sync of one Service.
type Run struct {
	*cloud.Clients

	VPC      string
	Cluster  cloud.Cluster
	Want     *model.LoadBalancer
	TagCache *TagCache
	Apply    providers.Apply

	errs []error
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

// Remove is Change for a deletion. It succeeds if the resource is already gone. It
// returns a RetryError if the resource is in use, which lasts for a while after its
// load balancer is deleted.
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

// RecordError saves an error for Result and lets the sync go on, so that one bad
// Node or resource does not block the rest.
func (r *Run) RecordError(err error) {
	if err != nil {
		r.errs = append(r.errs, err)
	}
}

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

// CheckScheme returns an error if the Service asks for another scheme than the
// existing load balancer has.
func (r *Run) CheckScheme(scheme string) error {
	internal := scheme == "internal"
	if internal == r.Want.Internal {
		return nil
	}
	is, fix := "internet-facing", `remove it or set it to "false"`
	if internal {
		is, fix = "internal", `set it to "true"`
	}
	return InvalidServicef("annotation %s: load balancer %s is %s, which AWS cannot change: %s, or create the Service anew", model.AnnotationInternal, r.Want.Name, is, fix)
}

// Summarize lists the first few items and counts the rest, to keep a message short.
func Summarize(items []string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
