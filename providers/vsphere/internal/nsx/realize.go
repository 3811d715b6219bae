package nsx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// NSX applies a change asynchronously: it stores the intent, and later "realizes" it.
const (
	realizationTimeout = 15 * time.Second
	firstPoll          = 100 * time.Millisecond
	longestPoll        = time.Second
)

var errNotRealizable = errors.New("NSX could not realise it")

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

func (e realizedEntity) attribute(key string) string {
	for _, attribute := range e.Attributes {
		if attribute.Key == key && len(attribute.Values) > 0 {
			return attribute.Values[0]
		}
	}
	return ""
}

// awaitRealized polls the realized state of the object at path, until done accepts it.
func (c *client) awaitRealized(ctx context.Context, path string, done func(realizedEntity) bool) (realizedEntity, error) {
	deadline := time.Now().Add(realizationTimeout)
	for pause := firstPoll; time.Now().Before(deadline); pause = min(2*pause, longestPoll) {
		entities, err := c.realizedEntities(ctx, path)
		if err != nil {
			return realizedEntity{}, err
		}
		for _, entity := range entities {
			if entity.State == "ERROR" {
				return entity, fmt.Errorf("%w: %v", errNotRealizable, entity.Alarms)
			}
			if done(entity) {
				return entity, nil
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return realizedEntity{}, ctx.Err()
		}
	}
	return realizedEntity{}, fmt.Errorf("NSX has not realised %s within %v", path, realizationTimeout)
}

func (c *client) realizedEntities(ctx context.Context, path string) ([]realizedEntity, error) {
	body, err := c.get(ctx, "ListRealizedEntity", "/infra/realized-state/realized-entities", url.Values{"intent_path": {path}})
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	var page struct {
		Results []realizedEntity `json:"results"`
	}
	if err == nil {
		err = json.Unmarshal(body, &page)
	}
	return slices.DeleteFunc(page.Results, func(e realizedEntity) bool { return !slices.Contains(e.IntentPaths, path) }), err
}
