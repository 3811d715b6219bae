package app

import (
	"errors"
	"fmt"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/multiccm/multiccm/internal/inputs"
)

// A person's kubeconfig may hold the certificates of a thousand clusters.
const (
	maxKubeconfigSize    = 16 * inputs.MiB
	maxKubeconfigEntries = 200000
)

// checkLibraryFiles applies the limits on input to the files that client-go and
// the secure port's server open themselves.
func (o *options) checkLibraryFiles() error {
	serving, authentication := o.stock.SecureServing, o.stock.Authentication
	files := []string{
		serving.ServerCert.CertKey.CertFile, serving.ServerCert.CertKey.KeyFile,
		authentication.ClientCert.ClientCA, authentication.RequestHeader.ClientCAFile,
	}
	if serving.ServerCert.CertDirectory != "" {
		pair := filepath.Join(serving.ServerCert.CertDirectory, serving.ServerCert.PairName)
		files = append(files, pair+".crt", pair+".key")
	}
	for _, pair := range serving.SNICertKeys {
		files = append(files, pair.CertFile, pair.KeyFile)
	}
	return errors.Join(
		inputs.CheckFiles(files...),
		checkKubeconfigs(o.stock.Generic.ClientConnection.Kubeconfig, authentication.RemoteKubeConfigFile, o.stock.Authorization.RemoteKubeConfigFile),
	)
}

// checkKubectlFiles does the same for the commands that take kubectl's flags.
func checkKubectlFiles(loading *clientcmd.ClientConfigLoadingRules, flags clientcmd.ConfigOverrides) error {
	return errors.Join(
		inputs.CheckFiles(flags.ClusterInfo.CertificateAuthority, flags.AuthInfo.ClientCertificate, flags.AuthInfo.ClientKey),
		checkKubeconfigs(loading.GetLoadingPrecedence()...),
	)
}

// checkKubeconfigs refuses a kubeconfig that exceeds a limit, or that names a file
// which does. It leaves every other fault to client-go.
func checkKubeconfigs(paths ...string) error {
	for _, path := range paths {
		content, err := inputs.ReadFileUpTo(path, maxKubeconfigSize)
		if inputs.Refused(path, err) {
			return fmt.Errorf("the kubeconfig %w", err)
		}
		if err != nil {
			continue
		}
		limits := inputs.YAMLLimits{Entries: maxKubeconfigEntries, Size: maxKubeconfigSize}
		if err := limits.Check(content); errors.Is(err, inputs.ErrLimit) {
			return fmt.Errorf("the kubeconfig %s %w", path, err)
		}
		if err := inputs.CheckFiles(filesNamedIn(path)...); err != nil {
			return fmt.Errorf("the kubeconfig %s: %w", path, err)
		}
	}
	return nil
}

// filesNamedIn returns the certificate, key and token files of a valid kubeconfig.
func filesNamedIn(path string) []string {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil || clientcmd.ResolveLocalPaths(config) != nil {
		return nil
	}
	var files []string
	for _, cluster := range config.Clusters {
		files = append(files, cluster.CertificateAuthority)
	}
	for _, user := range config.AuthInfos {
		files = append(files, user.ClientCertificate, user.ClientKey, user.TokenFile)
	}
	return files
}
