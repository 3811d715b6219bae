package ec2double

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// EC2's limits.
const (
	maxFilterValues = 200
	maxValueLength  = 255
	minPageSize     = 5
	maxPageSize     = 1000
	maxTopologyIDs  = 100
)

var wellFormedID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

// query is a Describe request.
type query struct {
	ids            []string
	filters        []filter
	maxResults     int
	includeManaged bool

	// A token is an offset, followed by "+" once the empty page before it was served.
	offset    int
	afterVoid bool
}

type filter struct {
	name     string
	exact    map[string]bool
	patterns []*regexp.Regexp
}

func parseQuery(form url.Values) (query, *fault) {
	q := query{ids: members(form, "InstanceId"), includeManaged: form.Get("IncludeManagedResources") == "true"}
	for _, id := range q.ids {
		if !wellFormedID.MatchString(id) {
			return q, badRequest("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
	}
	if failure := q.parsePaging(form); failure != nil {
		return q, failure
	}
	total := 0
	for n := 1; form.Has("Filter." + strconv.Itoa(n) + ".Name"); n++ {
		prefix := "Filter." + strconv.Itoa(n)
		values := members(form, prefix+".Value")
		total += len(values)
		if total > maxFilterValues || slices.ContainsFunc(values, func(v string) bool { return len(v) > maxValueLength }) {
			return q, badRequest("FilterLimitExceeded", "A call takes %d filter values of %d characters.", maxFilterValues, maxValueLength)
		}
		q.filters = append(q.filters, newFilter(form.Get(prefix+".Name"), values))
	}
	return q, nil
}

func (q *query) parsePaging(form url.Values) *fault {
	var err error
	if text := form.Get("MaxResults"); text != "" {
		if len(q.ids) > 0 {
			return badRequest("InvalidParameterCombination", "Instance IDs cannot be used with MaxResults.")
		}
		if q.maxResults, err = strconv.Atoi(text); err != nil || q.maxResults < minPageSize || q.maxResults > maxPageSize {
			return badRequest("InvalidParameterValue", "MaxResults must be from %d to %d.", minPageSize, maxPageSize)
		}
	}
	if token := form.Get("NextToken"); token != "" {
		token, q.afterVoid = strings.CutSuffix(token, "+")
		if q.offset, err = strconv.Atoi(token); err != nil || q.offset < 0 {
			return badRequest("InvalidPaginationToken", "The token is not valid.")
		}
	}
	return nil
}

func members(form url.Values, prefix string) []string {
	var values []string
	for n := 1; form.Has(prefix + "." + strconv.Itoa(n)); n++ {
		values = append(values, form.Get(prefix+"."+strconv.Itoa(n)))
	}
	return values
}

func newFilter(name string, values []string) filter {
	f := filter{name: name, exact: map[string]bool{}}
	for _, value := range values {
		if !strings.ContainsAny(value, "*?") {
			f.exact[value] = true
			continue
		}
		pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".?").Replace(regexp.QuoteMeta(strings.ToValidUTF8(value, "")))
		f.patterns = append(f.patterns, regexp.MustCompile("^"+pattern+"$"))
	}
	return f
}

func (f filter) matches(value string) bool {
	return f.exact[value] || slices.ContainsFunc(f.patterns, func(p *regexp.Regexp) bool { return p.MatchString(value) })
}

// selectPage filters items by their fields, and cuts out the page asked for.
func selectPage[T any](q query, options Options, items []T, field func(T, string) ([]string, bool)) ([]T, string, *fault) {
	for _, f := range q.filters {
		var probe T
		if _, known := field(probe, f.name); !known {
			return nil, "", badRequest("InvalidParameterValue", "The filter '%s' is invalid", f.name)
		}
		items = slices.DeleteFunc(items, func(item T) bool {
			values, _ := field(item, f.name)
			return !slices.ContainsFunc(values, f.matches)
		})
	}
	// EC2 pages only a caller that has asked for pages.
	if q.maxResults == 0 {
		return items, "", nil
	}
	if options.EmptyPages && !q.afterVoid {
		return nil, strconv.Itoa(q.offset) + "+", nil
	}
	size := q.maxResults
	if options.PageSize > 0 {
		size = min(size, options.PageSize)
	}
	items = items[min(q.offset, len(items)):]
	if len(items) > size {
		return items[:size], strconv.Itoa(q.offset + size), nil
	}
	return items, "", nil
}
