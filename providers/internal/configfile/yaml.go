package configfile

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// Aliases let a small file stand for a huge or an endless one. A visit to a
	// node costs nodeCost and its length; 1 MiB without aliases stays in budget.
	yamlBudget   = 16 << 20
	nodeCost     = 10
	maxYAMLDepth = 100
)

// DecodeYAML reads YAML into a struct with yaml tags. Keys are case-sensitive,
// the later of two equal keys counts, and only the first document is read, all
// as in the stock parser. Messages spell keys as vcenter.name.port.
func DecodeYAML[T any](r *Report, raw []byte, into *T) {
	text, ok := readText(r, raw)
	if !ok {
		return
	}
	root := parseYAML(r, text)
	if root == nil || isNull(root) {
		return
	}
	d := yamlDecoder{budget: yamlBudget, fields: map[reflect.Type][]field{}}
	d.decode(place{report: r}, root, reflect.ValueOf(into).Elem())
	if d.budget < 0 {
		r.Faultf("", "its aliases refer to themselves or expand too far")
	}
}

type yamlDecoder struct {
	budget, depth int
	fields        map[reflect.Type][]field
}

// visit resolves an alias. It returns nil once the budget is spent.
func (d *yamlDecoder) visit(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.budget -= nodeCost + len(n.Value)
	if d.depth > maxYAMLDepth {
		d.budget = -1
	}
	if d.budget < 0 {
		return nil
	}
	return n
}

func (d *yamlDecoder) decode(at place, n *yaml.Node, target reflect.Value) {
	at = at.onLine(n.Line)
	if n = d.visit(n); n == nil {
		return
	}
	d.depth++
	defer func() { d.depth-- }()
	warnOfLostText(at, n)

	switch kind := baseKind(target); {
	case isNull(n):
		target.SetZero()
	case target.Type() == reflect.TypeFor[Ignored]() || target.Type() == reflect.TypeFor[*Ignored]():
		pointee(target)
	case kind == reflect.Struct || kind == reflect.Map:
		d.mapping(at, n, pointee(target))
	case n.Kind == yaml.ScalarNode:
		target.SetZero()
		setScalar(at, n, target)
	case n.Kind == yaml.SequenceNode && kind == reflect.Slice:
		d.sequence(at, n, pointee(target))
	default:
		at.fault(expectation(pointee(target)))
	}
}

// warnOfLostText spots a password that YAML has taken for a tag or an anchor.
func warnOfLostText(at place, n *yaml.Node) {
	tagged := n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!")
	if n.Kind == yaml.ScalarNode && (tagged || n.Anchor != "" && n.Value == "") {
		at.warn(`a first word that starts with "!" or "&" is not part of the value; use single quotes if it should be`)
	}
}

func setScalar(at place, n *yaml.Node, target reflect.Value) {
	// The library knows YAML's own spellings, such as 1_000, y and !!binary.
	if baseKind(target) != reflect.Slice && n.Decode(target.Addr().Interface()) == nil {
		return
	}
	setText(at, target, n.Value)
}

func (d *yamlDecoder) sequence(at place, n *yaml.Node, target reflect.Value) {
	target.SetZero()
	for _, item := range n.Content {
		if target.Type() != reflect.TypeFor[List]() {
			d.decode(at, item, appendItem(target))
			continue
		}
		var text string
		d.decode(at, item, reflect.ValueOf(&text).Elem())
		setText(at, target, text)
	}
}

func (d *yamlDecoder) mapping(at place, n *yaml.Node, target reflect.Value) {
	if n.Kind != yaml.MappingNode {
		at.fault(expectation(target))
		return
	}
	firstLines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		at, key, value := at.onLine(pair[0].Line), d.visit(pair[0]), pair[1]
		switch {
		case key == nil:
			return
		case key.Kind != yaml.ScalarNode:
			at.fault("a key must be plain text")
		case key.ShortTag() == "!!merge":
			d.merge(at, value, target)
		default:
			at = d.member(at, key.Value, value, target)
			if first, repeated := firstLines[key.Value]; repeated {
				at.warnRepeated(first)
			} else {
				firstLines[key.Value] = at.line
			}
		}
	}
}

// merge applies "<<" where it stands, over the keys above it, as the stock parser
// does. Of several sources, the first counts most.
func (d *yamlDecoder) merge(at place, n *yaml.Node, target reflect.Value) {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = n.Content
	}
	for _, source := range slices.Backward(sources) {
		d.decode(at, source, target)
	}
}

// member decodes one key of a struct or map, and returns the place that names it.
func (d *yamlDecoder) member(at place, name string, value *yaml.Node, parent reflect.Value) place {
	if parent.Kind() == reflect.Map {
		// Only a name with keys under it is surely not a piece of a password.
		if value.Kind == yaml.MappingNode {
			at = at.child(printable(name))
		}
		editEntry(parent, name, func(entry reflect.Value) {
			entry.SetZero()
			d.decode(at, value, entry)
		})
		return at
	}
	fields, known := d.fields[parent.Type()]
	if !known {
		fields = fieldsOf(parent.Type())
		d.fields[parent.Type()] = fields
	}
	i := slices.IndexFunc(fields, func(f field) bool { return f.yaml == name })
	if i < 0 || name == "" {
		at.warn(unknownName("key", name, fields, yamlKey))
		return at
	}
	at = at.child(name)
	d.decode(at, value, parent.FieldByIndex(fields[i].index))
	return at
}

// printable keeps a name to one line and to the length of a host name.
func printable(name string) string {
	quoted := strconv.Quote(name[:min(len(name), 253)])
	return quoted[1 : len(quoted)-1]
}
