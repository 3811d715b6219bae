package migrate

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

// Values are the chart's values that a migration sets.
type Values struct {
	Providers      map[sharding.Name]shardValues `json:"providers"`
	LeaseNamespace string                        `json:"leaseNamespace"`
	Args           map[string][]string           `json:"args,omitempty"`
	Env            map[string]envValue           `json:"env,omitempty"`
	ServiceAccount accountValues                 `json:"serviceAccount,omitzero"`

	Replicas         int32             `json:"replicas"`
	ControlPlaneOnly bool              `json:"controlPlaneOnly"`
	NodeSelector     map[string]string `json:"nodeSelector,omitempty"`
	Affinity         v1.Affinity       `json:"affinity,omitzero"`
	Tolerations      []v1.Toleration   `json:"tolerations,omitempty"`

	ExtraVolumes      []v1.Volume      `json:"extraVolumes,omitempty"`
	ExtraVolumeMounts []v1.VolumeMount `json:"extraVolumeMounts,omitempty"`
}

type shardValues struct {
	ReplaceLease string `json:"replaceLease,omitempty"`
	ConfigFrom   struct {
		SecretKeyRef keyRef `json:"secretKeyRef"`
	} `json:"configFrom,omitzero"`
	Credentials struct {
		Ambient      bool                 `json:"ambient,omitempty"`
		NamedSecrets []v1.SecretReference `json:"namedSecrets,omitempty"`
	} `json:"credentials"`
	OutOfServiceTaint bool        `json:"outOfServiceTaint,omitempty"`
	StockCCM          stockValues `json:"stockCCM,omitzero"`
}

type stockValues struct {
	Image string   `json:"image"`
	Path  string   `json:"path,omitempty"`
	Args  []string `json:"args,omitempty"`
}

type keyRef struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

type accountValues struct {
	Annotations map[string]string `json:"annotations"`
}

// envValue is written as the chart takes it: as text, or as an object with valueFrom.
type envValue v1.EnvVar

func (e envValue) MarshalJSON() ([]byte, error) {
	if e.ValueFrom == nil {
		return json.Marshal(e.Value)
	}
	return json.Marshal(map[string]*v1.EnvVarSource{"valueFrom": e.ValueFrom})
}
