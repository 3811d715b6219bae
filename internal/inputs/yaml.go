package inputs

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/multiccm/multiccm/internal/panics"
)

const maxInvalidValues = 100

// YAMLLimits bounds a YAML document as it is once its aliases are expanded.
type YAMLLimits struct {
	// Entries counts keys and list items. Size counts the bytes of all scalars.
	Entries, Size int
}

// Check measures the first document in text, and stops at the first limit that
// it exceeds. An error that does not wrap ErrLimit is a syntax error from the
// parser, and may quote the text.
//
// The parser limits how many nodes aliases yield, but not how long they are.
func (l YAMLLimits) Check(text []byte) error {
	err := panics.Recover(func() error {
		var root yamlNode
		if err := yaml.Unmarshal(text, &root); err != nil {
			return err
		}
		meter := yamlMeter{limits: l}
		return meter.add(root, 0)
	})
	return cmp.Or(l.parserLimit(err), err)
}

// parserLimit returns the limit that is exceeded if err is about one of the
// parser's own, which are all higher. Otherwise it returns nil.
func (l YAMLLimits) parserLimit(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "exceeded max depth"), strings.HasSuffix(err.Error(), "value contains itself"):
		return errTooDeep()
	case strings.HasSuffix(err.Error(), "excessive aliasing"):
		return l.errTooMany()
	}
	return nil
}

func errTooDeep() error { return LimitError(maxYAMLDepth, "levels of nesting") }

func (l YAMLLimits) errTooMany() error {
	return LimitError(l.Entries, "keys and list items, with aliases expanded")
}

// yamlMeter adds up a document.
type yamlMeter struct {
	limits                 YAMLLimits
	entries, size, invalid int
}

func (m *yamlMeter) add(node yamlNode, depth int) error {
	if depth > maxYAMLDepth {
		return errTooDeep()
	}
	text, children, entries, err := node.open()
	if err != nil {
		// The caller finds a bad tag or merge in the section that it belongs to.
		// Such a value has no known size, so only a few are passed over.
		m.invalid++
		if m.limits.parserLimit(err) != nil || m.invalid > maxInvalidValues {
			return err
		}
	}
	m.entries += entries
	m.size += len(text)
	if m.entries > m.limits.Entries {
		return m.limits.errTooMany()
	}
	if m.size > m.limits.Size {
		return fmt.Errorf("%w, with aliases expanded", SizeError(m.limits.Size))
	}
	for _, child := range children {
		if err := m.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// yamlNode is a value that is parsed but not yet decoded, like json.RawMessage.
// decode is nil for null. It is a pointer so that a node can be a map's key, and
// repeated keys then stay apart.
type yamlNode struct{ decode *func(any) error }

func (n *yamlNode) UnmarshalYAML(decode func(any) error) error {
	n.decode = &decode
	return nil
}

// UnmarshalText is what the parser calls for "null" and "~" in quotes.
func (n *yamlNode) UnmarshalText([]byte) error {
	return n.UnmarshalYAML(func(any) error { return nil })
}

// open decodes one level: a scalar, a list's items, or a mapping's keys and values.
func (n yamlNode) open() (text string, children []yamlNode, entries int, err error) {
	if n.decode == nil {
		return "", nil, 0, nil
	}
	var mapping map[yamlNode]yamlNode
	for _, into := range []any{&text, &children, &mapping} {
		err = (*n.decode)(into)
		if _, wrongType := errors.AsType[*yaml.TypeError](err); !wrongType {
			break
		}
	}
	entries = len(children) + len(mapping)
	for key, value := range mapping {
		children = append(children, key, value)
	}
	return text, children, entries, err
}
