package config

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// The services that a ServiceOverride can name, by their SDK service IDs.
const (
	ServiceEC2   = "EC2"
	ServiceELB   = "Elastic Load Balancing"
	ServiceELBv2 = "Elastic Load Balancing v2"
	ServiceSTS   = "STS"

	serviceMetadata = "ec2imds"
	// serviceKMS is never called, nor is Auto Scaling, but stock files name them.
	serviceKMS = "KMS"
)

// earlierName returns the name that a service had in the stock CCM up to v1.33.0.
func earlierName(service string) string {
	if service == ServiceELB || service == ServiceELBv2 {
		return "elasticloadbalancing"
	}
	return strings.ToLower(service)
}

// Override replaces the endpoint of one service in one region.
type Override struct {
	URL, SigningRegion, SigningName string
}

type overrideKey struct{ service, region string }

type serviceOverride struct {
	Service, Region, URL, SigningRegion, SigningName, SigningMethod string
}

// Override returns the override for a service in a region, if there is one.
func (c Config) Override(service, region string) (Override, bool) {
	override, ok := c.overrides[overrideKey{service, region}]
	if !ok {
		override, ok = c.overrides[overrideKey{earlierName(service), region}]
	}
	return override, ok
}

// MetadataURL returns the override for instance metadata, or "".
func (c Config) MetadataURL() string {
	return c.overrides[overrideKey{service: serviceMetadata}].URL
}

func parseOverrides(r *configfile.Report, sections map[string]*serviceOverride) map[overrideKey]Override {
	overrides := map[overrideKey]Override{}
	labels := map[overrideKey]string{}
	for _, label := range slices.Sorted(maps.Keys(sections)) {
		section, at := sections[label], fmt.Sprintf("ServiceOverride %.253q", label)
		if !section.complete(r, at) {
			continue
		}
		key := overrideKey{section.Service, strings.ToLower(section.Region)}
		if other, repeated := labels[key]; repeated {
			r.Faultf(at, "repeats the Service and Region of %s", other)
			continue
		}
		labels[key] = at

		switch section.Service {
		case serviceMetadata:
			// The region may be the very thing that metadata is asked for.
			key.region = ""
		case ServiceEC2, ServiceELB, ServiceELBv2, ServiceSTS:
		case earlierName(ServiceEC2), earlierName(ServiceELB), earlierName(ServiceSTS):
		case serviceKMS, earlierName(serviceKMS), "autoscaling":
			continue
		default:
			r.Warnf(at+".Service", "names no service, so the section is ignored: want %q, %q, %q, %q or %q",
				ServiceEC2, ServiceELB, ServiceELBv2, ServiceSTS, serviceMetadata)
			continue
		}
		if !validURL(section.URL) {
			r.Faultf(at+".URL", "want http:// or https:// and a host, with no user or password")
		}
		overrides[key] = Override{URL: section.URL, SigningRegion: section.SigningRegion, SigningName: section.SigningName}
	}
	return overrides
}

// complete trims the required values, and reports whether all are there.
func (s *serviceOverride) complete(r *configfile.Report, at string) bool {
	complete := true
	require := func(key string, value *string) {
		*value = strings.TrimSpace(*value)
		if *value == "" {
			r.Faultf(at+"."+key, "is required")
			complete = false
		}
	}
	require("Service", &s.Service)
	require("Region", &s.Region)
	require("URL", &s.URL)
	require("SigningRegion", &s.SigningRegion)
	return complete
}

// validURL reports whether text is an HTTP or HTTPS URL. It must hold no password,
// because errors from the HTTP client quote the URL.
func validURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil
}
