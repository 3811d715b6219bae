package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// tour runs the steps in order. A step acts, waits for what its title promises,
// and shows what the API server then says.
func (d *demo) tour(ctx context.Context) error {
	steps := []struct {
		title string
		run   func(context.Context) error
	}{
		{"Nodes join from vSphere, AWS, bare metal and kubemark, some without a providerID.", d.join},
		{"One multiccm starts, with three shards. Each initialises its own nodes.", d.initialise},
		{"A VM, an instance and a server are powered off. Their nodes are tainted.", d.stopMachines},
		{"A VM is destroyed and an instance is terminated. Their nodes are deleted.", d.destroyMachines},
		{"The kubemark node was NotReady throughout. The audit log shows no write to it.", d.countWrites},
		{"multiccm status shows who owns what.", d.showStatus},
	}
	for i, step := range steps {
		d.say("\n%d. %s", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("step %d failed: %w", i+1, err)
		}
	}
	return nil
}

func (d *demo) join(ctx context.Context) error {
	for fate := range machinesPerCloud {
		if err := errors.Join(d.addVM(fate), d.addInstance(ctx)); err != nil {
			return err
		}
		if fate != getsDestroyed {
			d.addServer(fate)
		}
		for _, m := range d.withFate(fate) {
			if err := d.register(ctx, m, fate != keepsRunning); err != nil {
				return err
			}
		}
	}
	hollow := cluster.NodeSpec{Name: hollowNode, ProviderID: "kubemark://" + hollowNode, NotReady: true}
	if _, err := d.cluster.RegisterNode(ctx, hollow); err != nil {
		return err
	}
	return d.showNodes(ctx, statusColumn, taintsColumn, providerIDColumn)
}

func (d *demo) initialise(ctx context.Context) error {
	if err := d.startMulticcm(ctx); err != nil {
		return err
	}
	if err := d.await(ctx, slices.Concat(d.vms, d.instances, d.servers), initialised); err != nil {
		return err
	}
	return d.showNodes(ctx, shardColumn, addressColumn, zoneColumn, providerIDColumn)
}

func (d *demo) stopMachines(ctx context.Context) error {
	machines := d.withFate(getsStopped)
	for _, m := range machines {
		if err := errors.Join(m.stop(ctx), d.silence(ctx, m)); err != nil {
			return err
		}
	}
	if err := d.await(ctx, machines, shutDown); err != nil {
		return err
	}
	return d.showNodes(ctx, shardColumn, statusColumn, taintsColumn)
}

func (d *demo) destroyMachines(ctx context.Context) error {
	machines := d.withFate(getsDestroyed)
	for _, m := range machines {
		if err := errors.Join(m.destroy(ctx), d.silence(ctx, m)); err != nil {
			return err
		}
	}
	err := d.await(ctx, machines, deleted)
	if err == nil {
		err = d.await(ctx, d.withFate(getsStopped), shutDown)
	}
	if err == nil {
		err = d.await(ctx, d.withFate(keepsRunning), initialised)
	}
	if err != nil {
		return err
	}
	return d.showNodes(ctx, shardColumn, statusColumn, taintsColumn)
}

func (d *demo) countWrites(ctx context.Context) error {
	if _, err := d.cluster.Node(ctx, hollowNode); err != nil {
		return err
	}
	entries, err := d.cluster.Audit(ctx, cluster.AuditQuery{User: d.multiccm.User, Resource: "nodes"})
	if err != nil {
		return err
	}
	writes, deletes := map[string]int{}, map[string]int{}
	for _, entry := range entries {
		writes[entry.Name]++
		if entry.Verb == "delete" {
			deletes[entry.Name]++
		}
	}
	rows := [][]string{{"NODE", "WRITES BY MULTICCM", "OF WHICH DELETES"}}
	for _, name := range d.nodeNames() {
		rows = append(rows, []string{name, strconv.Itoa(writes[name]), strconv.Itoa(deletes[name])})
	}
	d.table(rows)
	return onlyOwnWritten(d.nodeNames(), writes)
}

func (d *demo) showStatus(ctx context.Context) error {
	var text string
	err := d.multiccm.WaitUntil(ctx, func(ctx context.Context) error {
		status, err := ccm.Run(ctx, []string{"status", "--kubeconfig=" + d.kubeconfig})
		if err != nil {
			return err
		}
		text = status.Stdout()
		// A shard's Lease shows its first probes only with the next renewal.
		if status.ExitCode() != 0 || strings.Contains(text, "pending") {
			return errors.New(status.Output())
		}
		return nil
	})
	if err != nil {
		return err
	}
	for line := range strings.Lines(text) {
		d.say("%s", strings.TrimRight("   "+line, " \n"))
	}
	return nil
}
