package oci

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// receiptLabel marks a Node whose instance the tagging controller has dealt with.
// Doctor looks for it on OpenShift.
const receiptLabel = "multiccm.io/oci-tags"

// instanceTags are the tags that the stock CCM puts on the instances of an OpenShift cluster.
type instanceTags struct {
	Freeform map[string]string `yaml:"freeform"`
	// Defined holds values by namespace and key.
	Defined map[string]map[string]string `yaml:"defined"`
}

// loadTags reads tags.common, and adds OpenShift's own tag. It has a report of its own,
// because a fault in that section must stop nothing but tagging.
func loadTags(path string, raw []byte) (instanceTags, error) {
	var file struct {
		Tags struct {
			Common instanceTags `yaml:"common"`
		} `yaml:"tags"`
	}
	report := configfile.NewReport(path)
	configfile.DecodeYAML(report, configfile.Text(report, raw), &file)

	const namespace = "openshift-tags"
	tags := file.Tags.Common
	tags.Defined = with(tags.Defined, namespace, with(tags.Defined[namespace], "openshift-resource", "openshift-resource-infra"))
	return tags, report.Err()
}

// with sets a key of a map that may be nil.
func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// addTo returns an instance's tags with these added, and whether that changes any.
// UpdateInstance replaces all tags, so it needs the instance's own too.
func (t instanceTags) addTo(instance core.Instance) (details core.UpdateInstanceDetails, changed bool) {
	details.FreeformTags = maps.Clone(instance.FreeformTags)
	for key, value := range t.Freeform {
		current, exists := instance.FreeformTags[key]
		changed = changed || !exists || current != value
		details.FreeformTags = with(details.FreeformTags, key, value)
	}
	details.DefinedTags = maps.Clone(instance.DefinedTags)
	for namespace, tags := range t.Defined {
		merged := maps.Clone(instance.DefinedTags[namespace])
		for key, value := range tags {
			changed = changed || merged[key] != value
			merged = with[any](merged, key, value)
		}
		if len(merged) > 0 {
			details.DefinedTags = with(details.DefinedTags, namespace, merged)
		}
	}
	return details, changed
}

type tagger struct{ *backend }

func (b *backend) Tagger() (providers.Tagger, bool) { return tagger{b}, true }

func (t tagger) Receipt() (key, value string) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", t.tags)) // Maps are printed in the order of their keys.
	return receiptLabel, fmt.Sprintf("%x", digest[:16])
}

func (tagger) Taggable(string) bool { return true }

// Tag leaves an instance alone unless it is OpenShift's, as the stock CCM does.
func (t tagger) Tag(ctx context.Context, ids []string, apply providers.Apply) []error {
	errs := make([]error, len(ids))
	for i, id := range ids {
		errs[i] = t.tag(ctx, id, apply)
	}
	return errs
}

func (t tagger) tag(ctx context.Context, id string, apply providers.Apply) error {
	s, err := t.admittedSession(ctx)
	if err != nil {
		return err
	}
	current, err := s.getInstance(ctx, id)
	if err != nil || !isOpenShift(&current.Instance) {
		return err
	}
	if t.tagsErr != nil {
		return t.tagsErr
	}
	details, changed := t.tags.addTo(current.Instance)
	if !changed {
		return nil
	}
	return apply("tag instance "+id, func() error {
		// With the ETag, OCI refuses the write if someone else has changed the tags meanwhile.
		request := core.UpdateInstanceRequest{InstanceId: &id, IfMatch: current.Etag, UpdateInstanceDetails: details}
		_, err := call(ctx, "UpdateInstance", s.compute.UpdateInstance, request)
		return err
	})
}

// Untag removes nothing, as the stock CCM does not. The installer sets the same tags,
// and IAM policies may depend on them.
func (tagger) Untag(_ context.Context, ids []string, _ providers.Apply) []error {
	return make([]error, len(ids))
}
