package config

import (
	"testing"

	"github.com/multiccm/multiccm/test/harness/chartschema"
)

func TestTheChartSchemaIsCurrent(t *testing.T) {
	schema := chartschema.Of[file]()
	global, override := schema.Properties["Global"], schema.Properties["ServiceOverride"].Values()
	global.Replace("ClusterServiceSharedLoadBalancerHealthProbePort", chartschema.Ref("port"))
	override.Required = []string{"Service", "Region", "URL", "SigningRegion"}
	for _, section := range []*chartschema.Schema{global, override} {
		for key, property := range section.Properties {
			if property.Type == "string" {
				section.Replace(key, chartschema.Ref("iniText"))
			}
		}
	}
	chartschema.Expect(t, "aws", schema)
}
