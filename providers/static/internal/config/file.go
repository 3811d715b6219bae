// Package config reads the file of a static shard: the list of its machines.
package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// Scheme is that of the providerIDs that a static shard gives out.
const Scheme = "static"

// file is the YAML as it is written.
type file struct {
	Machines []fileEntry     `yaml:"machines"`
	Schemes  configfile.List `yaml:"schemes"`
}

type fileEntry struct {
	Name       string `yaml:"name"`
	SystemUUID string `yaml:"systemUUID"`
	Selector   string `yaml:"selector"`

	Addresses         configfile.List   `yaml:"addresses"`
	ExternalAddresses configfile.List   `yaml:"externalAddresses"`
	Region            string            `yaml:"region"`
	Zone              string            `yaml:"zone"`
	InstanceType      string            `yaml:"instanceType"`
	Labels            map[string]string `yaml:"labels"`
	Taints            configfile.List   `yaml:"taints"`
	WaitForProviderID bool              `yaml:"waitForProviderID"`
	BMC               *fileBMC          `yaml:"bmc"`
}

type fileBMC struct {
	URL                string `yaml:"url"`
	CredentialsFile    string `yaml:"credentialsFile"`
	CAFile             string `yaml:"caFile"`
	Thumbprint         string `yaml:"thumbprint"`
	InsecureSkipVerify bool   `yaml:"insecureSkipVerify"`
	UUID               string `yaml:"uuid"`
}

// loader holds the state of one call of Load.
type loader struct {
	inputs providers.Inputs
	report *configfile.Report

	// directory is that of the file, and is where its relative paths begin.
	directory string

	// bmcFiles takes the faults of the files that the BMCs need. They come from a Secret,
	// which the kubelet may update later than the list, so they do not stop the shard.
	bmcFiles *configfile.Report
	logins   map[string]outcome[login]
	roots    map[string]outcome[*x509.CertPool]

	// listedIn has the key of the first entry with each name, UUID, pattern, address and BMC.
	listedIn map[string]string
}

// Load reads the shard's file. The error lists every fault, each with the file and the entry.
func Load(opts providers.Options) (*List, error) {
	if opts.ConfigPath == "" {
		return nil, fmt.Errorf("the list of machines is missing: give it with --provider-config=%s=PATH", opts.Shard)
	}
	raw, err := opts.Inputs.File(opts.ConfigPath)
	if err != nil {
		return nil, err
	}
	report := configfile.NewReport(opts.ConfigPath)
	l := &loader{
		inputs:    opts.Inputs,
		report:    report,
		directory: filepath.Dir(opts.ConfigPath),
		bmcFiles:  report.Part(),
		logins:    map[string]outcome[login]{},
		roots:     map[string]outcome[*x509.CertPool]{},
		listedIn:  map[string]string{},
	}
	var f file
	configfile.DecodeStrictYAML(report, raw, &f)
	if f.Machines == nil && report.Err() == nil {
		// A file that is cut short must not pass for one whose machines were all retired.
		report.Faultf("machines", `is missing or empty; write "machines: []" if there are none`)
	}

	kept := slices.DeleteFunc(configfile.Schemes(report, "schemes", f.Schemes), func(scheme string) bool { return scheme == Scheme })
	list := newList(opts.ConfigPath, kept)
	for i, written := range f.Machines {
		entry := l.entry(fmt.Sprintf("machines[%d]", i), written)
		if entry.WaitForProviderID && len(list.Schemes) == 0 {
			report.Faultf(entry.key+".waitForProviderID", "needs schemes, at the top of the file, to name the scheme of the awaited providerID")
		}
		if earlier := list.globFor(entry.name); earlier != nil {
			report.Warnf(entry.key, "never applies, because %s comes first and matches the name", earlier.Place)
		}
		list.add(entry)
	}
	if err := report.Err(); err != nil {
		return nil, err
	}
	for _, warning := range report.Warnings() {
		opts.Warn(warning)
	}
	if err := l.bmcFiles.Err(); err != nil {
		opts.Disable("bmc", errors.Join(errors.New("the power state of some machines is unknown"), err))
	}
	return list, nil
}

// once records a fault if an earlier entry has the same value, such as a name.
func (l *loader) once(key, value string) {
	if earlier, listed := l.listedIn[value]; listed {
		l.report.Faultf(key, "is the same as %s; each machine has one entry", l.report.Where(earlier))
		return
	}
	l.listedIn[value] = key
}
