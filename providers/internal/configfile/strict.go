package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/panics"
)

// The limits of a file that is read strictly. It may list thousands of machines.
const (
	maxStrictLines   = 100000
	maxStrictEntries = 200000
)

// plainWord matches an unknown key that a message may repeat. Anything else may be a misplaced password.
var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z_-]{0,31}$`)

// DecodeStrictYAML reads a file into a struct with yaml tags, which may also hold lists
// of structs. What DecodeYAML warns of is a fault here: an unknown or repeated key, a second
// document, a word that YAML drops. Messages spell keys as machines[0].zone, and give their lines.
func DecodeStrictYAML[T any](r *Report, raw []byte, into *T) {
	text := textOfAtMost(r, raw, maxStrictLines)
	if err := (inputs.YAMLLimits{Entries: maxStrictEntries, Size: 4 * inputs.MiB}).Check([]byte(text)); err != nil {
		reportYAML(r, "", err, text)
		return
	}
	decoder := yamlv3.NewDecoder(strings.NewReader(text))
	documents, err := readDocuments(decoder)
	switch {
	case err != nil:
		reportYAML(r, "", err, text)
	case len(documents) > 1:
		r.Faultf("", `line %d: a second YAML document begins; remove the "---" before it`, documents[1].Line)
	case len(documents) == 1:
		decodeNode(r, "", documents[0], reflect.ValueOf(into).Elem())
	}
}

// readDocuments returns the first two documents that are not empty.
func readDocuments(decoder *yamlv3.Decoder) ([]*yamlv3.Node, error) {
	var documents []*yamlv3.Node
	for len(documents) < 2 {
		var document yamlv3.Node
		err := panics.Recover(func() error { return decoder.Decode(&document) })
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.ShortTag() != nullTag {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

const nullTag = "!!null"

func decodeNode(r *Report, key string, node *yamlv3.Node, target reflect.Value) {
	if r.lines[key] == 0 {
		r.lines[key] = node.Line
	}
	if node.Kind == yamlv3.AliasNode {
		node = node.Alias
	}
	t := pointeeType(target.Type())
	switch {
	case !strings.HasPrefix(node.ShortTag(), "!!"), node.ShortTag() == nullTag && node.Anchor != "":
		r.Faultf(key, "%s", doubtPunctuation)
	case node.ShortTag() == nullTag:
	case isSection(t):
		decodeMapping(r, key, node, pointee(target))
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		decodeEntries(r, key, node, target)
	case node.Kind == yamlv3.SequenceNode && t.Kind() == reflect.Slice:
		for _, item := range node.Content {
			decodeItem(r, key, item, target)
		}
	case node.Kind != yamlv3.ScalarNode:
		r.Faultf(key, "%w", mustBe(t))
	default:
		if err := setText(target, strings.TrimSpace(node.Value)); err != nil {
			r.Faultf(key, "%w", err)
		}
	}
}

// decodeItem adds one item of a YAML sequence to a List.
func decodeItem(r *Report, key string, item *yamlv3.Node, list reflect.Value) {
	var text string
	decodeNode(r, key, item, reflect.ValueOf(&text).Elem())
	if err := setText(list, text); err != nil {
		r.Faultf(key, "%w", err)
	}
}

func decodeEntries(r *Report, key string, node *yamlv3.Node, target reflect.Value) {
	if node.Kind != yamlv3.SequenceNode {
		r.Faultf(key, `must be a list, with "- " before each entry`)
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
	for i, entry := range node.Content {
		decodeNode(r, fmt.Sprintf("%s[%d]", key, i), entry, target.Index(i))
	}
}

// decodeMapping fills a struct or a map.
func decodeMapping(r *Report, key string, node *yamlv3.Node, target reflect.Value) {
	members := membersOf(r, key, node)
	if target.Kind() == reflect.Map {
		target.Set(reflect.MakeMap(target.Type()))
		for _, name := range slices.Sorted(maps.Keys(members)) {
			value := reflect.New(target.Type().Elem()).Elem()
			decodeNode(r, key, new(members[name]), value)
			target.SetMapIndex(reflect.ValueOf(name), value)
		}
		return
	}

	fields := yamlFormat.fields(target.Type())
	for _, field := range fields {
		name := yamlFormat.key(field)
		if member, given := members[name]; given {
			decodeNode(r, joinKey(key, name), &member, target.FieldByIndex(field.Index))
			delete(members, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		which := fmt.Sprintf("in line %d", members[name].Line)
		if plainWord.MatchString(name) {
			which = fmt.Sprintf("%q", name)
		}
		r.Faultf(key, "unknown key %s%s", which, cmp.Or(yamlFormat.suggest(name, fields), "; the keys are "+keysOf(fields)))
	}
}

// membersOf returns the values of a mapping by key, with those that "<<" merges into it.
func membersOf(r *Report, key string, node *yamlv3.Node) map[string]yamlv3.Node {
	var members map[string]yamlv3.Node
	if node.Kind == yamlv3.MappingNode && len(node.Content) > 2*MaxNamed {
		r.Faultf(key, "%w", inputs.LimitError(MaxNamed, "keys"))
		return nil
	}
	err := panics.Recover(func() error { return node.Decode(&members) })
	if err == nil {
		return members
	}
	message := `must be made of "key: value" lines`
	if wrong, ok := errors.AsType[*yamlv3.TypeError](err); ok && strings.Contains(wrong.Errors[0], " already defined at ") {
		message = yamlLine(wrong.Errors[0]) + ` repeats a key. If a new entry begins there, put "- " before it`
	}
	r.Faultf(key, "%s", message)
	return nil
}

func keysOf(fields []reflect.StructField) string {
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = yamlFormat.key(field)
	}
	return strings.Join(keys, ", ")
}
