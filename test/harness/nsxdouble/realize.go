package nsxdouble

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
)

const realizedEntities = "/infra/realized-state/realized-entities"

// FailRealization makes every intent fail with the alarm, or none if it is empty.
// An allocation shows its address all the same.
func (s *Server) FailRealization(alarm string) { s.locked(func() { s.alarm = alarm }) }

// HoldRealization keeps every intent unrealised while held is true.
func (s *Server) HoldRealization(held bool) { s.locked(func() { s.held = held }) }

// Address returns the address of the allocation at a path, or "" if it got none.
func (s *Server) Address(allocationPath string) (address string) {
	s.locked(func() { address = s.addresses[allocationPath] })
	return address
}

// realize is done at the second asking after each write. An address that NSX has
// chosen, and the failure to get one, show only here.
func (s *Server) realize(intent string) (json.RawMessage, *refusal) {
	if s.objects[intent] == nil {
		return nil, notFound(intent)
	}
	entity := Object{"intent_paths": encode([]string{intent}), "state": encode("UNREALIZED")}
	s.polls[intent]++
	if s.polls[intent] > 1 && !s.held {
		alarm := s.alarm
		if address := s.addresses[intent]; address != "" {
			entity["extended_attributes"] = fmt.Appendf(nil, `[{"key":"allocation_ip","values":[%q]}]`, address)
		} else if isAllocation(intent) {
			alarm = "The pool has no such free address."
		}
		entity["state"] = encode("REALIZED")
		if alarm != "" {
			entity["state"], entity["alarms"] = encode("ERROR"), fmt.Appendf(nil, `[{"message":%q}]`, alarm)
		}
	}
	return encode(Object{"results": encode([]Object{entity})}), nil
}

func isAllocation(objectPath string) bool { return path.Base(path.Dir(objectPath)) == "ip-allocations" }

// freeAddress returns the requested address of an allocation's pool, or else the
// lowest. It returns "" if that is not to be had.
func (s *Server) freeAddress(allocationPath, requested string) string {
	network := "192.0.2."
	if path.Base(path.Dir(path.Dir(allocationPath))) == PublicPool {
		network = "198.51.100."
	}
	taken := slices.Collect(maps.Values(s.addresses))
	for host := 1; host < 255; host++ {
		address := fmt.Sprint(network, host)
		if (requested == "" || requested == address) && !slices.Contains(taken, address) {
			return address
		}
	}
	return ""
}
