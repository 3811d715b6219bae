package e2e

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

const installedVersion = "v1.2.3-rc.4"

func TestAnInstalledBinaryDoesTheMainJob(t *testing.T) {
	t.Parallel()
	for name, install := range map[string]func(t *testing.T, root, dir string) (program string){
		"from make dist":                installFromDist,
		"from a clone":                  installFromClone,
		"from the Dockerfile's command": installFromDockerfile,
	} {
		t.Run(name, func(t *testing.T) {
			root, err := process.ModuleRoot()
			if err != nil {
				t.Fatal(err)
			}
			program := install(t, root, t.TempDir())

			w := newWorld(t)
			clouds := []cloud{w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")}
			foreign := w.join(cluster.NodeSpec{Name: "foreign", ProviderID: "kubemark://foreign", NotReady: true, Uninitialized: true})
			options := w.options()
			options.Program = program
			replica := w.startWith(options)
			for _, c := range clouds {
				m := w.addNode(c)
				m.terminate()
				w.setReady(false, m.Name)
				w.awaitDeleted(m.Name)
			}
			w.expectUntouched(replica, foreign)
		})
	}
}

func installFromDist(t *testing.T, root, dir string) string {
	t.Helper()
	shell(t, root, `make dist VERSION="$1" DIST="$2" PLATFORMS="$3"`, installedVersion, dir, runtime.GOOS+"/"+runtime.GOARCH)
	binary, chart := "multiccm-"+runtime.GOOS+"-"+runtime.GOARCH, "multiccm-1.2.3-rc.4.tgz"

	demo := "multiccm-demo-" + runtime.GOOS + "-" + runtime.GOARCH + ".tar.gz"

	var sums string
	for _, name := range []string{chart, demo, binary} {
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(contentOf(t, dir, name)), name)
	}
	if diff := cmp.Diff(sums, string(contentOf(t, dir, "SHA256SUMS"))); diff != "" {
		t.Errorf("SHA256SUMS (-want +got):\n%s", diff)
	}
	helm, err := process.Find("helm")
	if err != nil {
		t.Fatal(err)
	}
	if shown := shell(t, dir, `"$1" show chart "$2"`, helm, chart); !strings.Contains(shown, "appVersion: "+installedVersion+"\n") {
		t.Errorf("the packaged chart does not have appVersion %s:\n%s", installedVersion, shown)
	}
	// It gets the installed programs, so that it downloads nothing, and a go command that fails.
	tour := shell(t, dir, `tar -xzf "$1"; ln -s "$2/.tools" multiccm-demo/.tools; mkdir no-go; ln -s /bin/false no-go/go
		PATH="$PWD/no-go:$PATH" DEMO_EXIT=1 multiccm-demo/hack/demo.sh`, demo, root)
	if !strings.Contains(tour, "multiccm status shows who owns what") {
		t.Errorf("the demo of the archive says:\n%s", tour)
	}
	return expectReleaseBuild(t, filepath.Join(dir, binary))
}

// installFromClone commits the work tree to a repository of its own, so that it
// tests today's files, less those that git ignores, and writes nothing to the checkout.
func installFromClone(t *testing.T, root, dir string) string {
	t.Helper()
	shell(t, t.TempDir(), `
		unset $(git rev-parse --local-env-vars)
		export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
		git init --quiet --bare origin.git
		git --git-dir=origin.git --work-tree="$1" add --all
		git --git-dir=origin.git --work-tree="$1" -c user.name=test -c user.email=test@example.com commit --quiet --message=Snapshot
		git clone --quiet "file://$PWD/origin.git" clone
		CGO_ENABLED=0 GOBIN="$2" go -C clone install ./cmd/multiccm
		rm -rf clone origin.git`, root, dir)
	return filepath.Join(dir, "multiccm")
}

// installFromDockerfile runs the build step with no container engine. It turns
// cgo on first, as the builder image does.
func installFromDockerfile(t *testing.T, root, dir string) string {
	t.Helper()
	dockerfile := strings.ReplaceAll(string(contentOf(t, root, "Dockerfile")), "\\\n", "")
	step := regexp.MustCompile(`(?m)^RUN (.*go build .*-o )/out/(multiccm .*)$`).FindStringSubmatch(dockerfile)
	if step == nil {
		t.Fatal("the Dockerfile has no step that builds /out/multiccm")
	}
	shell(t, root, `export CGO_ENABLED=1 VERSION="$1" TARGETOS="$2" TARGETARCH="$3"; `+step[1]+`"$4"/`+step[2],
		installedVersion, runtime.GOOS, runtime.GOARCH, dir)
	return expectReleaseBuild(t, filepath.Join(dir, "multiccm"))
}

// expectReleaseBuild checks that a program knows its version and needs no C library.
func expectReleaseBuild(t *testing.T, program string) string {
	t.Helper()
	if got, want := shell(t, filepath.Dir(program), `"$1" --version`, program), "multiccm "+installedVersion+"\n"; got != want {
		t.Errorf("--version printed %q, want %q", got, want)
	}
	if runtime.GOOS != "linux" {
		return program // Go links statically only on Linux.
	}
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s needs a dynamic loader", program)
	}
	return program
}

// shell runs a script and returns its output. Unlike the harness's children it
// keeps the caller's environment, which leads Go to its caches.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-euc", script, "sh"}, args...)...)
	command.Dir = dir
	command.Env = append(command.Environ(), "MAKEFLAGS=", "AWS_EC2_METADATA_DISABLED=true")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func contentOf(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}
