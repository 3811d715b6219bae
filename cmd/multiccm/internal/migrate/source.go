package migrate

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Source is what the stock CCM's pods are given.
type Source struct {
	// Files has the files of its Secrets and ConfigMaps, by their paths in the container.
	Files map[string][]byte
	// Env has its variables, with the references to Secrets and ConfigMaps followed.
	Env []Variable
	// Config is the content of --cloud-config, or nil.
	Config []byte
	// NamedSecrets has the Secrets that Config names.
	NamedSecrets map[types.NamespacedName]map[string][]byte
	// AccountAnnotations are those of its ServiceAccount.
	AccountAnnotations map[string]string
}

// Variable is an environment variable.
type Variable struct {
	v1.EnvVar
	// Stored is true if the value comes from a Secret or a ConfigMap.
	Stored bool
}

// ReadSource leaves Config nil if no Secret or ConfigMap holds that file, and NamedSecrets empty.
func (m Migration) ReadSource(ctx context.Context) (Source, error) {
	files, err := m.readFiles(ctx)
	if err != nil {
		return Source{}, err
	}
	env, err := m.readEnv(ctx)
	if err != nil {
		return Source{}, err
	}
	source := Source{Files: files, Env: env, Config: files[path.Clean(m.Stock.Flags.Get("cloud-config"))]}
	account, err := m.Client.CoreV1().ServiceAccounts(m.Stock.Namespace).Get(ctx, cmp.Or(m.Stock.Pod.ServiceAccountName, "default"), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return source, nil
	}
	source.AccountAnnotations = account.Annotations
	return source, err
}

// ReadSecrets returns the data of each Secret.
func (m Migration) ReadSecrets(ctx context.Context, names []types.NamespacedName) (map[types.NamespacedName]map[string][]byte, error) {
	all := map[types.NamespacedName]map[string][]byte{}
	for _, name := range names {
		secret, err := m.Client.CoreV1().Secrets(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading the Secret %s, which the stock CCM's file names: %w", name, err)
		}
		all[name] = secret.Data
	}
	return all, nil
}

// object is a Secret or a ConfigMap in the stock CCM's namespace.
type object struct {
	secret   bool
	name     string
	optional *bool
}

func (m Migration) read(ctx context.Context, o object) (map[string][]byte, error) {
	data := map[string][]byte{}
	var err error
	if o.secret {
		var secret *v1.Secret
		secret, err = m.Client.CoreV1().Secrets(m.Stock.Namespace).Get(ctx, o.name, metav1.GetOptions{})
		data = secret.Data
	} else {
		var configMap *v1.ConfigMap
		configMap, err = m.Client.CoreV1().ConfigMaps(m.Stock.Namespace).Get(ctx, o.name, metav1.GetOptions{})
		for key, text := range configMap.Data {
			data[key] = []byte(text)
		}
		for key, content := range configMap.BinaryData {
			data[key] = content
		}
	}
	if err != nil && (!apierrors.IsNotFound(err) || !ptr.Deref(o.optional, false)) {
		return nil, fmt.Errorf("reading what %s refers to: %w", m.Stock, err)
	}
	return data, nil
}

func (m Migration) readFiles(ctx context.Context) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, volume := range m.Stock.Pod.Volumes {
		inVolume, err := m.readVolume(ctx, volume)
		if err != nil {
			return nil, err
		}
		for _, mount := range m.Stock.Container.VolumeMounts {
			for name, content := range inVolume {
				below, mounted := strings.CutPrefix("/"+name+"/", path.Join("/", mount.SubPath))
				if mount.Name == volume.Name && mounted && (mount.SubPath == "" || below[0] == '/') {
					files[path.Join(mount.MountPath, below)] = content
				}
			}
		}
	}
	return files, nil
}

// readVolume returns nothing for a volume that is neither a Secret nor a ConfigMap.
func (m Migration) readVolume(ctx context.Context, volume v1.Volume) (map[string][]byte, error) {
	var from object
	var items []v1.KeyToPath
	switch {
	case volume.Secret != nil:
		from, items = object{true, volume.Secret.SecretName, volume.Secret.Optional}, volume.Secret.Items
	case volume.ConfigMap != nil:
		from, items = object{false, volume.ConfigMap.Name, volume.ConfigMap.Optional}, volume.ConfigMap.Items
	default:
		return nil, nil
	}
	data, err := m.read(ctx, from)
	if len(items) == 0 {
		return data, err
	}
	chosen := map[string][]byte{}
	for _, item := range items {
		chosen[item.Path] = data[item.Key]
	}
	return chosen, err
}

func (m Migration) readEnv(ctx context.Context) ([]Variable, error) {
	var env []Variable
	for _, all := range m.Stock.Container.EnvFrom {
		var from object
		if all.SecretRef != nil {
			from = object{true, all.SecretRef.Name, all.SecretRef.Optional}
		} else {
			from = object{false, all.ConfigMapRef.Name, all.ConfigMapRef.Optional}
		}
		data, err := m.read(ctx, from)
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env = append(env, Variable{v1.EnvVar{Name: all.Prefix + key, Value: string(value)}, true})
		}
	}
	for _, variable := range m.Stock.Container.Env {
		from, key := referenceOf(variable)
		if key == "" {
			env = append(env, Variable{EnvVar: variable})
			continue
		}
		data, err := m.read(ctx, from)
		if err != nil {
			return nil, err
		}
		if value, set := data[key]; set {
			env = append(env, Variable{v1.EnvVar{Name: variable.Name, Value: string(value)}, true})
		}
	}
	return env, nil
}

// referenceOf returns an empty key unless the variable comes from a Secret or a ConfigMap.
func referenceOf(variable v1.EnvVar) (from object, key string) {
	source := ptr.Deref(variable.ValueFrom, v1.EnvVarSource{})
	switch {
	case source.SecretKeyRef != nil:
		return object{true, source.SecretKeyRef.Name, source.SecretKeyRef.Optional}, source.SecretKeyRef.Key
	case source.ConfigMapKeyRef != nil:
		return object{false, source.ConfigMapKeyRef.Name, source.ConfigMapKeyRef.Optional}, source.ConfigMapKeyRef.Key
	}
	return object{}, ""
}
