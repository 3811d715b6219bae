package nsxdouble

import (
	"encoding/json"
	"slices"
)

// Object is a resource, by the names of its fields.
type Object map[string]json.RawMessage

// Text returns a field that is a string, or else its JSON.
func (o Object) Text(field string) string {
	var text string
	if json.Unmarshal(o[field], &text) != nil {
		return string(o[field])
	}
	return text
}

// Child returns a field that is an object, or nil.
func (o Object) Child(field string) (child Object) {
	_ = json.Unmarshal(o[field], &child) // It may have none.
	return child
}

// Items returns a field that is a list of objects.
func (o Object) Items(field string) (items []Object) {
	_ = json.Unmarshal(o[field], &items) // It may have none.
	return items
}

// Tag returns the value of the tag with the scope.
func (o Object) Tag(scope string) string {
	for _, tag := range o.Items("tags") {
		if tag.Text("scope") == scope {
			return tag.Text("tag")
		}
	}
	return ""
}

// Addresses returns the ip_address of each item of a field, such as "members", in order.
func (o Object) Addresses(field string) (addresses []string) {
	for _, item := range o.Items(field) {
		addresses = append(addresses, item.Text("ip_address"))
	}
	slices.Sort(addresses)
	return addresses
}

func (o Object) texts(field string) (texts []string) {
	_ = json.Unmarshal(o[field], &texts) // It may have none.
	return texts
}

func (o Object) references() []string {
	paths := o.texts("active_monitor_paths")
	for _, field := range []string{"pool_path", "lb_service_path", "application_profile_path", "lb_persistence_profile_path", "connectivity_path"} {
		if o[field] != nil {
			paths = append(paths, o.Text(field))
		}
	}
	if group := o.Child("access_list_control").Text("group_path"); group != "" {
		paths = append(paths, group)
	}
	return paths
}
