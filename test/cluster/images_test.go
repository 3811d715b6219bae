package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/multiccm/multiccm/test/harness/process"
)

const (
	repository = "localhost/multiccm"
	todaysTag  = "today"
	pauseImage = "localhost/pause:1"
)

// store is where buildah keeps what it makes. Only one test uses it at a time.
var store struct {
	sync.Mutex
	dir string
	// archives has the path of each finished image, by its name.
	archives map[string]string
}

// archive returns the file of an image, and calls build to make it on first use.
func archive(t *testing.T, image string, build func()) string {
	t.Helper()
	store.Lock()
	defer store.Unlock()
	if store.dir == "" {
		store.dir = filepath.Join(os.TempDir(), "images") // It outlives this test, and run.sh removes it.
		store.archives = map[string]string{}
		writeFile(t, store.dir, "policy.json", `{"default":[{"type":"insecureAcceptAnything"}]}`)
		// buildah sets up no network here, but it does not start unless it finds netavark.
		helpers := filepath.Join(filepath.Dir(must(process.Find("buildah"))), "../lib/podman")
		writeFile(t, store.dir, "containers.conf", fmt.Sprintf("[engine]\nhelper_binaries_dir = [%q, \"/usr/lib/podman\"]\n[network]\nnetwork_config_dir = %q\n", helpers, store.dir))
		writeFile(t, store.dir, "storage.conf", fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = %q\nrunroot = %q\n", store.dir+"/root", store.dir+"/run"))
	}
	if store.archives[image] == "" {
		build()
		path := filepath.Join(store.dir, fmt.Sprint(len(store.archives), ".tar"))
		buildah(t, "push", policyFlag(), image, "docker-archive:"+path+":"+image)
		store.archives[image] = path
	}
	return store.archives[image]
}

func policyFlag() string { return "--signature-policy=" + store.dir + "/policy.json" }

func buildahEnv() []string {
	return []string{
		"BUILDAH_ISOLATION=chroot", "HOME=" + store.dir, pathWith("buildah"),
		"CONTAINERS_CONF=" + store.dir + "/containers.conf", "CONTAINERS_STORAGE_CONF=" + store.dir + "/storage.conf",
	}
}

func buildah(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, process.Options{Path: "buildah", Args: args, Env: buildahEnv()})
}

// assemble makes an image of files, which are given by their paths in it.
func assemble(t *testing.T, image string, files map[string]string, config ...string) {
	t.Helper()
	container := buildah(t, "from", policyFlag(), "scratch")
	for inside, outside := range files {
		buildah(t, "copy", "--chmod=755", container, outside, inside)
	}
	buildah(t, append(append([]string{"config"}, config...), container)...)
	buildah(t, "commit", policyFlag(), "--rm", container, image)
}

func pause(t *testing.T) string {
	t.Helper()
	return archive(t, pauseImage, func() {
		assemble(t, pauseImage, map[string]string{"/busybox": must(process.Find("busybox"))}, `--entrypoint=["/busybox", "sleep", "86400"]`)
	})
}

// imageOf wraps a program that is built already.
func imageOf(t *testing.T, image, binary, inside string, config ...string) string {
	t.Helper()
	return archive(t, image, func() {
		assemble(t, image, map[string]string{inside: binary}, append(config, fmt.Sprintf("--entrypoint=[%q]", inside))...)
	})
}

func stockAWSImage(t *testing.T) string {
	t.Helper()
	return imageOf(t, stockImage+":stock", must(process.Find("aws-cloud-controller-manager")), "/bin/aws-cloud-controller-manager")
}

// todaysImage is made by make image. The builder is a shell with this machine's Go mounted
// in, at the same paths, so that the dependencies need not be compiled again.
func todaysImage(t *testing.T) string {
	t.Helper()
	const builder, certificates = "localhost/builder:1", "/etc/ssl/certs/ca-certificates.crt"
	image := repository + ":" + todaysTag
	return archive(t, image, func() {
		config := []string{"--env=GOPROXY=off", "--env=GOTOOLCHAIN=local", "--env=TMPDIR=/var"}
		flags := []string{"--pull=never", policyFlag(), "--build-arg=BUILDER_IMAGE=" + builder}
		// By default buildah raises these limits, which root may not do everywhere.
		flags = append(flags, "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")
		for _, variable := range []string{"GOROOT", "GOMODCACHE", "GOCACHE"} {
			dir := goOutput(t, "env", variable)
			config = append(config, "--env="+variable+"="+dir)
			flags = append(flags, "--volume="+dir+":"+dir)
		}
		config = append(config, "--env=PATH=/bin:"+goOutput(t, "env", "GOROOT")+"/bin")
		assemble(t, builder, map[string]string{"/bin/sh": must(process.Find("busybox")), certificates: certificates, "/var/empty": store.dir + "/policy.json"}, config...)
		run(t, process.Options{Path: "make", Dir: "../..", Env: buildahEnv(), Args: []string{
			"image", "CONTAINER_TOOL=buildah", "IMAGE=" + image, "VERSION=" + todaysTag, "IMAGE_FLAGS=" + strings.Join(flags, " "),
		}})
	})
}
