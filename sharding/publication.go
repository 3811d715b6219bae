package sharding

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Publication is what a shard's holder says about the shard on its Lease.
type Publication struct {
	Schemes  []string
	Scopes   Scopes
	Selector labels.Selector
	Health   Health
}

// Health is the holder's own account of its state.
type Health struct {
	// Endpoints has an entry for every configured endpoint.
	Endpoints map[string]EndpointHealth `json:"endpoints,omitempty"`

	// WaitingForLease names the stock CCM's Lease, while the shard waits for it.
	WaitingForLease string `json:"waitingForLease,omitempty"`

	// ConfigError is set while the shard runs on an older configuration.
	ConfigError string `json:"configError,omitempty"`

	// Disabled gives the cause for each feature that bad configuration turned off.
	Disabled map[string]string `json:"disabled,omitempty"`

	Duties Duties `json:"duties,omitzero"`
}

// Duties is what the holder is set up to do. It lets a reader of the Lease
// foresee the holder's decisions without its flags.
type Duties struct {
	// Controllers are those that are enabled and that the backend has a use for.
	Controllers []Controller `json:"controllers,omitempty"`

	// These are the values of the flags of the same names.
	NodeDeletion  bool            `json:"nodeDeletion"`
	NotFoundGrace metav1.Duration `json:"notFoundGrace"`
	NotFoundLimit string          `json:"notFoundLimit"`
	SoleOwner     bool            `json:"soleOwner"`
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
)

// Runs reports whether the holder runs the controller.
func (d Duties) Runs(controller Controller) bool { return slices.Contains(d.Controllers, controller) }

// EndpointHealth is the outcome of an endpoint's last probe.
type EndpointHealth struct {
	State   EndpointState `json:"state"`
	Message string        `json:"message,omitempty"`
}

// EndpointState classifies the outcome of a probe.
type EndpointState string

// The states of an endpoint.
const (
	EndpointPending    EndpointState = "pending"
	EndpointHealthy    EndpointState = "healthy"
	EndpointFailing    EndpointState = "failing"
	EndpointRejected   EndpointState = "rejected"
	EndpointWrongScope EndpointState = "wrong-scope"
)

// Serves reports whether the shard has one of these schemes. A shard that has
// published none may have any.
func (p Publication) Serves(schemes []string) bool {
	return len(p.Schemes) == 0 || slices.ContainsFunc(schemes, func(s string) bool { return slices.Contains(p.Schemes, s) })
}

// ReadPublication reads a Lease's annotations. A damaged value reads as unset,
// which gives no other shard a ground to take a Node.
func ReadPublication(annotations map[string]string) Publication {
	p := Publication{
		Scopes:   decodeOrZero[Scopes](annotations[ScopesAnnotation]),
		Health:   decodeOrZero[Health](annotations[HealthAnnotation]),
		Selector: labels.Everything(),
	}
	if schemes := annotations[SchemesAnnotation]; schemes != "" {
		p.Schemes = strings.Split(schemes, ",")
	}
	if selector, err := labels.Parse(annotations[SelectorAnnotation]); err == nil {
		p.Selector = selector
	}
	return p
}

// Write puts the publication into a Lease's annotations.
func (p Publication) Write(annotations map[string]string) {
	annotations[SchemesAnnotation] = strings.Join(p.Schemes, ",")
	annotations[SelectorAnnotation] = p.Selector.String()
	annotations[ScopesAnnotation] = encode(p.Scopes)
	annotations[HealthAnnotation] = encode(p.Health)
}

func decodeOrZero[T Scopes | Health](text string) T {
	var value, zero T
	if json.Unmarshal([]byte(text), &value) != nil {
		return zero
	}
	return value
}

func encode[T Scopes | Health](value T) string {
	text, _ := json.Marshal(value) // Strings and maps of them always encode.
	return string(text)
}
