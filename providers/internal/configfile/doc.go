// Package configfile reads INI and YAML configuration with the libraries that the
// stock cloud-controller-managers use, so a file gives the same values here.
// Beyond that, it forgives what editors do to a file, such as a byte order mark
// or a quoted number, and reports the faults of every section.
//
// A file is read in three steps. Its bytes become text (text.go). The library
// decodes that into a struct of raw values, which no value can fail to fit
// (ini.go, yaml.go). Those are converted to the caller's types (convert.go).
//
// Any line may hold a password, or a piece of one that a stray line break or
// quote has cut off. So the libraries' messages are never passed on, and no
// message repeats a value or an unknown key. Messages give line numbers, the
// names that the program knows, and the names of subsections.
//
// A format that is multiccm's own holds no password, and has no stock reader to agree
// with. It is read strictly (strict.go).
//
// The caller's struct may hold strings, booleans, numbers, the lists and Ignored,
// pointers to those, structs, and maps with string keys. Embedded structs are
// flattened. A key that the file leaves out keeps the value that the struct had.
package configfile
