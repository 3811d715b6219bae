package e2e

import (
	"context"
	"fmt"
	"slices"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/process"
)

func stockAWS() string { return must(process.Find("aws-cloud-controller-manager")) }

// runStockAWS makes the stock AWS CCM a child of an enabled shard, with more lines for its file.
func (w *world) runStockAWS(shard string, access awsaccess.Access, lines ...string) {
	w.t.Helper()
	w.useStockCCM(shard, access.StockCCMFile(stockAWS(), nil, lines...))
}

// useStockCCM writes a shard's file for --stock-ccm. A running replica reloads it.
func (w *world) useStockCCM(shard, file string) {
	w.t.Helper()
	flag := "--stock-ccm=" + shard + "=" + w.writeFile(shard+".yaml", file)
	if !slices.Contains(w.shardArgs, flag) {
		w.shardArgs = append(w.shardArgs, flag)
	}
}

// childrenOf returns the IDs of the shard's stock AWS CCMs, in every replica.
func (w *world) childrenOf(shard string) (ids []int) {
	for _, p := range must(process.WithArgument(stockAWS(), "--cloud-config="+w.configPath(shard))) {
		ids = append(ids, p.PID)
	}
	return ids
}

// awaitChildren waits until the shard has so many children, none of which is among the earlier ones.
func (w *world) awaitChildren(shard string, count int, earlier ...int) (ids []int) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("shard %s has %d new children", shard, count), func(context.Context) error {
		ids = w.childrenOf(shard)
		isEarlier := func(id int) bool { return slices.Contains(earlier, id) }
		if old := slices.ContainsFunc(ids, isEarlier); old && slices.ContainsFunc(ids, func(id int) bool { return !isEarlier(id) }) && len(ids) > len(earlier) {
			w.t.Errorf("the children %v run at once, of which %v are the earlier ones", ids, earlier)
		} else if !old && len(ids) == count {
			return nil
		}
		return fmt.Errorf("it has %v", ids)
	})
	return ids
}
