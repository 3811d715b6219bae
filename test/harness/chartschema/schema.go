// Package chartschema generates the part of the chart's values.schema.json that
// describes a backend's configuration file, from the struct that the backend decodes it into.
//
// Each backend has a test that calls [Of], adds the rules that a Go type cannot
// express, and calls [Expect]. make generate runs those tests.
package chartschema

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
)

// Schema is the part of JSON Schema that configuration files need.
type Schema struct {
	Ref          string              `json:"$ref,omitempty"`
	Type         string              `json:"type,omitempty"`
	Enum         []string            `json:"enum,omitempty"`
	Minimum      *int64              `json:"minimum,omitempty"`
	Maximum      *int64              `json:"maximum,omitempty"`
	Required     []string            `json:"required,omitempty"`
	Dependencies map[string][]string `json:"dependencies,omitempty"`
	Items        *Schema             `json:"items,omitempty"`
	// AdditionalProperties is false for a struct, and the *Schema of the values for a map.
	AdditionalProperties any                `json:"additionalProperties,omitempty"`
	Properties           map[string]*Schema `json:"properties,omitempty"`
}

// Ref refers to one of the definitions that values.schema.json has by hand, such as "port".
func Ref(definition string) *Schema { return &Schema{Ref: "#/definitions/" + definition} }

// Values returns the schema of a map's values.
func (s *Schema) Values() *Schema { return s.AdditionalProperties.(*Schema) }

// Replace replaces the schema of a property. It panics if the struct has no such
// field, so that a rule cannot outlive its key.
func (s *Schema) Replace(key string, property *Schema) {
	if s.Properties[key] == nil {
		panic("chartschema: there is no key " + key)
	}
	s.Properties[key] = property
}

// Of returns the schema of a struct. A field's key is its yaml tag, or else its
// name, and embedded structs are flattened, all as package configfile does it.
func Of[T any]() *Schema { return schemaOf(reflect.TypeFor[T]()) }

func schemaOf(t reflect.Type) *Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.String:
		return &Schema{Type: "string"}
	case reflect.Bool:
		return &Schema{Type: "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return &Schema{Type: "integer"}
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		return &Schema{Type: "integer", Minimum: new(int64(0)), Maximum: new(int64(1)<<t.Bits() - 1)}
	case reflect.Float64:
		return &Schema{Type: "number"}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Struct {
			return &Schema{Type: "array", Items: schemaOf(t.Elem())}
		}
		return Ref("textOrList") // configfile.List
	case reflect.Map:
		return &Schema{Type: "object", AdditionalProperties: schemaOf(t.Elem())}
	case reflect.Struct:
		return schemaOfStruct(t)
	}
	panic(fmt.Sprintf("chartschema: no schema for %s", t))
}

func schemaOfStruct(t reflect.Type) *Schema {
	if t.NumField() == 0 { // configfile.Ignored
		return &Schema{Type: "object"}
	}
	s := &Schema{Type: "object", AdditionalProperties: false, Properties: map[string]*Schema{}}
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if field.IsExported() && !field.Anonymous && key != "-" {
			s.Properties[cmp.Or(key, field.Name)] = schemaOf(field.Type)
		}
	}
	return s
}
