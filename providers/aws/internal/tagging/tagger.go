// Package tagging puts an operator's tags on EC2 instances.
package tagging

import (
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

const (
	receiptLabel = "k8s.io/cloud-provider-aws"
	batchSize    = 50
)

// Tagger implements providers.Tagger.
type Tagger struct {
	cloud   *cloud.Cloud
	flags   *Flags
	limiter *rate.Limiter

	tags []types.Tag
	// text is the sorted KEY=VALUE pairs, joined by commas.
	text string
}

// New returns the Tagger of one shard. The flags must have been parsed.
func New(connection *cloud.Cloud, flags *Flags) *Tagger {
	t := &Tagger{cloud: connection, flags: flags, limiter: rate.NewLimiter(rate.Inf, 0)}
	if flags.rate > 0 && flags.burst > 0 {
		t.limiter = rate.NewLimiter(rate.Limit(flags.rate), flags.burst)
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(flags.tags)) {
		value := flags.tags[key]
		t.tags = append(t.tags, types.Tag{Key: &key, Value: &value})
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs) // Not the order of the keys: "a-b=" comes before "a=".
	t.text = strings.Join(pairs, ",")
	return t
}

// Configured reports whether the Tagger may be used. A DeleteTags call that named
// no tag would remove them all.
func (t *Tagger) Configured() bool { return t.flags.Check() == nil }

// Receipt returns the Node label that marks a tagged instance. It equals the stock
// CCM's, so that neither repeats the other's work.
func (t *Tagger) Receipt() (key, value string) {
	return receiptLabel, fmt.Sprintf("%x", md5.Sum([]byte(t.text)))
}

// Taggable is false for a Fargate pod.
func (*Tagger) Taggable(id string) bool { return providerid.IsInstance(id) }

// Tag adds the tags, and overwrites other values of their keys.
func (t *Tagger) Tag(ctx context.Context, ids []string, apply providers.Apply) []error {
	return t.inBatches(ctx, ids, "put tags "+t.text+" on ", apply, func(client *ec2.Client, batch []string) error {
		_, err := client.CreateTags(ctx, &ec2.CreateTagsInput{Resources: batch, Tags: t.tags})
		return err
	})
}

// Untag removes the tags, except one whose value has been changed since.
func (t *Tagger) Untag(ctx context.Context, ids []string, apply providers.Apply) []error {
	return t.inBatches(ctx, ids, "take tags "+t.text+" off ", apply, func(client *ec2.Client, batch []string) error {
		_, err := client.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: batch, Tags: t.tags})
		code := cloud.Code(err)
		if len(batch) == 1 && (code == "InvalidInstanceID.NotFound" || code == "InvalidID") {
			return nil
		}
		return err
	})
}

func (t *Tagger) inBatches(ctx context.Context, ids []string, action string, apply providers.Apply, call func(*ec2.Client, []string) error) []error {
	size := 1
	if t.flags.batching {
		size = batchSize
	}
	errs := make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(t.flags.workers)
	for start := 0; start < len(ids); start += size {
		end := min(start+size, len(ids))
		batch, own := ids[start:end], errs[start:end]
		group.Go(func() error {
			err := panics.Recover(func() error {
				return apply(action+strings.Join(batch, ", "), func() error {
					results := make([]error, len(batch))
					bisect(batch, results, func(part []string) error { return t.send(ctx, part, call) })
					copy(own, results)
					return cmp.Or(results...)
				})
			})
			if cmp.Or(own...) == nil { // The error, if any, is from apply itself or from a panic.
				fill(own, err)
			}
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}

func (t *Tagger) send(ctx context.Context, ids []string, call func(*ec2.Client, []string) error) error {
	if err := t.limiter.Wait(ctx); err != nil {
		return err
	}
	clients, err := t.cloud.Clients(ctx)
	if err != nil {
		return err
	}
	return cloud.Explain(call(clients.EC2, ids))
}

// bisect calls call, and splits a batch that EC2 rejects until each error belongs to
// one instance. One instance fails the whole call if it is gone, has too many tags,
// or is denied by the IAM policy.
func bisect(ids []string, errs []error, call func([]string) error) {
	err := call(ids)
	refused := cloud.Code(err) != "" && !cloud.IsThrottled(err) && !cloud.IsOutage(err) && !errors.Is(err, providers.ErrRejected)
	if !refused || len(ids) == 1 {
		fill(errs, err)
		return
	}
	half := len(ids) / 2
	bisect(ids[:half], errs[:half], call)
	bisect(ids[half:], errs[half:], call)
}

func fill(errs []error, err error) {
	for i := range errs {
		errs[i] = err
	}
}
