package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Command is a program and its arguments.
type Command []string

// Flag returns the last value of a flag. One without a value has "true".
func (c Command) Flag(name string) (value string, given bool) {
	for i, word := range c {
		key, text, hasValue := strings.Cut(word, "=")
		// The stock CCMs take an underscore for a dash.
		if i == 0 || strings.ReplaceAll(key, "_", "-") != "--"+name {
			continue
		}
		given = true
		switch {
		case hasValue:
			value = text
		case i+1 < len(c) && !strings.HasPrefix(c[i+1], "-"):
			value = c[i+1]
		default:
			value = "true"
		}
	}
	return value, given
}

// reserved is a flag that the operator may not give, or only with one value.
type reserved struct{ allowed, because string }

const (
	byGateway  = "the child reaches the cluster through multiccm"
	byLease    = "the child runs only while multiccm holds the shard's Lease"
	byPorts    = "the child serves nothing"
	byMulticcm = "multiccm chooses the child's controllers and their pace"
)

var reservedFlags = map[string]reserved{
	"kubeconfig":                      {because: byGateway},
	"master":                          {because: byGateway},
	"authentication-kubeconfig":       {because: byGateway},
	"authorization-kubeconfig":        {because: byGateway},
	"use-service-account-credentials": {allowed: "false", because: byGateway},
	"leader-elect":                    {allowed: "false", because: byLease},
	"enable-leader-migration":         {allowed: "false", because: byLease},
	"secure-port":                     {allowed: "0", because: byPorts},
	"webhook-secure-port":             {allowed: "0", because: byPorts},
	"controllers":                     {because: byMulticcm},
	"node-monitor-period":             {because: byMulticcm},
	"node-status-update-frequency":    {because: byMulticcm},
	"configure-cloud-routes":          {allowed: "false", because: "the child sees only some Nodes, and would delete the routes of the others"},
	"allocate-node-cidrs":             {allowed: "false", because: "the child changes no Node; use --pod-cidr"},
}

// Reserves reports whether a flag is reserved.
func Reserves(name string) bool {
	_, is := reservedFlags[name]
	return is
}

// conflicts returns a message for each flag that is reserved.
func (c Command) conflicts() []string {
	var messages []string
	for _, name := range slices.Sorted(maps.Keys(reservedFlags)) {
		flag := reservedFlags[name]
		if value, given := c.Flag(name); given && (flag.allowed == "" || value != flag.allowed) {
			messages = append(messages, fmt.Sprintf("remove --%s, because %s", name, flag.because))
		}
	}
	return messages
}
