package cloud

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"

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

// findProfile reads the shared files through Inputs, although the SDK opens them
// itself, so that a change to one of them rebuilds the shard.
func findProfile(cfg config.Config, opts providers.Options) (profile, error) {
	if cfg.CredentialsFile != "" {
		return ownProfile(cfg, opts.Inputs)
	}
	credentialsFile := cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), sdkconfig.DefaultSharedCredentialsFilename())
	configFile := cmp.Or(os.Getenv("AWS_CONFIG_FILE"), sdkconfig.DefaultSharedConfigFilename())
	for _, path := range []string{credentialsFile, configFile} {
		if _, err := opts.Inputs.File(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			opts.Warn(fmt.Sprintf("cannot read a shared AWS file: %v", err))
		}
	}
	return profile{name: cfg.Profile, credentialsFiles: []string{credentialsFile}, configFiles: []string{configFile}}, nil
}

// ownProfile returns the profile in the shard's CredentialsFile. It leaves out the
// process's shared config file, because the SDK would merge profiles of the same
// name.
func ownProfile(cfg config.Config, inputs providers.Inputs) (profile, error) {
	content, err := inputs.File(cfg.CredentialsFile)
	if err != nil {
		return profile{}, fmt.Errorf("Global.CredentialsFile: %w", err)
	}
	if bytes.HasPrefix(content, []byte("\uFEFF[")) {
		return profile{}, fmt.Errorf("Global.CredentialsFile: %s begins with a byte order mark, which hides its first profile from the AWS SDK: save it without one", cfg.CredentialsFile)
	}
	return profile{
		name:             cmp.Or(cfg.Profile, sdkconfig.DefaultSharedConfigProfile),
		credentialsFiles: []string{cfg.CredentialsFile},
		configFiles:      []string{},
	}, nil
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
