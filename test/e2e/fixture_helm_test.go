package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

const chartPath = "../../charts/multiccm"

// release is one installation of the chart by the real helm. Its name must
// contain "multiccm", which makes it the name of its Deployment too.
type release struct {
	w               *world
	name, namespace string
}

func (w *world) newRelease(name, namespace string) release {
	w.t.Helper()
	_, err := w.Client.CoreV1().Namespaces().Create(w.t.Context(), &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		w.must(err)
	}
	return release{w: w, name: name, namespace: namespace}
}

// helm returns helm's output as the error if it fails. No kubelet could run a hook: test/cluster tries those.
func (r release) helm(verb string, args ...string) error {
	r.w.t.Helper()
	kubeconfig, err := r.w.Kubeconfig(cluster.User{Name: "operator", Admin: true})
	r.w.must(err)
	p, err := process.Run(r.w.t.Context(), process.Options{
		Path: "helm",
		Args: append([]string{verb, r.name, "--namespace=" + r.namespace, "--kubeconfig=" + kubeconfig, "--no-hooks"}, args...),
		Env:  []string{"HOME=" + r.w.dir},
	})
	r.w.must(err)
	if p.ExitCode() != 0 {
		return errors.New(p.Output())
	}
	return nil
}

// apply installs or upgrades the release with values in YAML.
func (r release) apply(verb, values string, flags ...string) error {
	r.w.t.Helper()
	return r.helm(verb, append([]string{chartPath, "--values=" + r.w.writeFile(r.name+".yaml", values)}, flags...)...)
}

func (r release) user() string { return "system:serviceaccount:" + r.namespace + ":" + r.name }

func (r release) kubeconfig() string {
	r.w.t.Helper()
	path, err := r.w.ServiceAccountKubeconfig(r.w.t.Context(), r.namespace, r.name)
	r.w.must(err)
	return path
}

// client has the token of the release's pods.
func (r release) client() kubernetes.Interface {
	r.w.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", r.kubeconfig())
	r.w.must(err)
	return kubernetes.NewForConfigOrDie(config)
}

// awaitRight waits until the API server's authorizer has caught up with the release's roles.
func (r release) awaitRight(allowed bool, right authorizationv1.ResourceAttributes) {
	r.w.t.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: r.user(), ResourceAttributes: &right}}
	r.w.eventually("the roles have taken effect for "+right.String(), func(ctx context.Context) error {
		answer, err := r.w.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && answer.Status.Allowed != allowed {
			err = errors.New("they have not")
		}
		return err
	})
}

func (w *world) createSecret(namespace, name string, data map[string]string) {
	w.t.Helper()
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	_, err := w.Client.CoreV1().Secrets(namespace).Create(w.t.Context(), secret, metav1.CreateOptions{})
	w.must(err)
}

func (r release) pod() v1.PodSpec {
	r.w.t.Helper()
	deployment, err := r.w.Client.AppsV1().Deployments(r.namespace).Get(r.w.t.Context(), r.name, metav1.GetOptions{})
	r.w.must(err)
	return deployment.Spec.Template.Spec
}

// start does a kubelet's work for the installed Deployment. With no container to
// put them in, the volumes go under the world's directory, and each mention of
// their paths follows. Only the token and the serving certificate come as flags.
func (r release) start() *ccm.CCM {
	r.w.t.Helper()
	container := r.pod().Containers[0]
	relocate := r.syncVolumes()
	options := ccm.Options{Kubeconfig: r.kubeconfig(), User: r.user(), Port: int(container.Ports[0].ContainerPort)}
	variables := map[string]string{}
	for _, variable := range container.Env {
		variables[variable.Name] = relocate.Replace(expand(variable.Value, variables))
		options.Env = append(options.Env, variable.Name+"="+variables[variable.Name])
	}
	for _, arg := range container.Args {
		options.Args = append(options.Args, relocate.Replace(expand(arg, variables)))
	}
	replica := r.w.startWith(options)
	r.w.must(replica.WaitReady(r.w.t.Context()))
	return replica
}

// expand treats $$ and $(NAME) as the API's documentation of a container's args says.
func expand(text string, variables map[string]string) string {
	return regexp.MustCompile(`\$\$|\$\([^)]*\)`).ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		if value, set := variables[reference[2:len(reference)-1]]; set {
			return value
		}
		return reference
	})
}

// syncVolumes creates or updates the pod's volumes, and returns what maps their paths.
func (r release) syncVolumes() *strings.Replacer {
	r.w.t.Helper()
	pod, root := r.pod(), r.name+"."+r.namespace
	paths := map[string]string{}
	var pairs []string
	for _, mount := range pod.Containers[0].VolumeMounts {
		paths[mount.Name] = mount.MountPath
		pairs = append(pairs, mount.MountPath, filepath.Join(r.w.dir, root, mount.MountPath))
	}
	relocate := strings.NewReplacer(pairs...)
	for _, volume := range pod.Volumes {
		files := r.filesOf(volume)
		for name, content := range files {
			files[name] = relocate.Replace(content)
		}
		r.w.mount(filepath.Join(root, paths[volume.Name]), files)
	}
	return relocate
}

// hostDir stands for the root of the pod's host.
func (w *world) hostDir(path string) string {
	w.t.Helper()
	dir := filepath.Join(w.dir, "host", path)
	w.must(os.MkdirAll(dir, 0o700))
	return dir
}

func (r release) filesOf(volume v1.Volume) map[string]string {
	r.w.t.Helper()
	ctx, core := r.w.t.Context(), r.w.Client.CoreV1()
	files := map[string]string{}
	var items []v1.KeyToPath
	switch {
	case volume.Secret != nil:
		secret, err := core.Secrets(r.namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		r.w.must(err)
		for key, value := range secret.Data {
			files[key] = string(value)
		}
		items = volume.Secret.Items
	case volume.ConfigMap != nil:
		configMap, err := core.ConfigMaps(r.namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		r.w.must(err)
		files, items = configMap.Data, volume.ConfigMap.Items
	case volume.HostPath != nil:
		dir := r.w.hostDir(volume.HostPath.Path)
		entries, err := os.ReadDir(dir)
		r.w.must(err)
		for _, entry := range entries {
			files[entry.Name()] = string(contentOf(r.w.t, dir, entry.Name()))
		}
	default:
		r.w.t.Fatalf("volume %s is of a kind that this kubelet lacks", volume.Name)
	}
	if len(items) == 0 {
		return files
	}
	chosen := map[string]string{}
	for _, item := range items {
		chosen[item.Path] = files[item.Key]
	}
	return chosen
}
