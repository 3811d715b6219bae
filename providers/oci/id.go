package oci

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

const scheme = "oci"

// parseID takes oci://OCID and a bare OCID. The key is the OCID:
// ocid1.instance.REALM.REGION[.FUTURE].UNIQUE.
func parseID(providerID string) (string, error) {
	idScheme, ocid := providers.SplitID(providerID)
	bare := ocid == providerID
	if bare && !strings.HasPrefix(ocid, "ocid1") || !bare && idScheme != scheme {
		return "", providers.ErrForeignID
	}
	if !isOCID(ocid, "instance") {
		return "", fmt.Errorf("%.100q is not the OCID of an instance", ocid)
	}
	return ocid, nil
}

// ocidCharacters include capitals, which a Private Cloud Appliance uses.
var ocidCharacters = regexp.MustCompile(`^[A-Za-z0-9.-]+$`)

func isOCID(text, kind string) bool {
	return strings.HasPrefix(text, "ocid1."+kind+".") && strings.Count(text, ".") >= 4 && !strings.HasSuffix(text, ".") &&
		ocidCharacters.MatchString(text)
}

// scopeOf returns the scope. It is stored on Nodes and Leases, so its format can never change.
func scopeOf(tenancy, region string) string { return "oci/" + tenancy + "/" + region }

// inScope compares the region in an OCID with the scope's. Of the short region keys
// it knows only phx and iad, and accepts any other. A region that is a domain, as on a
// Private Cloud Appliance, is not the one in its OCIDs.
func inScope(providerID, scope string) bool {
	ocid, err := parseID(providerID)
	if err != nil || !strings.HasPrefix(scope, "oci/") || strings.Contains(path.Base(scope), ".") {
		return true
	}
	region := strings.Split(ocid, ".")[3]
	switch region {
	case "phx":
		region = "us-phoenix-1"
	case "iad":
		region = "us-ashburn-1"
	}
	return !strings.Contains(region, "-") || region == path.Base(scope)
}
