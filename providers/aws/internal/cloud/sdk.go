package cloud

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

// renewEarly renews temporary credentials five minutes before they expire, so that a
// Session's stay valid until its operation ends.
func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute }

// loadSDK builds the default credential chain, and RoleARN on top of it.
func (c *Cloud) loadSDK(ctx context.Context, region string) (aws.Config, error) {
	sdk, err := sdkconfig.LoadDefaultConfig(ctx,
		sdkconfig.WithRegion(region),
		sdkconfig.WithSharedConfigProfile(c.profile.name),
		sdkconfig.WithSharedConfigFiles(c.profile.configFiles),
		sdkconfig.WithSharedCredentialsFiles(c.profile.credentialsFiles),
		sdkconfig.WithCredentialsCacheOptions(renewEarly),
		sdkconfig.WithEC2IMDSEndpoint(c.config.MetadataURL()),
		// The mode "auto" would ask instance metadata while loading.
		sdkconfig.WithDefaultsMode(aws.DefaultsModeStandard),
		sdkconfig.WithLogger(logging.Nop{}),
		sdkconfig.WithRetryer(newRetryer),
		sdkconfig.WithHTTPClient(awshttp.NewBuildableClient()),
		sdkconfig.WithAPIOptions([]func(*middleware.Stack) error{c.transport.install}),
		sdkconfig.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = c.redirectSTS(client)
			}
		}),
		sdkconfig.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = c.redirectSTS(client)
			}
		}),
	)
	if err == nil {
		err = c.profile.check(sdk)
	}
	if err != nil {
		return aws.Config{}, c.profile.fault(err)
	}
	if c.config.Role.ARN != "" {
		sdk.Credentials = c.assumeRole(sdk)
	}
	return sdk, nil
}

// assumeRole returns the credentials of RoleARN. It sends the same source headers as
// the stock CCM, because a trust policy may require them.
func (c *Cloud) assumeRole(sdk aws.Config) aws.CredentialsProvider {
	role := c.config.Role
	client := sts.NewFromConfig(c.forService(sdk, config.ServiceSTS), func(o *sts.Options) {
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("x-amz-source-account", role.Account))
		if role.SourceARN != "" {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("x-amz-source-arn", role.SourceARN))
		}
	})
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, role.ARN), renewEarly)
}

// forService applies a service's ServiceOverride, if it has one.
func (c *Cloud) forService(sdk aws.Config, service string) aws.Config {
	sdk.APIOptions = slices.Clip(sdk.APIOptions)
	override, ok := c.config.Override(service, sdk.Region)
	if !ok {
		return sdk
	}
	sdk.BaseEndpoint = &override.URL
	sdk.APIOptions = append(sdk.APIOptions, signing(override)...)
	// Clients read these for endpoint, FIPS and dual-stack settings, all of which
	// are process-wide and would displace or refuse the shard's URL.
	sdk.ConfigSources = nil
	return sdk
}

// redirectSTS is forService for a client that the credential chain has made.
func (c *Cloud) redirectSTS(client *sts.Client) *sts.Client {
	options := client.Options()
	override, ok := c.config.Override(config.ServiceSTS, options.Region)
	if !ok {
		return client
	}
	options.BaseEndpoint = &override.URL
	options.EndpointOptions = sts.EndpointResolverOptions{}
	options.APIOptions = append(options.APIOptions, signing(override)...)
	return sts.New(options)
}

// signing returns the middleware that sets an override's signing region and name. It
// is built from STS's options, but works for any service.
func signing(override config.Override) []func(*middleware.Stack) error {
	var options sts.Options
	sts.WithSigV4SigningRegion(override.SigningRegion)(&options)
	if override.SigningName != "" {
		sts.WithSigV4SigningName(override.SigningName)(&options)
	}
	return options.APIOptions
}
