package moto

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const (
	accountHeader = "x-moto-account-id"
	firstAccount  = 100000000000
	noTopology    = "<DescribeInstanceTopologyResponse><instanceSet/></DescribeInstanceTopologyResponse>"
)

// AccountOptions has the defaults us-east-1 and "demo".
type AccountOptions struct {
	Region, ClusterID string
}

// Account is an account with a dual-stack VPC, and a cluster-tagged subnet in each
// of the zones a and b. Its URL decides the account, whatever keys a caller has.
type Account struct {
	awsaccess.Access

	// Proxy serves URL. It sees only the calls of the program under test, and
	// starts with no rules.
	Proxy *faultproxy.Proxy

	// SDK and EC2 reach the account without passing Proxy.
	SDK aws.Config
	EC2 *ec2.Client

	// Subnets holds subnet IDs by zone.
	Subnets map[string]string

	direct *faultproxy.Proxy
	client *http.Client
	ipv6   atomic.Int64
}

// NewAccount creates an account that no other caller shares.
func (s *Server) NewAccount(ctx context.Context, options AccountOptions) (*Account, error) {
	id := strconv.FormatInt(firstAccount+s.accounts.Add(1), 10)
	a := &Account{Subnets: map[string]string{}, Access: awsaccess.Access{
		Account: id, Region: cmp.Or(options.Region, "us-east-1"), ClusterID: cmp.Or(options.ClusterID, "demo"),
		AccessKey: "AKIAMOTO" + id, SecretKey: "simulated-secret-" + id,
	}}
	if err := a.connect(s.url); err != nil {
		return nil, err
	}
	if err := a.createNetwork(ctx); err != nil {
		a.Close()
		return nil, fmt.Errorf("create the VPC: %w", err)
	}
	return a, nil
}

// connect uses two proxies, so that a test may remove every rule of the outer one.
func (a *Account) connect(url string) (err error) {
	if a.direct, err = faultproxy.New(faultproxy.Options{Target: url}); err != nil {
		return err
	}
	a.direct.Add(faultproxy.Rule{Fault: faultproxy.EditRequest(func(r *http.Request, body []byte) []byte {
		r.Header.Set(accountHeader, a.Account)
		return body
	})})
	// moto lacks this action. Most instance types have no topology.
	a.direct.Add(faultproxy.Rule{Operation: "DescribeInstanceTopology", Fault: faultproxy.Reply(http.StatusOK, "text/xml", noTopology)})

	if a.Proxy, err = faultproxy.New(faultproxy.Options{Target: a.direct.URL()}); err != nil {
		a.direct.Close()
		return err
	}
	a.URL = a.Proxy.URL()
	a.client = &http.Client{Transport: &http.Transport{}, Timeout: 3 * time.Minute}
	a.SDK = aws.Config{
		Region:       a.Region,
		BaseEndpoint: aws.String(a.direct.URL()),
		Credentials:  credentials.NewStaticCredentialsProvider(a.AccessKey, a.SecretKey, ""),
		HTTPClient:   a.client,
	}
	a.EC2 = ec2.NewFromConfig(a.SDK)
	return nil
}

func (a *Account) createNetwork(ctx context.Context) error {
	vpc, err := a.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: aws.String("10.0.0.0/16"), AmazonProvidedIpv6CidrBlock: aws.Bool(true)})
	if err != nil {
		return err
	}
	a.VPC = aws.ToString(vpc.Vpc.VpcId)
	for i, letter := range []string{"a", "b"} {
		subnet, err := a.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
			VpcId:             &a.VPC,
			AvailabilityZone:  aws.String(a.Region + letter),
			CidrBlock:         aws.String(fmt.Sprintf("10.0.%d.0/20", i*16)),
			TagSpecifications: a.clusterTags(types.ResourceTypeSubnet),
		})
		if err != nil {
			return err
		}
		a.Subnets[a.Region+letter] = aws.ToString(subnet.Subnet.SubnetId)
	}
	a.Subnet = a.Subnets[a.Region+"a"]
	return nil
}

func (a *Account) clusterTags(resource types.ResourceType) []types.TagSpecification {
	return []types.TagSpecification{{ResourceType: resource, Tags: []types.Tag{{Key: aws.String(a.ClusterTag()), Value: aws.String("owned")}}}}
}

// Close stops the account's proxies. Its resources stay in the server.
func (a *Account) Close() {
	a.client.CloseIdleConnections()
	a.Proxy.Close()
	a.direct.Close()
}
