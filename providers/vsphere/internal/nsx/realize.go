package nsx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/cloud-provider/api"
)

const (
	firstPoll   = 100 * time.Millisecond
	longestPoll = time.Second

	// unrealizedRetry is when the controller should come back for what NSX is still working on.
	unrealizedRetry = 2 * time.Second
)

// realization is how far NSX has got with an object. NSX applies a change
// asynchronously: it stores the intent, and later "realizes" it.
type realization struct {
	done    bool
	failure error

	// address is that of an IP allocation. One that has failed may have it too.
	address string
}

type realizedEntity struct {
	IntentPaths []string `json:"intent_paths"`
	State       string   `json:"state"`
	Alarms      []struct {
		Message string `json:"message"`
	} `json:"alarms"`
	Attributes []struct {
		Key    string   `json:"key"`
		Values []string `json:"values"`
	} `json:"extended_attributes"`
}

// realizationOf sums up the entities that NSX has made of one object.
func realizationOf(entities []realizedEntity) realization {
	state := realization{done: len(entities) > 0}
	for _, entity := range entities {
		state.done = state.done && entity.State == "REALIZED"
		if entity.State == "ERROR" {
			messages := []string{"NSX could not realise it"}
			for _, alarm := range entity.Alarms {
				messages = append(messages, alarm.Message)
			}
			state.failure = errors.New(strings.Join(messages, ": "))
		}
		for _, attribute := range entity.Attributes {
			if attribute.Key == "allocation_ip" && len(attribute.Values) > 0 {
				state.address = attribute.Values[0]
			}
		}
	}
	return state
}

func (c *client) realization(ctx context.Context, path string) (realization, error) {
	body, err := c.get(ctx, "ListRealizedEntity", "/infra/realized-state/realized-entities", url.Values{"intent_path": {path}})
	if hasStatus(err, http.StatusNotFound) {
		return realization{}, nil
	}
	if err != nil {
		return realization{}, err
	}
	var page struct {
		Results []realizedEntity `json:"results"`
	}
	if json.Unmarshal(body, &page) != nil {
		return realization{}, fmt.Errorf("NSX gave a garbled state of %s", path)
	}
	return realizationOf(filter(page.Results, func(e realizedEntity) bool { return slices.Contains(e.IntentPaths, path) })), nil
}

// await repeats settled until it is true or fails. It returns a RetryError that names
// what it waits for if that takes longer than the client's patience.
func (c *client) await(ctx context.Context, what string, settled func(context.Context) (bool, error)) error {
	// With a deadline in its place, the request budget would fail a call ahead of time.
	polling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(c.patience, cancel).Stop()
	for pause := firstPoll; polling.Err() == nil; pause = min(2*pause, longestPoll) {
		done, err := settled(polling)
		if done || err != nil && polling.Err() == nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-polling.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return api.NewRetryError("waiting for NSX to realise "+what, unrealizedRetry)
}
