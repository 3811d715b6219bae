package providertest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/multiccm/multiccm/providers"
)

// answerRecorder collects the results of one lookup, and the contract violations in them.
type answerRecorder struct {
	queries []providers.Query

	mu       sync.Mutex
	results  []providers.Result
	answered []bool
	faults   []error
	closed   bool
}

// record stores a result. It returns false if Lookup has already returned.
func (s *answerRecorder) record(index int, result providers.Result) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return false
	case index < 0 || index >= len(s.queries):
		s.faults = append(s.faults, fmt.Errorf("answer %d is outside the batch of %d", index, len(s.queries)))
	case s.answered[index]:
		s.faults = append(s.faults, fmt.Errorf("query %d was answered twice", index))
	default:
		s.results[index], s.answered[index] = result, true
		if problem := checkResult(s.queries[index], result); problem != "" {
			s.faults = append(s.faults, fmt.Errorf("answer %d is %v but %s: %+v", index, result.State, problem, result))
		}
	}
	return true
}

func (s *answerRecorder) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return errors.Join(s.faults...)
}

// checkResult says how a result contradicts its own state, if it does.
func checkResult(query providers.Query, result providers.Result) string {
	state, machine := result.State, result.Machine
	switch {
	case state == providers.Unknown && result.Err == nil:
		return "does not say why"
	case state == providers.Unknown:
		return ""
	case result.Err != nil:
		return "has an error"
	case alive(state) && (machine.ProviderID == "" || machine.Scope == ""):
		return "lacks a providerID or a scope"
	case machine.PoweredOff && state != providers.Stopped:
		return "is powered off"
	case alive(state):
		return ""
	case state != providers.NotFound && query.ID == "":
		return "matches a dead machine to a Node without a providerID"
	}
	return checkMissingResult(query, result)
}

func checkMissingResult(query providers.Query, result providers.Result) string {
	state, machine := result.State, result.Machine
	switch {
	case state == providers.Terminated:
		if machine.Scope == "" || !reflect.DeepEqual(machine, providers.Machine{Scope: machine.Scope}) {
			return "does not set the scope alone"
		}
	case !reflect.DeepEqual(machine, providers.Machine{}):
		return "describes a machine"
	case len(result.Searched) == 0:
		return "lists no searched scope"
	case state == providers.Vanished && (query.Handle == "" || !slices.Contains(result.Searched, query.Scope)):
		return "had no handle in a searched scope to go by"
	}
	return ""
}
