package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"golang.org/x/sync/semaphore"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// writeTimeout bounds how long one write of the table can hold up the next.
const writeTimeout = 2 * time.Minute

// routeTable is the backend's providers.Routes.
//
// Azure runs one operation on a table at a time, and each takes seconds. So the changes
// that wait go into one write of the whole table. That names the version which it has read, so
// it cannot undo anybody else's change, and it is refused if it arrives late.
type routeTable struct {
	*backend
	turn *semaphore.Weighted

	mu      sync.Mutex
	waiting []*edit
}

// edit is one change. Only whoever has the turn touches done and err.
type edit struct {
	apply func([]storedRoute) ([]storedRoute, error)
	done  bool
	err   error
}

func newRouteTable(b *backend) *routeTable {
	return &routeTable{backend: b, turn: semaphore.NewWeighted(1)}
}

// storedRoute keeps a route's JSON, so that a write loses no member that this package does not know.
type storedRoute struct {
	route
	raw json.RawMessage
}

func (r *storedRoute) UnmarshalJSON(data []byte) error {
	r.raw = slices.Clone(data)
	return json.Unmarshal(data, &r.route)
}

func (r storedRoute) MarshalJSON() ([]byte, error) { return r.raw, nil }

// storedTable does the same for the table.
type storedTable struct {
	tableFields
	members, properties map[string]json.RawMessage
}

type tableFields struct {
	resource
	Etag       string
	Properties struct {
		ProvisioningState string
		Routes            []storedRoute
		Subnets           []resource
	}
}

func (t *storedTable) UnmarshalJSON(data []byte) error {
	err := errors.Join(json.Unmarshal(data, &t.tableFields), json.Unmarshal(data, &t.members))
	return errors.Join(err, json.Unmarshal(t.members["properties"], &t.properties))
}

// with returns the table's JSON with other routes.
func (t *storedTable) with(routes []storedRoute) (members map[string]json.RawMessage, err error) {
	properties := map[string]json.RawMessage{}
	maps.Copy(properties, t.properties)
	if properties["routes"], err = json.Marshal(append([]storedRoute{}, routes...)); err != nil {
		return nil, err
	}
	members = maps.Clone(t.members)
	members["properties"], err = json.Marshal(properties)
	return members, err
}

func (t *routeTable) read(ctx context.Context) (*client, storedTable, error) {
	c, err := t.admitted(ctx)
	if err != nil {
		return nil, storedTable{}, err
	}
	table, err := get[storedTable](ctx, c, routeTables, t.routeTable, nil)
	if isAbsent(err) {
		err = fmt.Errorf("the route table %s does not exist: create it, and associate it with the Nodes' subnet", t.routeTable)
	}
	return c, table, err
}

// change returns once the edit is in effect. Whoever gets the turn writes the edits of all who wait.
func (t *routeTable) change(ctx context.Context, apply func([]storedRoute) ([]storedRoute, error)) error {
	own := &edit{apply: apply}
	t.mu.Lock()
	t.waiting = append(t.waiting, own)
	t.mu.Unlock()

	if err := t.turn.Acquire(ctx, 1); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.waiting = slices.DeleteFunc(t.waiting, func(e *edit) bool { return e == own })
		return err
	}
	defer t.turn.Release(1)
	if !own.done {
		t.mu.Lock()
		edits := t.waiting
		t.waiting = nil
		t.mu.Unlock()
		t.writeAll(ctx, edits)
	}
	return own.err
}

// writeAll tries each edit alone if Azure refuses them together, so that a bad one fails no other.
func (t *routeTable) writeAll(ctx context.Context, edits []*edit) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	raced := func(err error) bool {
		return codeOf(err) == "PreconditionFailed" || codeOf(err) == "AnotherOperationInProgress"
	}
	err := cloudapi.Retry{Attempts: 5, Delay: 500 * time.Millisecond, If: raced}.Do(ctx, func() error { return t.write(ctx, edits) })
	refusal, refused := errors.AsType[*apiError](err)
	if refused && refusal.status == http.StatusBadRequest && len(edits) > 1 {
		for _, e := range edits {
			t.writeAll(ctx, []*edit{e})
		}
		return
	}
	if refused && strings.HasSuffix(refusal.Code, "LimitReached") {
		err = fmt.Errorf("%w: %w", providers.ErrTableFull, err)
	}
	for _, e := range edits {
		e.done = true
		if e.err == nil {
			e.err = err
		}
	}
}

func (t *routeTable) write(ctx context.Context, edits []*edit) error {
	c, table, err := t.read(ctx)
	if err != nil {
		return err
	}
	routes := table.Properties.Routes
	for _, e := range edits {
		var edited []storedRoute
		if edited, e.err = e.apply(slices.Clone(routes)); e.err == nil {
			routes = edited
		}
	}
	same := slices.EqualFunc(routes, table.Properties.Routes, func(a, b storedRoute) bool { return a.route == b.route })
	if same && strings.EqualFold(table.Properties.ProvisioningState, "Succeeded") {
		return nil
	}
	body, err := table.with(routes)
	if err == nil {
		err = c.putTable(ctx, t.routeTable, table.Etag, body)
	}
	if err != nil {
		return fmt.Errorf("PutRouteTable: %w", err)
	}
	return nil
}

// putTable returns once Azure's operation has ended.
func (c *client) putTable(ctx context.Context, id, etag string, body map[string]json.RawMessage) error {
	if etag == "" {
		return errors.New("garbled answer: the table has no ETag")
	}
	request, err := runtime.NewRequest(cloudapi.Write(ctx, "PutRouteTable"), http.MethodPut, c.link(routeTables, id, nil))
	if err != nil {
		return err
	}
	request.Raw().Header.Set("If-Match", etag)
	if err := runtime.MarshalAsJSON(request, body); err != nil {
		return err
	}
	response, err := c.pipeline.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := refusalOf(response); err != nil {
		return err
	}
	operation, err := runtime.NewPoller[resource](response, c.pipeline, nil)
	if err == nil {
		_, err = operation.PollUntilDone(cloudapi.Read(ctx, "GetOperation"), &runtime.PollUntilDoneOptions{Frequency: time.Second})
	}
	if failure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return &apiError{status: failure.StatusCode, Code: failure.ErrorCode, Message: "the operation has failed"}
	}
	return err
}
