package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/process"
)

// The programs that run Azure's and GCE's stock providers under the generic node controller.
const (
	azureProgram = "azure-node-controllers"
	gceProgram   = "gce-cloud-controller-manager"
)

// contender is who initialises the Nodes. Its name heads a column.
type contender string

const (
	floor     contender = "floor"
	stock     contender = "stock AWS"
	tuned     contender = "tuned AWS"
	onAWS     contender = "multiccm, AWS"
	onVSphere contender = "multiccm, vSphere"
	onStatic  contender = "multiccm, static"
	onNSX     contender = "multiccm, NSX-T"
	onOCI     contender = "multiccm, OCI"

	onAzure       contender = "multiccm, Azure VMs"
	stockAzure    contender = "tuned Azure, VMs"
	onScaleSet    contender = "multiccm, Azure scale set"
	stockScaleSet contender = "tuned Azure, scale set"
	onGCE         contender = "multiccm, GCE"
	stockGCE      contender = "tuned GCE"

	// asChild is the tuned stock CCM as a shard of no built-in type.
	asChild contender = "tuned AWS as a child"
)

func (c contender) isMulticcm() bool { return strings.HasPrefix(string(c), "multiccm") }

func (c contender) lease() string {
	if c.shard() != "" {
		return "multiccm-" + c.shard()
	}
	return "cloud-controller-manager"
}

func (c contender) shard() string {
	return map[contender]string{
		onAWS: "aws", onVSphere: "vsphere", onNSX: "vsphere", onStatic: "static", onOCI: "oci",
		asChild: "amazon", onAzure: "azure", onScaleSet: "azure", onGCE: "gce",
	}[c]
}

func tunedFlags() []string {
	return []string{"--concurrent-node-syncs=64", "--concurrent-node-lifecycle-syncs=64", "--kube-api-qps=2000", "--kube-api-burst=2000"}
}

// options gives multiccm nothing but its file.
func (c contender) options(f *fleet, dir string) (ccm.Options, error) {
	path := filepath.Join(dir, "cloud.conf")
	options := ccm.Options{StockAWS: c.shard() == "", Env: append(f.access.Env(), f.env...)}
	switch c {
	case onAWS, onVSphere, onNSX, onStatic, onOCI, onAzure, onScaleSet, onGCE:
		options.Args = []string{"--enabled-providers=" + c.shard(), "--provider-config=" + c.shard() + "=" + path}
	case tuned:
		options.Args = tunedFlags()
	case stockAzure, stockScaleSet, stockGCE:
		provider, name := "azure", azureProgram
		if c == stockGCE {
			provider, name = "gce", gceProgram
		}
		program, findErr := process.Find(name)
		port, portErr := process.FreePort()
		if err := errors.Join(findErr, portErr); err != nil {
			return options, err
		}
		options = ccm.Options{Program: program, Env: f.env, Args: []string{
			"--cloud-provider=" + provider, "--cloud-config=" + path, "--controllers=cloud-node", "--concurrent-node-syncs=64", "--kube-api-qps=2000", "--kube-api-burst=2000",
			"--webhook-bind-address=127.0.0.1", fmt.Sprint("--webhook-secure-port=", port),
		}}
	case asChild:
		program, err := process.Find("aws-cloud-controller-manager")
		if err != nil {
			return options, err
		}
		file := filepath.Join(dir, "stock.yaml")
		options.Args = []string{"--enabled-providers=amazon", "--provider-config=amazon=" + path, "--stock-ccm=amazon=" + file}
		if err := os.WriteFile(file, []byte(f.access.StockCCMFile(program, tunedFlags(), "schemes: [aws]")), 0o600); err != nil {
			return options, err
		}
	}
	if options.StockAWS {
		options.Args = append(options.Args, "--cloud-config="+path, "--configure-cloud-routes=false")
	}
	return options, os.WriteFile(path, []byte(f.config), 0o600)
}
