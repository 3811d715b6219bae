// Package shardstatus defines the health report that a shard's leader writes on
// the shard's Lease. "multiccm status", "explain" and "doctor" read it, which is
// how they work without the manager's flags or cloud credentials.
//
// The JSON is stored in clusters and printed by "multiccm status", so its keys
// and values cannot change.
package shardstatus

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const healthAnnotation = "multiccm.io/health"

// Health is the leader's own report of its state.
type Health struct {
	// Endpoints has an entry for every configured endpoint.
	Endpoints map[string]EndpointHealth `json:"endpoints,omitempty"`

	// WaitingForLease names the stock CCM's Lease while the shard waits for it.
	WaitingForLease string `json:"waitingForLease,omitempty"`

	// BesideStockCCM is true if the operator has said that a stock CCM does other work than the shard.
	BesideStockCCM bool `json:"besideStockCCM,omitempty"`

	// YieldsTo is set while the shard is passive, because another installation runs
	// it too. It is the namespace of that installation's Lease.
	YieldsTo string `json:"yieldsTo,omitempty"`

	// ConfigError is set while the shard runs on an older configuration,
	// because the current one is invalid.
	ConfigError string `json:"configError,omitempty"`

	// Disabled maps each feature that bad configuration has turned off to the cause.
	Disabled map[string]string `json:"disabled,omitempty"`

	// Brake says why the deletion brake holds, if it does.
	Brake string `json:"brake,omitempty"`

	// Problems is what the controllers cannot do at the moment.
	Problems []Problem `json:"problems,omitempty"`

	// NoMachine is the shard's answer to Static shards: it has the NodeKey of each Node
	// without a providerID that is not in its cloud. It is nil if the leader is of a
	// release that gives no such answers.
	NoMachine []string `json:"noMachine,omitzero"`

	// Children are the processes of --stock-ccm: "services", and perhaps "nodes".
	Children map[string]ChildHealth `json:"children,omitempty"`

	ControllerConfig ControllerConfig `json:"duties,omitzero"`
}

// ChildHealth is the state of a child process. Its counts begin with the term, or with the last reload.
type ChildHealth struct {
	Running  bool   `json:"running"`
	Restarts int    `json:"restarts,omitempty"`
	LastExit string `json:"lastExit,omitempty"`

	// Refused counts the requests that the gateway has refused.
	Refused     int    `json:"refused,omitempty"`
	LastRefused string `json:"lastRefused,omitempty"`
}

// NodeKey is how Health.NoMachine names a Node. It is short, as a Lease is written often.
// It covers the system UUID, by which a cloud may find the machine after all.
func NodeKey(uid types.UID, systemUUID string) string {
	sum := sha256.Sum256([]byte(string(uid) + "/" + systemUUID))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// ReadHealth reads a Lease's annotations. A damaged value reads as the zero Health.
func ReadHealth(annotations map[string]string) Health {
	var health Health
	if err := json.Unmarshal([]byte(annotations[healthAnnotation]), &health); err != nil {
		return Health{}
	}
	return health
}

// Write puts the report into a Lease's annotations.
func (h Health) Write(annotations map[string]string) {
	text, _ := json.Marshal(h) // None of the fields can fail to encode.
	annotations[healthAnnotation] = string(text)
}

// ControllerConfig says which controllers the leader runs, and with which
// deletion flags. It lets a reader of the Lease predict the leader's decisions.
type ControllerConfig struct {
	// Controllers are those that are enabled and that the backend supports.
	Controllers []Controller `json:"controllers,omitempty"`

	// These are the values of the flags of the same names.
	NodeDeletion  bool            `json:"nodeDeletion"`
	NotFoundGrace metav1.Duration `json:"notFoundGrace"`
	NotFoundLimit string          `json:"notFoundLimit"`
	SoleOwner     bool            `json:"soleOwner"`

	// OutOfServiceTaint is true if --out-of-service-taint names the shard.
	OutOfServiceTaint bool `json:"outOfServiceTaint,omitempty"`
}

// Runs reports whether the leader runs the controller.
func (c ControllerConfig) Runs(controller Controller) bool {
	return slices.Contains(c.Controllers, controller)
}

// Controller names one of a shard's controllers.
type Controller string

// The controllers.
const (
	NodeController      Controller = "node"
	LifecycleController Controller = "lifecycle"
	RouteController     Controller = "route"
	ServiceController   Controller = "service"
	TaggingController   Controller = "tagging"
	IPAMController      Controller = "ipam"
)

// EndpointHealth is the outcome of an endpoint's last probe.
type EndpointHealth struct {
	State   EndpointState `json:"state"`
	Message string        `json:"message,omitempty"`

	// Auxiliary is true for an endpoint that serves no machines.
	Auxiliary bool `json:"auxiliary,omitempty"`
}

// EndpointState classifies the outcome of a probe.
type EndpointState string

const (
	// EndpointPending has not been probed yet.
	EndpointPending EndpointState = "pending"
	// EndpointHealthy passed its last probe.
	EndpointHealthy EndpointState = "healthy"
	// EndpointFailing cannot be reached, or answers with errors.
	EndpointFailing EndpointState = "failing"
	// EndpointRejected has refused the credentials.
	EndpointRejected EndpointState = "rejected"
	// EndpointWrongScope reaches another account than the Lease records.
	EndpointWrongScope EndpointState = "wrong-scope"
)
