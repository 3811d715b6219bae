package configfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns the root of the first document, or nil if there is none.
func parseYAML(r *Report, text string) *yaml.Node {
	root, more, err := firstDocument(text)
	// Blanks can be part of a value, so they are mended only where they do harm.
	if err != nil || misindented(root) {
		root, more, err = firstDocument(mendBlanks(text))
	}
	if err != nil {
		r.Faultf("", "%s", explainYAML(err.Error(), text))
		return nil
	}
	if more {
		r.Warnf("", `only the first YAML document is read; what follows its "---" is ignored`)
	}
	return root
}

func firstDocument(text string) (root *yaml.Node, more bool, err error) {
	defer func() {
		if recover() != nil {
			root, more, err = nil, false, errors.New("the parser panicked")
		}
	}()
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var first yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	for !more {
		var next yaml.Node
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			break
		}
		more = err != nil || !isNull(next.Content[0])
	}
	return first.Content[0], more, nil
}

func isNull(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

// misindented reports whether fixed spaces were read as the start of a word.
func misindented(n *yaml.Node) bool {
	if n == nil {
		return false
	}
	return n.Style == 0 && strings.IndexAny(n.Value, fixedSpaces) == 0 || slices.ContainsFunc(n.Content, misindented)
}

// mendBlanks turns fixed spaces in indentation into spaces, and empties lines
// that hold nothing but blanks.
func mendBlanks(text string) string {
	var mended strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		if content := strings.TrimLeft(line, blanks); content != "" {
			for _, r := range line[:len(line)-len(content)] {
				if r != '\t' {
					r = ' '
				}
				mended.WriteRune(r)
			}
			mended.WriteString(content)
		}
		mended.WriteByte('\n')
	}
	return mended.String()
}

// explainYAML replaces a message of the parser, which may quote the file.
func explainYAML(message, text string) string {
	var line int
	hint := "check the indentation, and put values that hold punctuation in single quotes"
	switch _, anchor, isAlias := strings.Cut(message, "unknown anchor '"); {
	case isAlias:
		anchor, _, _ = strings.Cut(anchor, "'")
		before, _, _ := strings.Cut(text, "*"+anchor)
		line = 1 + strings.Count(before, "\n")
		hint = `a value that starts with "*" is an alias; put it in single quotes`
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		hint = "a backslash in double quotes is an escape; use single quotes"
	case strings.Contains(message, "end of stream"):
		hint = "a quote is not closed"
	case strings.Contains(message, "tab character"), strings.Contains(message, "cannot start any token"):
		hint = "indent with spaces, not tabs, and put a value that starts with punctuation in single quotes"
	case strings.Contains(message, "control characters"):
		hint = "the file holds a control character"
	}
	if !strings.HasPrefix(message, "yaml: line ") && line == 0 {
		return "not valid YAML: " + hint
	}
	_, _ = fmt.Sscanf(message, "yaml: line %d:", &line) // An alias has its line already.
	return fmt.Sprintf("near line %d: not valid YAML: %s", line, hint)
}
