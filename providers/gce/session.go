package gce

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// session is the backend with a project and a zone, which the file may leave to the host.
type session struct {
	*backend
	project, zone string
}

// named is any resource.
type named struct{ Name string }

var projectNumber = regexp.MustCompile(`^\d+$`)

func (b *backend) open(ctx context.Context, _ *session) (*session, error) {
	s := &session{backend: b, project: b.project, zone: b.zone}
	var err error
	if s.project == "" {
		if s.project, err = b.askHost(ctx, "project/project-id"); err != nil {
			return nil, fmt.Errorf("project-id is not set: %w", err)
		}
	}
	if s.zone == "" {
		if s.zone, err = b.askHost(ctx, "instance/zone"); err != nil {
			return nil, fmt.Errorf("local-zone is not set: %w", err)
		}
		s.zone = path.Base(s.zone)
	}
	if !validProject().MatchString(s.project) || !validZone().MatchString(s.zone) {
		return nil, fmt.Errorf("%w of the metadata server", errGarbled)
	}
	s.project, err = b.projectName(ctx, s.project)
	return s, err
}

// projectName turns a project's number into the name that providerIDs and links have.
func (b *backend) projectName(ctx context.Context, project string) (string, error) {
	if !projectNumber.MatchString(project) {
		return project, nil
	}
	answer, err := call[named](ctx, b, request{operation: "GetProject", method: http.MethodGet, path: "projects/" + project, query: url.Values{"fields": {"name"}}})
	if err == nil && !validProject().MatchString(answer.Name) {
		err = fmt.Errorf("GetProject: %w", errGarbled)
	}
	return answer.Name, err
}

func (s *session) scope() string { return scopeOf(s.project) }

func (s *session) instancesPath(zone string) string {
	return "projects/" + s.project + "/zones/" + zone + "/instances"
}

// searchedZones returns those in which a Node without a providerID may be.
func (s *session) searchedZones(ctx context.Context) ([]string, error) {
	if !s.allZones {
		return []string{s.zone}, nil
	}
	region := regionOf(s.zone)
	listed, err := list[named](ctx, s.backend, "ListZones", "projects/"+s.project+"/zones", "name eq '"+region+"-.*'", "name")
	var zones []string
	for _, zone := range listed {
		if validName().MatchString(zone.Name) && strings.HasPrefix(zone.Name, region+"-") {
			zones = append(zones, zone.Name)
		}
	}
	if err == nil && len(zones) == 0 {
		err = fmt.Errorf("the region %s has no zone: check local-zone", region)
	}
	return zones, err
}
