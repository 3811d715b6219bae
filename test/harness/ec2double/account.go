package ec2double

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
)

// Instance states that tests commonly set. Any other text is served as it is.
const (
	Running    = "running"
	Stopped    = "stopped"
	Terminated = "terminated"
)

// Account is one AWS account. Its methods panic on an instance that it never launched.
type Account struct {
	awsaccess.Access

	server    *Server
	instances []*record
	byID      map[string]*record
	fargate   []Interface
	denied    map[string]bool
	rejected  bool
}

// Instance describes an instance. Launch fills in what is left empty.
type Instance struct {
	awsaccess.Host

	Type, State, VPC        string
	PublicIP, PublicDNSName string

	// StateReason is the code of the last change of state, such as Client.UserInitiatedHibernate.
	StateReason  string
	CanHibernate bool

	// Tags is the cluster's tag if nil.
	Tags map[string]string

	// Interfaces is one with PrivateIP if nil. They are served in this order.
	Interfaces []Interface

	// NetworkNodes is the topology, from the top down. Most types have none.
	NetworkNodes []string

	// Hidden keeps a live instance out of every answer until Reveal.
	Hidden bool

	// Managed marks an instance that an AWS service manages, in an account that hides
	// those. Only a call that names its ID or sets IncludeManagedResources shows it.
	Managed bool
}

// Interface is a network interface.
type Interface struct {
	Device, Card int
	// IPv4 begins with the primary address.
	IPv4, IPv6 []string
	Detached   bool

	// These are for AddFargate alone.
	Zone, VPC, PrivateDNSName string
	// Managed is like an Instance's.
	Managed bool
}

type record struct {
	Instance
	launched, changed time.Time
}

// Account returns the account with a 12-digit ID, which it creates on first use.
func (s *Server) Account(id string) *Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accounts[id] == nil {
		a := &Account{server: s, byID: map[string]*record{}, denied: map[string]bool{}, Access: awsaccess.Access{
			URL: s.url, Account: id, Region: s.options.Region, ClusterID: "demo",
			VPC: "vpc-00000" + id, Subnet: "subnet-00000" + id,
			AccessKey: "AKIASIMU" + id, SecretKey: "simulated-secret-" + id,
		}}
		s.accounts[id], s.keys[a.AccessKey] = a, a
	}
	return s.accounts[id]
}

// Launch adds an instance. By default it is a running m5.large, in each zone in turn.
func (a *Account) Launch(in Instance) Instance {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.server.serial++
	n := a.server.serial
	in.ID = cmp.Or(in.ID, fmt.Sprintf("i-0%016x", n))
	in.Zone = cmp.Or(in.Zone, a.Region+string("abc"[(n-1)%3]))
	in.PrivateIP = cmp.Or(in.PrivateIP, fmt.Sprintf("10.%d.%d.%d", n/62500, n/250%250, n%250+4))
	in.PrivateDNSName = cmp.Or(in.PrivateDNSName, a.dnsName(in.PrivateIP))
	in.Type, in.State, in.VPC = cmp.Or(in.Type, "m5.large"), cmp.Or(in.State, Running), cmp.Or(in.VPC, a.VPC)
	if in.Tags == nil {
		in.Tags = map[string]string{a.ClusterTag(): "owned"}
	}
	if in.Interfaces == nil {
		in.Interfaces = []Interface{{IPv4: []string{in.PrivateIP}}}
	}
	r := &record{Instance: in, launched: time.Now(), changed: time.Now()}
	r.Tags = maps.Clone(in.Tags)
	a.instances, a.byID[in.ID] = append(a.instances, r), r
	return in
}

// LaunchMany launches count instances like the template.
func (a *Account) LaunchMany(count int, template Instance) []Instance {
	instances := make([]Instance, count)
	for i := range instances {
		instances[i] = a.Launch(template)
	}
	return instances
}

func (a *Account) dnsName(ip string) string {
	label := "ip-" + strings.ReplaceAll(ip, ".", "-")
	if a.Region == "us-east-1" {
		return label + ".ec2.internal"
	}
	return label + "." + a.Region + ".compute.internal"
}

// Edit changes an instance.
func (a *Account) Edit(id string, edit func(*Instance)) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	r := a.byID[id]
	if r == nil {
		panic("ec2double: account " + a.Account + " never launched " + id)
	}
	edit(&r.Instance)
	r.changed = time.Now()
}

// SetState sets an instance's state.
func (a *Account) SetState(id, state string) { a.Edit(id, func(in *Instance) { in.State = state }) }

// Purge terminates an instance and forgets it, as EC2 does within about an hour.
func (a *Account) Purge(id string) {
	a.Edit(id, func(in *Instance) { in.State, in.Hidden = Terminated, true })
}

// Hide keeps a live instance out of every answer, as a lagging EC2 does.
func (a *Account) Hide(id string) { a.Edit(id, func(in *Instance) { in.Hidden = true }) }

// Reveal undoes Hide.
func (a *Account) Reveal(id string) { a.Edit(id, func(in *Instance) { in.Hidden = false }) }

// Live returns the truth: the IDs of the instances that are not terminated, hidden ones included.
func (a *Account) Live() []string {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	var ids []string
	for _, r := range a.instances {
		if r.State != Terminated {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

func (a *Account) visible(r *record) bool {
	options := a.server.options
	purged := r.State == Terminated && options.PurgeAfter > 0 && time.Since(r.changed) >= options.PurgeAfter
	return !r.Hidden && !purged && time.Since(r.launched) >= options.VisibleAfter
}

// AddFargate adds the network interface of a Fargate pod, which needs an IPv4 address.
func (a *Account) AddFargate(eni Interface) Interface {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	eni.Zone, eni.VPC = cmp.Or(eni.Zone, a.Region+"a"), cmp.Or(eni.VPC, a.VPC)
	eni.PrivateDNSName = cmp.Or(eni.PrivateDNSName, a.dnsName(eni.IPv4[0]))
	a.fargate = append(a.fargate, eni)
	return eni
}

// RemoveFargate removes the interfaces with a primary address.
func (a *Account) RemoveFargate(ip string) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.fargate = slices.DeleteFunc(a.fargate, func(eni Interface) bool { return eni.IPv4[0] == ip })
}

// Reject makes both APIs refuse every key of the account, or accept them again.
func (a *Account) Reject(rejected bool) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.rejected = rejected
}

// Deny takes the right to an action from the account's callers, or gives it back.
func (a *Account) Deny(action string, denied bool) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	a.denied[action] = denied
}

// AddRole creates a role that any caller may assume, and returns its ARN.
func (a *Account) AddRole(name string) string {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	arn := "arn:aws:iam::" + a.Account + ":role/" + name
	a.server.roles[arn] = a
	return arn
}
