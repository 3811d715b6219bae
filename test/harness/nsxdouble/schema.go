package nsxdouble

import (
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// schema lists the fields of one type of resource, separated by spaces.
type schema struct{ required, optional string }

const (
	commonFields  = "id path display_name description resource_type tags _revision _create_time _last_modified_time"
	monitorFields = "monitor_port interval timeout rise_count fall_count"
)

// schemas is keyed by collection, and by resource_type too where a collection has several.
var schemas = map[string]schema{
	"static-routes":  {"network next_hops", "enabled_on_secondary"},
	"ip-allocations": {"", "allocation_ip sync_realization"},
	"groups":         {"", "expression extended_expression group_type"},
	"lb-services":    {"", "size enabled connectivity_path access_log_enabled error_log_level relax_scale_validation"},
	"lb-pools":       {"", "members member_group algorithm snat_translation active_monitor_paths passive_monitor_path min_active_members"},
	"lb-virtual-servers": {
		"ip_address ports application_profile_path",
		"enabled pool_path default_pool_member_ports lb_service_path lb_persistence_profile_path access_list_control access_log_enabled",
	},
	"lb-monitor-profiles LBTcpMonitorProfile": {"", monitorFields + " send receive"},
	"lb-monitor-profiles LBHttpMonitorProfile": {
		"", monitorFields + " request_method request_url request_version request_headers request_body response_status_codes response_body",
	},
	"lb-persistence-profiles LBSourceIpPersistenceProfile": {"", "timeout purge persistence_shared ha_persistence_mirroring_enabled"},
}

func invalid(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, codeAssumed, format, args...)
}

// validate refuses a request's body that is wrong whatever else is stored.
func validate(target string, o Object) *refusal {
	collection := path.Base(path.Dir(target))
	fields, known := schemas[collection]
	if !known {
		fields, known = schemas[collection+" "+o.Text("resource_type")]
	}
	if !known {
		return invalid("%s takes no resource_type %q.", collection, o.Text("resource_type"))
	}
	allowed := strings.Fields(commonFields + " " + fields.required + " " + fields.optional)
	for field := range o {
		if !slices.Contains(allowed, field) {
			return invalid("The property %s is unrecognized.", field)
		}
	}
	for field := range strings.FieldsSeq(fields.required) {
		if slices.Contains([]string{"", "[]"}, o.Text(field)) {
			return invalid("The property %s is required.", field)
		}
	}
	if refused := validateLengths(o); refused != nil {
		return refused
	}
	return validateAddresses(o)
}

func validateLengths(o Object) *refusal {
	if len(o.Items("tags")) > 30 {
		return invalid("An object takes at most 30 tags.")
	}
	for _, tag := range o.Items("tags") {
		if utf8.RuneCountInString(tag.Text("scope")) > 128 || utf8.RuneCountInString(tag.Text("tag")) > 256 {
			return invalid("The tag %s is too long.", tag.Text("scope"))
		}
	}
	if utf8.RuneCountInString(o.Text("display_name")) > 255 {
		return invalid("The display_name is too long.")
	}
	return nil
}

func validateAddresses(o Object) *refusal {
	for _, holder := range slices.Concat([]Object{o}, o.Items("members"), o.Items("next_hops")) {
		if _, err := netip.ParseAddr(holder.Text("ip_address")); err != nil && holder["ip_address"] != nil {
			return invalid("%q is no IP address.", holder.Text("ip_address"))
		}
	}
	for _, expression := range o.Items("expression") {
		families := map[bool]bool{}
		for _, address := range expression.texts("ip_addresses") {
			families[strings.Contains(address, ":")] = true
		}
		if expression.Text("resource_type") != "IPAddressExpression" || len(families) != 1 {
			return invalid("An expression needs addresses, all of one family.")
		}
	}
	return nil
}
