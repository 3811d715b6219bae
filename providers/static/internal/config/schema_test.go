package config

import (
	"testing"

	"github.com/multiccm/multiccm/test/harness/chartschema"
)

func TestTheChartSchemaIsCurrent(t *testing.T) {
	schema := chartschema.Of[file]()
	schema.Properties["machines"].Items.Properties["bmc"].Required = []string{"url", "credentialsFile"}
	chartschema.Expect(t, "static", schema)
}
