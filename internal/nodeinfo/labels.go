package nodeinfo

import "strings"

// ReservedLabel reports whether a label is in a namespace that Kubernetes reserves.
func ReservedLabel(key string) bool {
	return LabelIn(key, "kubernetes.io") || LabelIn(key, "k8s.io")
}

// LabelIn reports whether the prefix of a label's key is the domain, or lies under it.
func LabelIn(key, domain string) bool {
	prefix, _, qualified := strings.Cut(key, "/")
	return qualified && strings.HasSuffix("."+prefix, "."+domain)
}
