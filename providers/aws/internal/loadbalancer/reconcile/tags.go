package reconcile

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// maxTagResources is the most resources that one DescribeTags may name.
const maxTagResources = 20

// Tags holds the tags of resources, by name or ARN. It has no entry for a resource
// whose tags the IAM policy does not allow reading.
type Tags map[string]map[string]string

// ClassicTags reads the tags of Classic load balancers, by name.
func (r *Run) ClassicTags(ctx context.Context, names ...string) (Tags, error) {
	return r.readTags(names, func(batch []string, all Tags) error {
		out, err := r.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: batch})
		if err != nil {
			return err
		}
		for _, description := range out.TagDescriptions {
			tags := map[string]string{}
			for _, tag := range description.Tags {
				tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
			all[aws.ToString(description.LoadBalancerName)] = tags
		}
		return nil
	})
}

// NetworkTags reads the tags of Network load balancers and target groups, by ARN.
func (r *Run) NetworkTags(ctx context.Context, arns ...string) (Tags, error) {
	return r.readTags(arns, func(batch []string, all Tags) error {
		out, err := r.ELBv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: batch})
		if err != nil {
			return err
		}
		for _, description := range out.TagDescriptions {
			tags := map[string]string{}
			for _, tag := range description.Tags {
				tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
			all[aws.ToString(description.ResourceArn)] = tags
		}
		return nil
	})
}

// TagReader is ClassicTags or NetworkTags.
type TagReader func(ctx context.Context, ids ...string) (Tags, error)

// LoadBalancerTags returns the tags of the Service's load balancer, or nil if they may not
// be read. It asks for those of its neighbours in a shared listing too, which their syncs then get.
func (r *Run) LoadBalancerTags(ctx context.Context, id string, read TagReader) (map[string]string, error) {
	batch := []string{id}
	for chunk := range slices.Chunk(r.listed, maxTagResources) {
		if slices.Contains(chunk, id) {
			batch = chunk
		}
	}
	tags, err := SharedTags(ctx, batch, read)
	return tags[id], err
}

// SharedTags reads tags in batches, and callers that share their listings share each batch.
// A restart checks the tags of every load balancer, and ELB allows few reads.
func SharedTags(ctx context.Context, ids []string, read TagReader) (Tags, error) {
	all := Tags{}
	for batch := range slices.Chunk(ids, maxTagResources) {
		answers, err := cloudapi.Listing(ctx, "tags of "+strings.Join(batch, " "), func() ([]Tags, error) {
			tags, err := read(ctx, batch...)
			return []Tags{tags}, err
		})
		if err != nil {
			return nil, err
		}
		maps.Copy(all, answers[0])
	}
	return all, nil
}

// readTags reads in batches, unless reading was denied before. One resource that has
// just been deleted fails its whole batch, which is then read one by one.
func (r *Run) readTags(resources []string, read func(batch []string, all Tags) error) (Tags, error) {
	all := Tags{}
	batches := slices.Collect(slices.Chunk(resources, maxTagResources))
	for i := 0; i < len(batches) && !r.Memory.tagsDenied.Load(); i++ {
		batch := batches[i]
		err := read(batch, all)
		switch {
		case cloud.IsDenied(err):
			r.Memory.tagsDenied.Store(true)
		case isNotFound(err) && len(batch) > 1:
			batches = slices.AppendSeq(batches, slices.Chunk(batch, 1))
		case isNotFound(err):
			all[batch[0]] = map[string]string{}
		case err != nil:
			return nil, cloud.Explain(err)
		}
	}
	return all, nil
}

// SyncTags gives a load balancer the annotated tags, with add. If its tags cannot be
// read, it compares with those that this process wrote last.
func (r *Run) SyncTags(title string, read func() (map[string]string, error), add func(tags map[string]string) error) error {
	want := r.Want.AnnotatedTags(r.Cluster.Tags())
	if len(want) == 0 {
		return nil
	}
	have, err := read()
	if have == nil {
		have = r.Memory.Notes(r.Want.Name).Tags
	}
	if err != nil || len(Missing(want, have)) == 0 {
		return err
	}
	return r.Change("tag "+title, func() error {
		if err := add(want); err != nil {
			return err
		}
		r.Memory.Note(r.Want.Name, func(n *Notes) { n.Tags = want })
		return nil
	})
}

// EC2Tags converts tags to EC2's type.
func EC2Tags(tags map[string]string) []ec2types.Tag {
	return Pairs(tags, func(key, value *string) ec2types.Tag { return ec2types.Tag{Key: key, Value: value} })
}
