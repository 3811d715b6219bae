package gce

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	scheme = "gce"

	// namePattern is that of a zone or a resource. An old project's name may begin with a domain and a colon.
	namePattern    = `[a-z][-a-z0-9]{0,62}`
	projectPattern = `[a-z0-9][-a-z0-9.:]{0,127}`
)

var (
	validName    = cloudapi.LazyRegexp(`^` + namePattern + `$`)
	validProject = cloudapi.LazyRegexp(`^` + projectPattern + `$`)

	// An instance's name may be followed by a domain, as in a Node's name.
	instanceID   = cloudapi.LazyRegexp(`^(` + projectPattern + `)/(` + namePattern + `)/(` + namePattern + `)(?:\.[-a-z0-9.]+)?$`)
	instanceLink = regexp.MustCompile(`projects/([^/]+)/zones/([^/]+)/instances/([^/]+)$`)
)

// instanceRef names an instance. A managed group makes a new one under the same name.
type instanceRef struct{ project, zone, name string }

// String returns the key, which is the providerID without its scheme.
func (r instanceRef) String() string { return r.project + "/" + r.zone + "/" + r.name }

func parseRef(key string) (instanceRef, error) {
	parts := instanceID().FindStringSubmatch(key)
	if parts == nil {
		return instanceRef{}, fmt.Errorf("%.200q is not PROJECT/ZONE/INSTANCE", key)
	}
	return instanceRef{parts[1], parts[2], parts[3]}, nil
}

func parseID(providerID string) (string, error) {
	idScheme, key := providers.SplitID(providerID)
	if idScheme != scheme {
		return "", providers.ErrForeignID
	}
	ref, err := parseRef(key)
	if err != nil {
		return "", err
	}
	return ref.String(), nil
}

// scopeOf returns the scope. It is stored on Nodes and Leases, so its format can never change.
func scopeOf(project string) string { return "gce/" + project }

func inScope(providerID, scope string) bool {
	ref, err := parseRef(strings.TrimPrefix(providerID, scheme+"://"))
	return err != nil || !strings.HasPrefix(scope, scopeOf("")) || scopeOf(ref.project) == scope
}

func regionOf(zone string) string { return zone[:max(0, strings.LastIndex(zone, "-"))] }
