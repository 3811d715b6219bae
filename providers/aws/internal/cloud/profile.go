package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

// profile says where the SDK looks for shared credentials.
type profile struct {
	// name is empty unless the shard's file chose the profile. The SDK prefers a
	// profile that is named in code to the keys and roles of the environment.
	name                          string
	credentialsFiles, configFiles []string
}

// findProfile returns the shard's profile. The SDK opens its files itself. They are
// read through Inputs too, so that the limits apply and a change reloads the shard.
func findProfile(ctx context.Context, cfg config.Config, opts providers.Options) (profile, error) {
	find := sharedProfile
	if cfg.CredentialsFile != "" {
		find = ownProfile
	}
	p, err := find(cfg, opts)
	if err != nil {
		return profile{}, err
	}
	return p, p.checkNamedFiles(ctx)
}

// sharedProfile returns a profile in the SDK's usual files, which need not exist.
func sharedProfile(cfg config.Config, opts providers.Options) (profile, error) {
	credentialsFile := cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), sdkconfig.DefaultSharedCredentialsFilename())
	configFile := cmp.Or(os.Getenv("AWS_CONFIG_FILE"), sdkconfig.DefaultSharedConfigFilename())
	for _, path := range []string{credentialsFile, configFile} {
		err := readProfiles(opts, path)
		if inputs.Refused(path, err) {
			return profile{}, fmt.Errorf("read a shared AWS file: %w", err)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && path != os.DevNull {
			opts.Warn(fmt.Sprintf("cannot read a shared AWS file: %v", err))
		}
	}
	return profile{name: cfg.Profile, credentialsFiles: []string{credentialsFile}, configFiles: []string{configFile}}, nil
}

// ownProfile returns the profile in the shard's CredentialsFile. It leaves out the
// process's shared config file, because the SDK would merge profiles of the same
// name.
func ownProfile(cfg config.Config, opts providers.Options) (profile, error) {
	if err := readProfiles(opts, cfg.CredentialsFile); err != nil {
		return profile{}, fmt.Errorf("Global.CredentialsFile: %w", err)
	}
	return profile{
		name:             cmp.Or(cfg.Profile, sdkconfig.DefaultSharedConfigProfile),
		credentialsFiles: []string{cfg.CredentialsFile},
		configFiles:      []string{},
	}, nil
}

// readProfiles returns an error if a file of profiles cannot be read, or if the
// SDK would miss a profile in it without a word.
func readProfiles(opts providers.Options, path string) error {
	content, err := opts.Inputs.File(path)
	if err != nil {
		return err
	}
	text := string(content)
	if strings.HasPrefix(text, "\uFEFF[") || strings.Contains(text, "[\x00") {
		return fmt.Errorf("%s has a byte order mark or is in UTF-16, which hides profiles from the AWS SDK: save it as UTF-8 without a mark", path)
	}
	return nil
}

// checkNamedFiles applies the limits on input to the CA bundle and the token files
// that the SDK opens itself.
func (p profile) checkNamedFiles(ctx context.Context) error {
	// The SDK reports any fault in these two when it loads them for itself.
	env, _ := sdkconfig.NewEnvConfig()
	name := cmp.Or(p.name, env.SharedConfigProfile, sdkconfig.DefaultSharedConfigProfile)
	shared, _ := sdkconfig.LoadSharedConfigProfile(ctx, name, func(o *sdkconfig.LoadSharedConfigOptions) {
		o.CredentialsFiles, o.ConfigFiles = p.credentialsFiles, p.configFiles
	})
	paths := []string{env.CustomCABundle, env.WebIdentityTokenFilePath, os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")}
	for link := &shared; link != nil; link = link.Source {
		paths = append(paths, link.CustomCABundle, link.WebIdentityTokenFile)
	}
	return inputs.CheckFiles(paths...)
}

// check refuses a chosen profile that holds no credentials. The SDK would fall
// back on the host's role, which may well be another account's.
func (p profile) check(sdk aws.Config) error {
	if p.name == "" {
		return nil
	}
	for _, source := range sdk.ConfigSources {
		if shared, ok := source.(sdkconfig.SharedConfig); ok && namesCredentials(&shared) {
			return nil
		}
	}
	return errors.New("it holds no credentials")
}

func namesCredentials(s *sdkconfig.SharedConfig) bool {
	return s.Credentials.HasKeys() || cmp.Or(s.SourceProfileName, s.CredentialSource, s.CredentialProcess,
		s.WebIdentityTokenFile, s.SSOSessionName, s.SSOStartURL, s.LoginSession) != ""
}

func (p profile) fault(err error) error {
	if p.name == "" {
		return fmt.Errorf("load the AWS SDK's settings: %w", err)
	}
	return fmt.Errorf("Global.Profile: load profile %q from %v: %w", p.name, append(p.credentialsFiles, p.configFiles...), err)
}
