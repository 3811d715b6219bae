package config

import (
	"testing"

	"github.com/multiccm/multiccm/test/harness/chartschema"
)

func TestTheChartSchemaIsCurrent(t *testing.T) {
	schema := chartschema.Of[configFile]()
	global, vcenter := schema.Properties["global"], schema.Properties["vcenter"].Values()
	vcenter.Required = []string{"server"}
	global.Replace("port", chartschema.Ref("port"))
	vcenter.Replace("port", chartschema.Ref("port"))
	// The chart grants the right to read each Secret that the file names.
	for _, section := range []*chartschema.Schema{global, vcenter, schema.Properties["nsxt"]} {
		section.Replace("secretName", chartschema.Ref("name"))
		section.Replace("secretNamespace", chartschema.Ref("namespace"))
		section.Dependencies = map[string][]string{"secretName": {"secretNamespace"}, "secretNamespace": {"secretName"}}
	}
	schema.Properties["loadBalancer"].Replace("size", &chartschema.Schema{Enum: []string{"SMALL", "MEDIUM", "LARGE", "XLARGE", "DLB"}})
	chartschema.Expect(t, "vsphere", schema)
}
