package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// AdminUser is the name under which the harness itself, kubelet stand-ins
// included, appears in the audit log.
const AdminUser = "harness"

// User is an identity at the API server.
type User struct {
	Name string
	// Admin adds the group system:masters, which RBAC does not restrict.
	Admin  bool
	Groups []string
	// Via is a host and port on 127.0.0.1 to connect to in place of the API
	// server's, such as a relay's.
	Via string
}

// ConfigFor returns a client configuration for the user, with no rate limit.
func (c *Cluster) ConfigFor(user User) (*rest.Config, error) {
	groups := slices.Clone(user.Groups)
	if user.Admin {
		groups = append(groups, "system:masters")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	added, err := c.plane.AddUser(envtest.User{Name: user.Name, Groups: groups}, &rest.Config{QPS: -1})
	if err != nil {
		return nil, fmt.Errorf("add user %s: %w", user.Name, err)
	}
	config := added.Config()
	config.Host = "https://" + cmp.Or(user.Via, c.addr)
	return config, nil
}

// Kubeconfig writes a kubeconfig for the user and returns its path.
func (c *Cluster) Kubeconfig(user User) (string, error) {
	config, err := c.ConfigFor(user)
	if err != nil {
		return "", err
	}
	return c.writeKubeconfig(config.Host,
		&clientcmdapi.AuthInfo{ClientCertificateData: config.CertData, ClientKeyData: config.KeyData})
}

// ServiceAccountKubeconfig writes a kubeconfig with a new token of an existing
// ServiceAccount and returns its path.
func (c *Cluster) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) (string, error) {
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).
		CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for %s/%s: %w", namespace, name, err)
	}
	return c.writeKubeconfig(c.Config.Host, &clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func (c *Cluster) writeKubeconfig(server string, auth *clientcmdapi.AuthInfo) (string, error) {
	const name = "local"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: auth},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(c.dir, "kubeconfig-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	return file.Name(), errors.Join(err, file.Close())
}
