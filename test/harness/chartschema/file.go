package chartschema

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/golden"
	"github.com/multiccm/multiccm/test/harness/process"
)

const schemaPath = "charts/multiccm/values.schema.json"

// Expect fails the test unless the chart's schema holds providers.SHARD.config to the
// given schema for the shards of a type. With UPDATE_GOLDEN=1 it writes that into
// the file, and leaves the rest as it is.
func Expect(t *testing.T, typeName string, schema *Schema) {
	t.Helper()
	root, err := process.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	// The backends' tests run at the same time, and all edit this one file.
	unlock, err := process.Lock(filepath.Join(root, ".tools", "build", "chartschema.lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	stored, err := os.ReadFile(filepath.Join(root, schemaPath))
	if err != nil {
		t.Fatal(err)
	}
	definition, err := format(schema)
	if err != nil {
		t.Fatal(err)
	}
	name := typeName + "Config"
	document, err := setMember(string(stored), definition, "definitions", name)
	if err != nil {
		t.Fatal(err)
	}
	use := fmt.Sprintf(`{"properties": {"config": {"$ref": %q}}}`, Ref(name).Ref)
	document, err = setMember(document, use, "properties", "providers", "patternProperties", "^"+typeName+"(-|$)")
	if err != nil {
		t.Fatal(err)
	}
	golden.Expect(t, schemaPath, document)
}

// format indents a definition like the rest of the file, where arrays and the innermost objects take one line.
func format(schema *Schema) (string, error) {
	indented, err := json.MarshalIndent(schema, "    ", "  ")
	innermost := regexp.MustCompile(`\{[^{}]*\}|\[[^\[\]]*\]`)
	lineBreak := regexp.MustCompile(`\n *`)
	return innermost.ReplaceAllStringFunc(string(indented), func(value string) string {
		return lineBreak.ReplaceAllString(strings.ReplaceAll(value, ",\n", ", \n"), "")
	}), err
}

// setMember replaces or adds the member at path in the text of a JSON object. It edits
// the text because decoding and encoding would reorder what was written by hand.
func setMember(object, value string, path ...string) (string, error) {
	decoder := json.NewDecoder(strings.NewReader(object))
	if _, err := decoder.Token(); err != nil { // The opening brace.
		return "", err
	}
	end := int(decoder.InputOffset())
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return "", err
		}
		var member json.RawMessage
		if err := decoder.Decode(&member); err != nil {
			return "", err
		}
		end = int(decoder.InputOffset())
		if key != path[0] {
			continue
		}
		if len(path) > 1 {
			value, err = setMember(string(member), value, path[1:]...)
		}
		return object[:end-len(member)] + value + object[end:], err
	}
	if len(path) > 1 {
		return "", fmt.Errorf("%s has no member %q", schemaPath, path[0])
	}
	// A new member goes last, one level deeper than the closing brace.
	newLine := strings.TrimSuffix(object[end:], "}") + "  "
	return fmt.Sprintf("%s,%s%q: %s%s", object[:end], newLine, path[0], value, object[end:]), nil
}
