package node

import (
	"errors"
	"fmt"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Reasons of the Events about mistakes.
const (
	reasonMalformedID  = "MalformedProviderID"
	reasonUnclearLabel = "UnclearLabel"
)

// mistakeOf returns the reason and the message of a Warning about a Node that is
// probably not written as its user meant. Both are empty if there is no such sign.
func mistakeOf(shard sharding.Shard, status nodestate.Status) (reason, message string) {
	node := status.Node
	if node == nil {
		return "", ""
	}
	unclear := func(key string) bool { return nodeinfo.FlagOf(node, key) == nodeinfo.FlagUnclear }
	takenAsTrue := func(key string) string {
		return fmt.Sprintf("Shard %s takes the label %s=%s as true. Write true or false", shard.Name, key, node.Labels[key])
	}
	parse := func() error {
		_, err := shard.Type.ParseID(node.Spec.ProviderID)
		return err
	}
	switch {
	case status.Reason == sharding.MalformedID:
		return reasonMalformedID, fmt.Sprintf("Shard %s leaves the Node alone, because its providerID is malformed: %v", shard.Name, parse())
	case shard.Type.Static && status.Reason == sharding.OtherProvider && sharding.OwnerOf(node).Shard == shard.Name:
		return shardstatus.ReasonNotListed, fmt.Sprintf("Shard %s leaves the Node as it is, because it no longer keeps the scheme of its providerID", shard.Name)
	case unclear(sharding.IgnoreLabel) && (node.Spec.ProviderID == "" || !errors.Is(parse(), providers.ErrForeignID)):
		return reasonUnclearLabel, takenAsTrue(sharding.IgnoreLabel)
	case unclear(deletion.NeverDeleteLabel) && status.Relation != sharding.Foreign:
		return reasonUnclearLabel, takenAsTrue(deletion.NeverDeleteLabel)
	}
	return "", ""
}
