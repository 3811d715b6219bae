package nodeinfo

import (
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Flag is how a label that protects a Node is read, such as multiccm.io/never-delete.
type Flag int

// The values of a Flag.
const (
	FlagOff Flag = iota
	FlagOn
	// FlagUnclear is a value that says neither yes nor no. It protects the Node.
	FlagUnclear
)

// On reports whether the label protects the Node.
func (f Flag) On() bool { return f != FlagOff }

// FlagOf reads the Node's label with the given key.
func FlagOf(node *v1.Node, key string) Flag {
	value, set := node.Labels[key]
	if !set {
		return FlagOff
	}
	switch strings.ToLower(value) {
	case "false", "no", "off", "0":
		return FlagOff
	case "true", "yes", "on", "1", "":
		return FlagOn
	}
	return FlagUnclear
}
