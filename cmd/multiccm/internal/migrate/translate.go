package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/stockccm"
	"github.com/multiccm/multiccm/sharding"
)

const configKey = "cloud.conf"

var (
	// ownedByChart matches the flags that the chart sets itself, or that concern the stock pod alone.
	ownedByChart = regexp.MustCompile(`^(cloud-provider|cloud-config|kubeconfig|master|secure-port|bind-address|cert-dir|leader-elect|` +
		`leader-elect-resource-.*|authentication-.*|authorization-.*|tls-.*|client-ca-file|requestheader-.*)$`)

	// secretName matches the name of a variable whose value must not be printed.
	secretName = regexp.MustCompile(`(?i)password|secret|token|key|credential`)
)

// Installation is what takes the place of a stock CCM.
type Installation struct {
	Values Values

	// Secrets hold copies of all that the stock CCM reads. No Helm release owns them.
	Secrets []*v1.Secret

	// Notes say what could not be carried over.
	Notes []string
}

// CarriedFlags returns the stock flags that multiccm should get too. takes reports whether a flag has an effect on it.
func CarriedFlags(stock workload.StockCCM, takes func(name string) bool) (carried workload.Flags, dropped []string) {
	for _, flag := range stock.Flags {
		switch {
		case ownedByChart.MatchString(flag.Name):
		case flag.Name == "controllers" && len(stock.NodeManagers) > 0:
			carried = append(carried, workload.Flag{Name: flag.Name, Value: withNodeController(flag.Value)})
		case takes(flag.Name):
			carried = append(carried, flag)
		default:
			dropped = append(dropped, "--"+flag.Name)
		}
	}
	return carried, dropped
}

// withNodeController turns on the controller that a stock install on Azure leaves to cloud-node-manager.
func withNodeController(controllers string) string {
	entries := slices.DeleteFunc(strings.Split(controllers, ","), func(entry string) bool {
		return slices.Contains([]string{"cloud-node", "cloud-node-controller"}, strings.TrimPrefix(entry, "-"))
	})
	if !slices.Contains(entries, "*") {
		entries = append(entries, "cloud-node")
	}
	return strings.Join(entries, ",")
}

// Translate returns the equivalent of a stock CCM. The values hold no secret.
func Translate(stock workload.StockCCM, backend providers.Type, source Source, takes func(flag string) bool) Installation {
	t := &translation{stock: stock, backend: backend, source: source}
	t.Values.LeaseNamespace = stock.Lease().Namespace
	t.translateShard()
	t.translateFlags(takes)
	t.translateEnv()
	t.translateFiles()
	t.translatePlacement()
	t.translateAccount()
	return t.Installation
}

type translation struct {
	Installation
	stock   workload.StockCCM
	backend providers.Type
	source  Source
}

// addSecret returns the name of the new Secret.
func (t *translation) addSecret(namespace, purpose string, data map[string][]byte) string {
	name := fmt.Sprintf("multiccm-%s-%s", t.stock.Provider(), purpose)
	t.Secrets = append(t.Secrets, &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data})
	return name
}

func (t *translation) translateShard() {
	shard := shardValues{OutOfServiceTaint: t.backend.StockSetsOutOfService && t.stock.Runs(shardstatus.LifecycleController)}
	if t.backend.NoLoadBalancers && t.stock.Runs(shardstatus.ServiceController) {
		shard.StockCCM = t.asChild()
	}
	if t.stock.Elects() {
		shard.ReplaceLease = t.stock.Lease().Name
	}
	config := t.source.Config
	byName := func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }
	for _, secret := range slices.SortedFunc(maps.Keys(t.source.NamedSecrets), byName) {
		reference := regexp.MustCompile(`(?im)(secret-?name"?\s*[:=]\s*["']?)` + regexp.QuoteMeta(secret.Name) + `([^\w.-]|$)`)
		name := secret.Name
		if reference.Match(config) {
			name = t.addSecret(secret.Namespace, secret.Name, t.source.NamedSecrets[secret])
			config = reference.ReplaceAll(config, []byte("${1}"+name+"${2}"))
		} else {
			t.Notes = append(t.Notes, fmt.Sprintf("The Secret %s is not copied. Keep it when you remove the stock CCM.", secret))
		}
		shard.Credentials.NamedSecrets = append(shard.Credentials.NamedSecrets, v1.SecretReference{Namespace: secret.Namespace, Name: name})
	}
	shard.Credentials.Ambient = len(shard.Credentials.NamedSecrets) == 0
	if config != nil {
		shard.ConfigFrom.SecretKeyRef = keyRef{t.addSecret(t.stock.Namespace, "config", map[string][]byte{configKey: config}), configKey}
	}
	t.Values.Providers = map[sharding.Name]shardValues{sharding.Name(t.stock.Provider()): shard}
}

