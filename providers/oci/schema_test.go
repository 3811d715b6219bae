package oci

import (
	"testing"

	"github.com/multiccm/multiccm/test/harness/chartschema"
)

func TestTheChartSchemaIsCurrent(t *testing.T) {
	schema := chartschema.Of[configFile]()
	for _, key := range []string{"rateLimitQPSRead", "rateLimitBucketRead", "rateLimitQPSWrite", "rateLimitBucketWrite"} {
		schema.Properties["rateLimiter"].Replace(key, &chartschema.Schema{Type: "number", Minimum: new(int64(0))})
	}
	chartschema.Expect(t, "oci", schema)
}
