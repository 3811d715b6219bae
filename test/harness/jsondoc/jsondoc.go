// Package jsondoc edits JSON objects that have no Go type. A double keeps whatever
// a vendor's client sends, so that it shares no model with the code under test.
package jsondoc

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// Doc is a JSON object. A path names a member as "properties.subnet.id".
type Doc map[string]any

// Parse reads a text after filling it in as fmt.Sprintf does. It panics if that is no JSON object.
func Parse(format string, args ...any) Doc {
	var d Doc
	if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &d); err != nil {
		panic(fmt.Sprintf("jsondoc: %v in %s", err, format))
	}
	return d
}

// Clone returns a deep copy.
func (d Doc) Clone() Doc { return Parse("%s", d.String()) }

func (d Doc) String() string {
	text, _ := json.Marshal(d) // It came from JSON.
	return string(text)
}

// holder returns the object that has the path's last member, and that member's name.
func (d Doc) holder(path string, create bool) (Doc, string) {
	first, rest, nested := strings.Cut(path, ".")
	if !nested {
		return d, first
	}
	inner := asDoc(d[first])
	if inner == nil && create {
		inner = Doc{}
		d[first] = inner
	}
	return inner.holder(rest, create)
}

func asDoc(value any) Doc {
	if plain, ok := value.(map[string]any); ok {
		return plain
	}
	d, _ := value.(Doc)
	return d
}

// Text returns a member that is a string, or "".
func (d Doc) Text(path string) string {
	holder, name := d.holder(path, false)
	text, _ := holder[name].(string)
	return text
}

// Items returns the members of an array. They are not copies.
func Items[T Doc | string](d Doc, path string) []T {
	holder, name := d.holder(path, false)
	if typed, ok := holder[name].([]T); ok {
		return typed
	}
	values, _ := holder[name].([]any)
	items := []T{}
	for _, value := range values {
		if object := asDoc(value); object != nil {
			value = object
		}
		if item, ok := value.(T); ok {
			items = append(items, item)
		}
	}
	return items
}

// Set adds or replaces a member.
func (d Doc) Set(path string, value any) {
	holder, name := d.holder(path, true)
	holder[name] = value
}

// Delete removes a member, if it is there.
func (d Doc) Delete(path string) {
	holder, name := d.holder(path, false)
	delete(holder, name)
}

// Reply sends the Doc as an HTTP response.
func (d Doc) Reply(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(d) // The client may have left.
}