// asChild returns the values that keep the stock CCM's own program serving the Services.
func (t *translation) asChild() stockValues {
	child := stockValues{Image: t.stock.Container.Image}
	if command := t.stock.Container.Command; len(command) > 0 && path.IsAbs(command[0]) && strings.Contains(command[0], "cloud-controller-manager") {
		child.Path = command[0]
	}
	for _, flag := range t.stock.Flags {
		if !ownedByChart.MatchString(flag.Name) && !stockccm.ReservesFlag(flag.Name) && flag.Name != "c" {
			child.Args = append(child.Args, "--"+flag.Name+"="+flag.Value)
		}
	}
	t.Notes = append(t.Notes, fmt.Sprintf("The stock CCM's program goes on serving the Services, as a child of multiccm. It inherits only the variables %s. Put any other in stockCCM.env.",
		strings.Join(t.backend.Variables, ", ")))
	return child
}

func (t *translation) translateFlags(takes func(string) bool) {
	carried, dropped := CarriedFlags(t.stock, takes)
	t.Values.Args = map[string][]string{}
	for _, flag := range carried {
		t.Values.Args[flag.Name] = append(t.Values.Args[flag.Name], flag.Value)
	}
	if len(dropped) > 0 {
		t.Notes = append(t.Notes, "These flags have no effect on multiccm, and are left out: "+strings.Join(dropped, ", ")+".")
	}
}

func (t *translation) translateEnv() {
	t.Values.Env = map[string]envValue{}
	hidden := map[string][]byte{}
	for _, variable := range t.source.Env {
		delete(hidden, variable.Name) // A later variable of the same name wins.
		t.Values.Env[variable.Name] = envValue(variable.EnvVar)
		// An "@" may be that of a proxy's URL with a password.
		if variable.ValueFrom == nil && (variable.Stored || secretName.MatchString(variable.Name) || strings.Contains(variable.Value, "@")) {
			hidden[variable.Name] = []byte(variable.Value)
		}
	}
	if len(hidden) == 0 {
		return
	}
	secret := v1.LocalObjectReference{Name: t.addSecret(t.stock.Namespace, "env", hidden)}
	for name := range hidden {
		t.Values.Env[name] = envValue{ValueFrom: &v1.EnvVarSource{SecretKeyRef: &v1.SecretKeySelector{LocalObjectReference: secret, Key: name}}}
	}
}

// translateFiles mounts the other files where the stock CCM has them, as its file may name them.
func (t *translation) translateFiles() {
	configPath := path.Clean(t.stock.Flags.Get("cloud-config"))
	for _, mount := range t.stock.Container.VolumeMounts {
		data := map[string][]byte{}
		var items []v1.KeyToPath
		for _, file := range slices.Sorted(maps.Keys(t.source.Files)) {
			below, mounted := strings.CutPrefix(file+"/", path.Clean(mount.MountPath)+"/")
			if mounted && file != configPath {
				item := v1.KeyToPath{Path: cmp.Or(strings.TrimSuffix(below, "/"), path.Base(file))}
				item.Key = strings.ReplaceAll(item.Path, "/", "_")
				data[item.Key] = t.source.Files[file]
				items = append(items, item)
			}
		}
		if len(items) > 0 {
			t.addMount(mount, data, items)
		}
	}
	for _, volume := range t.stock.Pod.Volumes {
		if volume.Secret == nil && volume.ConfigMap == nil {
			t.Notes = append(t.Notes, fmt.Sprintf("The volume %s is left out. If the file names a path in it, add it to extraVolumes, readable by user 65532.", volume.Name))
		}
	}
}

func (t *translation) addMount(stock v1.VolumeMount, data map[string][]byte, items []v1.KeyToPath) {
	name := fmt.Sprint("files-", len(t.Values.ExtraVolumes)+1)
	source := &v1.SecretVolumeSource{SecretName: t.addSecret(t.stock.Namespace, name, data), Items: items}
	t.Values.ExtraVolumes = append(t.Values.ExtraVolumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{Secret: source}})
	mount := v1.VolumeMount{Name: name, MountPath: stock.MountPath, ReadOnly: true}
	if _, isFile := t.source.Files[path.Clean(stock.MountPath)]; isFile {
		mount.SubPath = items[0].Path
	}
	t.Values.ExtraVolumeMounts = append(t.Values.ExtraVolumeMounts, mount)
}

// translatePlacement keeps to the stock CCM's hosts, whose role may be its credentials.
func (t *translation) translatePlacement() {
	pod, values := t.stock.Pod, &t.Values
	values.NodeSelector = t.stock.NodeSelector()
	values.Tolerations = pod.Tolerations
	if pod.Affinity != nil {
		values.Affinity.NodeAffinity = pod.Affinity.NodeAffinity
	}
	values.Replicas = min(2, max(1, t.stock.Wanted))
}

func (t *translation) translateAccount() {
	annotations := maps.Clone(t.source.AccountAnnotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.Contains(key, "helm.sh/") || strings.Contains(key, "kubernetes.io/")
	})
	if len(annotations) > 0 {
		t.Values.ServiceAccount.Annotations = annotations
		t.Notes = append(t.Notes, fmt.Sprintf("If a cloud role trusts the stock CCM's ServiceAccount, let it trust %s/multiccm-%s too.", t.stock.Namespace, t.stock.Provider()))
	}
}
