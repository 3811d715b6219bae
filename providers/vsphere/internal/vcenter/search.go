package vcenter

import (
	"context"
	"sync"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// SearchKey is what a VM is searched by: a canonical UUID, or else a guest host
// name in lower case. The zero key finds no VM.
type SearchKey struct {
	UUID     smbios.UUID
	HostName string
}

// Candidates are the handles of the VMs that may match each key.
type Candidates map[SearchKey][]string

// Found is the outcome of a Search. Several callers may get the same one, so none may change it.
type Found struct {
	Candidates Candidates

	// Fresh is false if the candidates come from a listing that began before the
	// Search did. They then cannot prove that a VM is missing.
	Fresh bool

	// Datacenters is set if the Search has listed every VM. It is what a Read of no VM would show.
	Datacenters *Inventory
}

// Search asks vCenter which VMs match the keys.
func (s *Session) Search(ctx context.Context, keys []SearchKey) (Found, error) {
	// A call for each key is cheaper than a listing while the keys are few. The
	// larger the inventory, the more keys that holds for.
	if len(keys) <= 8+s.client.Index.Len()/500 {
		candidates, err := s.findEach(ctx, keys)
		return Found{Candidates: candidates, Fresh: true}, err
	}
	return s.searchByListing(ctx, keys)
}

func (s *Session) findEach(ctx context.Context, keys []SearchKey) (Candidates, error) {
	type search struct {
		key      SearchKey
		spelling smbios.UUID
	}
	var searches []search
	for _, key := range keys {
		if key.HostName != "" {
			searches = append(searches, search{key: key})
		} else if !key.UUID.IsZero() {
			searches = append(searches, search{key, key.UUID}, search{key, key.UUID.Swapped()})
		}
	}
	var mu sync.Mutex
	found := Candidates{}
	err := concurrently(ctx, searches, func(ctx context.Context, each search) error {
		refs, err := s.find(ctx, each.spelling, each.key.HostName)
		mu.Lock()
		defer mu.Unlock()
		for _, ref := range refs {
			found[each.key] = append(found[each.key], ref.Value)
		}
		return err
	})
	return found, err
}

// find searches by host name if one is given, and otherwise for one byte order of a UUID.
func (s *Session) find(ctx context.Context, id smbios.UUID, hostName string) ([]moref, error) {
	if hostName != "" {
		answer, err := methods.FindAllByDnsName(ctx, s.soap, &types.FindAllByDnsName{This: *s.content.SearchIndex, DnsName: hostName, VmSearch: true})
		if err != nil {
			return nil, err
		}
		return answer.Returnval, nil
	}
	answer, err := methods.FindAllByUuid(ctx, s.soap, &types.FindAllByUuid{This: *s.content.SearchIndex, Uuid: id.String(), VmSearch: true})
	if err != nil {
		return nil, err
	}
	return answer.Returnval, nil
}
