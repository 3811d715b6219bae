package nsx

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// retryConflict starts a change over if an object has changed since it was read.
var retryConflict = cloudapi.Retry{Attempts: 4, If: isConflict}

// newObject returns an object that does not exist in NSX yet.
func (col collection[Spec]) newObject(id string, ts tags, spec Spec) *object[Spec] {
	return &object[Spec]{meta: meta{ID: id, Path: col.path + "/" + id, Tags: ts}, spec: spec}
}

// alternativeID returns an ID for an object that cannot have its usual one.
func alternativeID(id string) string { return id + "_" + rand.Text()[:8] }

// create stores a new object, and replaces o by what NSX has made of it. NSX bars the
// path of a deleted object for about five minutes, so o may get another ID.
func (col collection[Spec]) create(ctx context.Context, c *client, o *object[Spec]) error {
	fields := fieldsOf(o.spec)
	fields["tags"] = encode(o.Tags)
	err := col.store(ctx, c, o, o.ID, fields)
	if hasCode(err, codePendingDelete) {
		err = col.store(ctx, c, o, alternativeID(o.ID), fields)
	}
	return err
}

// update gives an object tags and a spec, and replaces o by the result. NSX rejects
// it if the object has changed since it was read, so a late update does no harm.
func (col collection[Spec]) update(ctx context.Context, c *client, o *object[Spec], ts tags, spec Spec) error {
	fields, before, after := maps.Clone(o.fields), fieldsOf(o.spec), fieldsOf(spec)
	for name := range before {
		if after[name] == nil {
			delete(fields, name)
		}
	}
	// An unchanged field stays as it was read, with any details that Spec lacks.
	for name, value := range after {
		if !bytes.Equal(before[name], value) {
			fields[name] = value
		}
	}
	fields["tags"] = encode(ts)
	return col.store(ctx, c, o, o.ID, fields)
}

func (col collection[Spec]) store(ctx context.Context, c *client, o *object[Spec], id string, fields map[string]json.RawMessage) error {
	r := request{operation: "Write" + col.kind, method: http.MethodPut, path: col.path + "/" + id, body: encode(fields)}
	if col.kind == allocationKind {
		r.method = http.MethodPatch // As the stock CPI does. It has no response body.
	}
	body, err := c.do(ctx, r)
	if err == nil && r.method == http.MethodPatch {
		body, err = c.get(ctx, "Get"+col.kind, r.path, nil)
	}
	if err != nil {
		return err
	}
	stored, err := col.decode(body)
	if err != nil {
		return err
	}
	*o = *stored
	return nil
}

// remove deletes an object. It succeeds if the object is already gone.
func (col collection[Spec]) remove(ctx context.Context, c *client, id string) error {
	_, err := c.do(ctx, request{operation: "Delete" + col.kind, method: http.MethodDelete, path: col.path + "/" + id})
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// encode is for this package's types, which hold nothing that JSON cannot express.
func encode[T any](value T) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

func fieldsOf[Spec any](spec Spec) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(encode(spec), &fields) // Every Spec is a struct.
	return fields
}
