package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// host is the instance that this process runs on. It supplies the settings that
// the shard's file leaves out.
type host struct {
	vpc, subnet string
	tags        []types.Tag
}

// VPC returns the ID of the cluster's VPC.
func (s *Session) VPC(ctx context.Context) (string, error) {
	if vpc := s.cloud.config.VPC; vpc != "" {
		return vpc, nil
	}
	host, err := s.host(ctx, "VPC")
	if err != nil {
		return "", err
	}
	return host.vpc, nil
}

// Subnet returns the subnet for load balancers when discovery finds none.
func (s *Session) Subnet(ctx context.Context) (string, error) {
	if subnet := s.cloud.config.SubnetID; subnet != "" {
		return subnet, nil
	}
	host, err := s.host(ctx, "SubnetID")
	if err != nil {
		return "", err
	}
	return host.subnet, nil
}

// Cluster returns the tags that mark the cluster's resources.
func (s *Session) Cluster(ctx context.Context) (Cluster, error) {
	cfg := s.cloud.config
	if cfg.ClusterID != "" {
		return Cluster{ID: cfg.ClusterID, Legacy: cfg.LegacyClusterTag}, nil
	}
	const key = "KubernetesClusterID"
	host, err := s.host(ctx, key)
	if err != nil {
		return Cluster{}, err
	}
	cluster, err := clusterFromTags(host.tags)
	if err != nil {
		// Read the tags again next time: an operator may correct them.
		s.cloud.host.Expire(host)
		return Cluster{}, unresolved(key, err)
	}
	return cluster, nil
}

// host returns the instance that this process runs on. Its error tells the user to set key.
func (s *Session) host(ctx context.Context, key string) (*host, error) {
	found, err := s.cloud.host.Get(ctx, requestTimeout, s.readHost)
	if err != nil {
		return nil, unresolved(key, err)
	}
	return found, nil
}

func (s *Session) readHost(ctx context.Context, _ *host) (*host, error) {
	id, err := s.cloud.metadataInstanceID(ctx)
	if err != nil {
		return nil, err
	}
	instances, err := s.ExistingInstances(ctx, []string{id})
	if err != nil {
		return nil, err
	}
	if len(instances) == 0 {
		return nil, fmt.Errorf("%s is not in this shard's account and region", id)
	}
	own := instances[0]
	return &host{vpc: aws.ToString(own.VpcId), subnet: aws.ToString(own.SubnetId), tags: own.Tags}, nil
}

func unresolved(key string, err error) error {
	return fmt.Errorf("set %s in [Global], as it cannot be read from the instance that runs this process: %w", key, err)
}

func (c *Cloud) metadataRegion(ctx context.Context) (string, error) {
	out, err := c.metadata.GetRegion(ctx, &imds.GetRegionInput{})
	if err != nil {
		return "", err
	}
	return out.Region, nil
}

func (c *Cloud) metadataInstanceID(ctx context.Context) (string, error) {
	out, err := c.metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: "instance-id"})
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(out.Content)
	if err := errors.Join(err, out.Content.Close()); err != nil {
		return "", fmt.Errorf("read instance metadata: %w", err)
	}
	id := strings.TrimSpace(string(content))
	if !providerid.IsInstance(id) {
		return "", errors.New("instance metadata holds no EC2 instance ID")
	}
	return id, nil
}
