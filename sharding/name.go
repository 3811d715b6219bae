package sharding

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	leasePrefix = "multiccm-"

	// maxNameLength leaves room for "lb-" in the 63 characters of a finalizer's name.
	maxNameLength = 60
)

// Name is the name of a shard: TYPE or TYPE-SUFFIX, such as "aws" or "aws-east".
type Name string

// ParseName checks that text can be used in a label, a finalizer and a Lease's name.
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

// ShardOfLease is the inverse of [Name.Lease]. It returns false for the name of
// any other Lease.
func ShardOfLease(lease string) (Name, bool) {
	name, ours := strings.CutPrefix(lease, leasePrefix)
	return Name(name), ours
}
