package cloud

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"golang.org/x/sync/semaphore"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// stsTimeout is short because a private VPC often has no route to STS.
const stsTimeout = 3 * time.Second

// Session reads EC2 with one fixed set of credentials, so all its results come from
// one account. Get a new Session for each operation, and call Admit before using its
// results.
type Session struct {
	// Region is the shard's region.
	Region string

	cloud *Cloud
	sdk   aws.Config
	ec2   *ec2.Client

	// keys are the fixed credentials, and source is the provider that issued them.
	keys   aws.Credentials
	source aws.CredentialsProvider

	// stsLock lets one caller at a time ask STS for the account.
	stsLock *semaphore.Weighted
	account atomic.Pointer[string]
}

// Session returns a Session for the credentials now in use.
func (c *Cloud) Session(ctx context.Context) (*Session, error) {
	s, err := c.currentSession(ctx)
	if err != nil {
		return nil, err
	}
	s.askAccount(ctx, false)
	return s, nil
}

func (c *Cloud) currentSession(ctx context.Context) (*Session, error) {
	sdk, err := c.regionalSDK(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := sdk.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, fmt.Errorf("get AWS credentials: %w", explainRejection(err))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil || !sameKeys(c.session.keys, keys) {
		source := sdk.Credentials
		sdk.Credentials = credentials.StaticCredentialsProvider{Value: keys}
		client := ec2.NewFromConfig(c.forService(sdk, config.ServiceEC2))
		c.session = &Session{Region: sdk.Region, cloud: c, keys: keys, source: source, sdk: sdk, ec2: client, stsLock: semaphore.NewWeighted(1)}
	}
	return c.session, nil
}

func sameKeys(a, b aws.Credentials) bool {
	return a.AccessKeyID == b.AccessKeyID && a.SecretAccessKey == b.SecretAccessKey && a.SessionToken == b.SessionToken
}

// askAccount asks STS for the account ID, if that is unknown. After STS has timed
// out, it asks again only with evenIfHung. A failure is only logged, because any
// instance's owner gives the same ID.
func (s *Session) askAccount(ctx context.Context, evenIfHung bool) {
	skip := func() bool { return s.account.Load() != nil || !evenIfHung && s.cloud.stsHangs.Load() }
	if skip() || s.stsLock.Acquire(ctx, 1) != nil {
		return
	}
	defer s.stsLock.Release(1)
	if skip() {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	client := sts.NewFromConfig(s.cloud.forService(s.sdk, config.ServiceSTS), func(o *sts.Options) { o.Retryer = aws.NopRetryer{} })
	identity, err := client.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	s.cloud.stsHangs.Store(cloudapi.IsTimeout(err))
	if err != nil {
		klog.FromContext(ctx).V(2).Info("STS did not name the account, so the instances' owner will", "err", Explain(err))
		return
	}
	s.learnAccount(aws.ToString(identity.Account))
}

func (s *Session) learnAccount(account string) {
	if account != "" {
		s.account.CompareAndSwap(nil, &account)
	}
}

// Admit returns the Session's scope if the shard may use it. While the account is
// unknown the scope is empty, and the Session has seen no instance.
func (s *Session) Admit() (string, error) {
	scope := s.scope()
	if scope == "" {
		return "", nil
	}
	return scope, s.cloud.admitScope(Endpoint, scope)
}

func (s *Session) scope() string {
	account := s.account.Load()
	if account == nil {
		return ""
	}
	return "aws/" + *account + "/" + s.Region
}

// ScopeRegion returns the region in a scope, if it is an AWS scope.
func ScopeRegion(scope string) (string, bool) {
	parts := strings.Split(scope, "/")
	if len(parts) != 3 || parts[0] != "aws" {
		return "", false
	}
	return parts[2], true
}
