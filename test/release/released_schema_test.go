package release

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"reflect"
	"slices"
	"testing"

	"github.com/multiccm/multiccm/test/harness/released"
)

func TestTheSchemaAcceptsAllThatAReleasedOneDoes(t *testing.T) {
	current, err := os.ReadFile(chart + "/values.schema.json")
	must(t, err)
	released.ForEach(t, func(t *testing.T, release released.Release) {
		for _, line := range newLimits(parseSchema(t, release.File(t, "charts/multiccm/values.schema.json")), parseSchema(t, string(current)), "") {
			t.Error(line)
		}
	})
}

func TestNewLimitsAreToldFromNewFreedoms(t *testing.T) {
	for _, tc := range []struct{ narrow, wide string }{
		{`{"type":"integer"}`, `{"type":"number"}`},
		{`{"type":"string"}`, `{"type":["string","array"]}`},
		{`{"enum":["a"]}`, `{"enum":["a","b"]}`},
		{`{"minimum":1}`, `{"minimum":0}`},
		{`{"maximum":1}`, `{"maximum":2}`},
		{`{"pattern":"a"}`, `{}`},
		{`{"required":["a","b"]}`, `{"required":["a"]}`},
		{`{"additionalProperties":false}`, `{"additionalProperties":false,"properties":{"a":{}}}`},
		{`{"additionalProperties":false}`, `{"additionalProperties":false,"patternProperties":{"a":{}}}`},
		{`{"additionalProperties":false}`, `{}`},
		{`{"additionalProperties":{"minimum":1}}`, `{"additionalProperties":{}}`},
		{`{"properties":{"a":{"$ref":"#/definitions/b"}},"definitions":{"b":{"minimum":1}}}`, `{}`},
		{`{"items":{"minimum":1}}`, `{"items":{}}`},
	} {
		narrow, wide := parseSchema(t, tc.narrow), parseSchema(t, tc.wide)
		if limits := newLimits(narrow, wide, ""); len(limits) > 0 {
			t.Errorf("from %s to %s: %q", tc.narrow, tc.wide, limits)
		}
		if len(newLimits(wide, narrow, "")) == 0 {
			t.Errorf("from %s to %s: found no new limit", tc.wide, tc.narrow)
		}
	}
}

// keywords is a JSON Schema whose references have been resolved. nil accepts everything.
type keywords = map[string]any

func parseSchema(t *testing.T, text string) keywords {
	t.Helper()
	var document keywords
	must(t, json.Unmarshal([]byte(text), &document))
	definitions, _ := document["definitions"].(keywords)
	delete(document, "definitions")
	return resolve(document, definitions).(keywords)
}

// resolve replaces each reference in a JSON value with its definition.
func resolve(value any, definitions keywords) any {
	switch value := value.(type) {
	case keywords:
		if ref, isRef := value["$ref"].(string); isRef {
			return resolve(definitions[path.Base(ref)], definitions)
		}
		for key := range value {
			value[key] = resolve(value[key], definitions)
		}
	case []any:
		for i := range value {
			value[i] = resolve(value[i], definitions)
		}
	}
	return value
}

// newLimits lists where the schema now may refuse a value that the schema before accepts.
// Each is a keywords, false or nil. It errs towards listing too much.
func newLimits(before, now any, at string) []string {
	if before == false {
		return nil
	}
	if now == false {
		return []string{at + " is no longer accepted"}
	}
	old, _ := before.(keywords)
	current, _ := now.(keywords)
	var limits []string
	for keyword, value := range current {
		if !isImplied(keyword, old[keyword], value) {
			limits = append(limits, fmt.Sprintf("%s has %s %v, and was released with %v", at, keyword, value, old[keyword]))
		}
	}
	if old["additionalProperties"] != nil || current["additionalProperties"] != nil {
		limits = append(limits, newLimits(old["additionalProperties"], current["additionalProperties"], at+"/*")...)
	}
	if current["items"] != nil {
		limits = append(limits, newLimits(old["items"], current["items"], at+"[]")...)
	}
	return slices.Concat(limits, newMemberLimits(old, current, "properties", at), newMemberLimits(old, current, "patternProperties", at))
}

// newMemberLimits compares the members that either schema names under a keyword.
// In the other schema, such a member may fall under additionalProperties.
func newMemberLimits(old, current keywords, keyword, at string) []string {
	oldMembers, _ := old[keyword].(keywords)
	members, _ := current[keyword].(keywords)
	var limits []string
	for name, before := range oldMembers {
		now, named := members[name]
		if !named {
			now = current["additionalProperties"]
		}
		limits = append(limits, newLimits(before, now, at+"/"+name)...)
	}
	for name, now := range members {
		if _, named := oldMembers[name]; !named {
			limits = append(limits, newLimits(old["additionalProperties"], now, at+"/"+name)...)
		}
	}
	return limits
}

// isImplied reports whether everything that met a keyword's value before meets its value now.
func isImplied(keyword string, before, now any) bool {
	switch keyword {
	case "$schema", "$comment", "description":
		return true
	case "properties", "patternProperties", "additionalProperties", "items":
		return true // newLimits descends into these.
	case "required":
		return before != nil && isSubset(asList(now), asList(before))
	case "enum":
		return before != nil && isSubset(asList(before), asList(now))
	case "type":
		types := asList(now)
		if slices.Contains(types, "number") {
			types = append(types, "integer")
		}
		return before != nil && isSubset(asList(before), types)
	case "minimum":
		return before != nil && before.(float64) >= now.(float64)
	case "maximum":
		return before != nil && before.(float64) <= now.(float64)
	}
	return reflect.DeepEqual(before, now)
}

func asList(value any) []any {
	if list, isList := value.([]any); isList {
		return slices.Clone(list)
	}
	return []any{value}
}

func isSubset(these, those []any) bool {
	return !slices.ContainsFunc(these, func(element any) bool { return !slices.Contains(those, element) })
}
