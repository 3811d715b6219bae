package sharding_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/sharding"
)

// A Node is a candidate for the shard of its providerID's scheme. It is owned
// once that shard has found its machine and written the owner record.
func ExampleView_Ownership() {
	view := sharding.View{Shard: sharding.Shard{Name: "sky-east", Type: providertest.NewCloud("sky").Type()}}
	ours := &v1.Node{Spec: v1.NodeSpec{ProviderID: "sky://vm-1"}}
	theirs := &v1.Node{Spec: v1.NodeSpec{ProviderID: "sea://vm-1"}}

	fmt.Println(view.Ownership(theirs).Relation)
	fmt.Println(view.Ownership(ours).Relation)
	sharding.SetOwner(ours, sharding.NodeOwner{Shard: "sky-east", Scope: "account-1"})
	fmt.Println(view.Ownership(ours).Relation)
	// Output:
	// Foreign
	// Candidate
	// Owned
}
