package vcenter

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// Level picks an object by its relation to a VM.
type Level int

// VMs of one datacenter share its folder, and those of one zone their host,
// cluster and resource pool.
const (
	OnVM Level = iota
	OnFolder
	OnPool
	OnHost
	OnCluster
	OnDatacenter
)

// Tag attaches a tag to a VM or to an object above it. The category and the
// tag are made if need be.
func (s *Server) Tag(vm VM, level Level, category, name string) error {
	return s.change(vm, func(object *mo.VirtualMachine) error {
		target := map[Level]types.ManagedObjectReference{
			OnVM:         object.Self,
			OnFolder:     *object.Parent,
			OnPool:       *object.ResourcePool,
			OnHost:       *object.Runtime.Host,
			OnCluster:    *s.registry.Get(*object.Runtime.Host).(*mo.HostSystem).Parent,
			OnDatacenter: *s.folder(*object.Parent).Parent,
		}[level]
		return s.tags.attach(target, category, name)
	})
}

// tagger is a REST client that calls the simulator in process.
type tagger struct {
	manager    *tags.Manager
	categories map[string]string
	tags       map[[2]string]string
}

func newTagger(handler http.Handler) (*tagger, error) {
	client := rest.NewClient(&vim25.Client{Client: soap.NewClient(&url.URL{Scheme: "http", Host: "127.0.0.1"}, false)})
	client.Transport = inProcess{handler}
	t := &tagger{manager: tags.NewManager(client), categories: map[string]string{}, tags: map[[2]string]string{}}
	return t, client.Login(context.Background(), url.UserPassword(ownUser, ownUser))
}

func (t *tagger) attach(target types.ManagedObjectReference, category, name string) (err error) {
	ctx, key := context.Background(), [2]string{category, name}
	if t.categories[category] == "" {
		spec := &tags.Category{Name: category, Cardinality: "MULTIPLE"}
		t.categories[category], err = t.manager.CreateCategory(ctx, spec)
		if err != nil {
			return fmt.Errorf("create category %s: %w", category, err)
		}
	}
	if t.tags[key] == "" {
		spec := &tags.Tag{Name: name, CategoryID: t.categories[category]}
		t.tags[key], err = t.manager.CreateTag(ctx, spec)
		if err != nil {
			return fmt.Errorf("create tag %s: %w", name, err)
		}
	}
	return t.manager.AttachTag(ctx, t.tags[key], target)
}

type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	p.handler.ServeHTTP(answer, r)
	response := answer.Result()
	response.Request = r
	return response, nil
}
