package sharding

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	leasePrefix = "multiccm-"

	// maxNameLength lets "lb-" and a name fit the 63 characters of a finalizer.
	maxNameLength = 60
)

// Name is the name of a shard: TYPE or TYPE-SUFFIX.
type Name string

// ParseName checks that text can serve in a label, a finalizer and a Lease's name.
func ParseName(text string) (Name, error) {
	if len(text) > maxNameLength || len(validation.IsDNS1123Label(text)) > 0 {
		return "", fmt.Errorf("%q is no shard name: use TYPE or TYPE-SUFFIX, in at most %d lower-case letters, digits and dashes", text, maxNameLength)
	}
	return Name(text), nil
}

// Type returns the name of the shard's backend type.
func (n Name) Type() string {
	typeName, _, _ := strings.Cut(string(n), "-")
	return typeName
}

// Lease returns the name of the shard's Lease.
func (n Name) Lease() string { return leasePrefix + string(n) }

// ShardOfLease returns the shard that a Lease's name stands for, if any.
func ShardOfLease(lease string) (Name, bool) {
	name, ours := strings.CutPrefix(lease, leasePrefix)
	return Name(name), ours
}

// Class returns the loadBalancerClass that picks the shard.
func (n Name) Class() string { return classPrefix + string(n) }

// ShardOfClass returns the shard that a loadBalancerClass picks, if it picks one.
func ShardOfClass(class string) (Name, bool) {
	name, ours := strings.CutPrefix(class, classPrefix)
	return Name(name), ours
}

// Finalizer returns the finalizer of Services of the shard's Class.
func (n Name) Finalizer() string { return finalizerPrefix + string(n) }
