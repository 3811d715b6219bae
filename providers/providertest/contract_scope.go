package providertest

import (
	"errors"
	"sync"

	"github.com/multiccm/multiccm/providers"
)

func checkScopeChecker(ck *checker) {
	backend, ok := ck.backend.(providers.ScopeChecker)
	if !ok {
		ck.t.Skip("the backend is no ScopeChecker")
	}
	ask := func(scope string) (shows bool, err error) {
		ck.await("ShowsAnyMachine", func() { shows, err = backend.ShowsAnyMachine(ck.t.Context(), scope) })
		return shows, err
	}
	known, _ := ck.createKnown()
	expectError := func(when string) {
		if shows, err := ask(known.Scope); shows || err == nil {
			ck.t.Errorf("%s, ShowsAnyMachine = %t, %v, want an error", when, shows, err)
		}
	}

	if shows, err := ask(known.Scope); !shows || err != nil {
		ck.t.Errorf("in the scope of a running machine, ShowsAnyMachine = %t, %v, want true", shows, err)
	}
	if shows, _ := ask("providertest-elsewhere"); shows {
		ck.t.Error("ShowsAnyMachine is true for a scope that no endpoint reaches")
	}

	ck.shard.RefuseScopes(errors.New("providertest: scope refused"))
	expectError("with its scope refused")
	ck.shard.RefuseScopes(nil)

	restore := sync.OnceFunc(ck.CutOff(ck.t))
	defer restore()
	expectError("in an outage")
	restore()
	ck.expectRecovery(known)
}
