// Package configfile reads INI and YAML configuration as people really save it.
//
// A file that a stock cloud-controller-manager accepts gives the same values
// here. Beyond that, the decoders forgive what editors do to a file, and list
// every fault instead of the first.
//
// Any line may hold a password, or a piece of one that a stray line break or
// quote has cut off. So no message repeats text from the file, not even the name
// of an unknown key: messages give line numbers, the names that the program
// knows, and the names of subsections.
//
// A target struct may hold strings, booleans, numbers, List, and structs,
// pointers, slices and string-keyed maps of those. Keys that the file leaves out
// keep the values that the target had.
package configfile
