package app

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/joho/godotenv"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/version"
)

// The variables from which client-go takes the API server's address in a pod.
const (
	hostVariable = "KUBERNETES_SERVICE_HOST"
	portVariable = "KUBERNETES_SERVICE_PORT"
)

// The limits of --apiserver-env-file. A variable may repeat earlier ones, so its
// length grows exponentially with the number of references: 16 of them multiply
// it by at most 324.
const (
	maxEnvFileSize   = 64 * inputs.KiB
	maxEnvReferences = 16
)

func (o *options) kubeConfig() (*rest.Config, error) {
	server, err := exportAPIServer(o.apiServerEnvFile)
	if err != nil {
		return nil, fmt.Errorf("--apiserver-env-file: %w", err)
	}
	if err := o.checkLibraryFiles(); err != nil {
		return nil, err
	}
	connection := o.stock.Generic.ClientConnection
	kube, err := clientcmd.BuildConfigFromFlags(o.stock.Master, connection.Kubeconfig)
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("not running in a cluster: give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading --kubeconfig: %w", err)
	}
	kube.Host = cmp.Or(o.stock.Master, server, kube.Host)
	kube.UserAgent = "multiccm/" + version.String()
	kube.QPS, kube.Burst = connection.QPS, int(connection.Burst)
	kube.ContentType, kube.AcceptContentTypes = connection.ContentType, connection.AcceptContentTypes
	kube.DisableCompression = true
	return kube, nil
}

// exportAPIServer returns the URL that a file of shell variables gives, or "" if
// the file is absent or empty. It also puts the address into the environment,
// where the clients behind the secure port look for it.
func exportAPIServer(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := inputs.ReadFileUpTo(path, maxEnvFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	host, port, err := parseAPIServer(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if host == "" {
		return "", nil
	}
	return "https://" + net.JoinHostPort(host, port), errors.Join(os.Setenv(hostVariable, host), os.Setenv(portVariable, port))
}

// parseAPIServer returns the address in a file of shell variables. Its errors
// quote nothing, in case it was given the wrong file.
func parseAPIServer(content []byte) (host, port string, err error) {
	text, err := inputs.Text(content)
	if err != nil {
		return "", "", err
	}
	if strings.Count(text, "$") > maxEnvReferences {
		return "", "", inputs.LimitError(maxEnvReferences, `references to variables ("$")`)
	}
	variables, err := godotenv.Unmarshal(text)
	if err != nil {
		return "", "", errors.New("expected lines of NAME=VALUE")
	}
	if len(variables) == 0 {
		return "", "", nil
	}
	host, port = strings.Trim(variables[hostVariable], "[]"), variables[portVariable]
	if _, err := netip.ParseAddr(host); err != nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) > 0 {
		return "", "", errors.New(hostVariable + " must be a host name or an IP address")
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", "", errors.New(portVariable + " must be a number from 1 to 65535")
	}
	return host, port, nil
}
