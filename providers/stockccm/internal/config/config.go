// Package config reads the file of --stock-ccm, which says how to run a vendor's CCM.
package config

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// file is the YAML as it is written.
type file struct {
	Command       configfile.Words  `yaml:"command"`
	Env           map[string]string `yaml:"env"`
	EnvFiles      map[string]string `yaml:"envFiles"`
	Schemes       configfile.List   `yaml:"schemes"`
	LoadBalancers *bool             `yaml:"loadBalancers"`
}

// Config is a valid file.
type Config struct {
	// Command has the operator's flags, and Env is the whole environment.
	Command Command
	Env     []string

	Schemes       []string
	LoadBalancers bool

	// Secrets are the values that must not reach a log.
	Secrets []string
}

// inherited are the variables that a child gets from this process. None is a credential.
var inherited = []string{
	"PATH", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "AWS_EC2_METADATA_DISABLED",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// projectedTokens is where the kubelet puts tokens that it renews. The SDKs read those again by themselves.
const projectedTokens = "/var/run/secrets/"

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)

// Schemes returns those that a file names, as far as it can be read. They are needed
// before any shard runs. Load reports what is wrong with the file.
func Schemes(path string) []string {
	raw, _ := inputs.ReadFile(path)
	report := configfile.NewReport(path)
	var f file
	configfile.DecodeStrictYAML(report, raw, &f)
	return configfile.Schemes(report, "schemes", f.Schemes)
}

// loader holds the state of one call of Load.
type loader struct {
	opts    providers.Options
	report  *configfile.Report
	secrets []string
}

// Load reads the file, and the files that it names, so that a change of any restarts the child.
// The child also inherits ownVariables, which hold the credentials of the shard's own type.
func Load(path string, ownVariables []string, opts providers.Options) (Config, error) {
	raw, err := opts.Inputs.File(path)
	if err != nil {
		return Config{}, err
	}
	l := &loader{opts: opts, report: configfile.NewReport(path)}
	var f file
	configfile.DecodeStrictYAML(l.report, raw, &f)
	if err := l.report.Err(); err != nil {
		return Config{}, err
	}
	directory := filepath.Dir(path)
	c := Config{
		Command:       l.command(Command(f.Command)),
		Env:           l.environment(f, slices.Concat(inherited, ownVariables), directory),
		Schemes:       configfile.Schemes(l.report, "schemes", f.Schemes),
		LoadBalancers: f.LoadBalancers == nil || *f.LoadBalancers,
	}
	c.Secrets = l.secrets
	return c, l.report.Err()
}

func (l *loader) command(command Command) Command {
	if len(command) == 0 || command[0] == "" {
		l.report.Faultf("command", "is missing; it lists the path of the vendor's program, and then its flags")
		return nil
	}
	path, err := exec.LookPath(command[0])
	switch {
	case err != nil && strings.ContainsAny(command[0], " \t"):
		l.report.Faultf("command", "must be a list, with the program and each flag as an item of its own")
	case errors.Is(err, os.ErrPermission), errors.Is(err, syscall.EISDIR):
		l.report.Faultf("command", "%s is not executable", command[0])
	case err != nil:
		// An init container or a package may be about to put it there.
		l.report.Faultf("command", "%s does not exist; %w", command[0], providers.ErrTryAgain)
	}
	command = append(Command{path}, command[1:]...)
	for _, conflict := range command.conflicts() {
		l.report.Faultf("command", "%s", conflict)
	}

	if _, given := command.Flag("cluster-name"); !given {
		command = append(command, "--cluster-name="+l.opts.ClusterName)
	}
	cloudConfig, given := command.Flag("cloud-config")
	if !given && l.opts.ConfigPath != "" {
		cloudConfig = l.opts.ConfigPath
		command = append(command, "--cloud-config="+cloudConfig)
	}
	if cloudConfig != "" {
		content, err := l.opts.Inputs.File(cloudConfig)
		if err != nil {
			l.report.Faultf("command", "--cloud-config: %w", err)
		}
		l.secrets = append(l.secrets, secretsIn(string(content))...)
	}
	l.secrets = append(l.secrets, secretsIn(strings.Join(command, "\n"))...)
	return command
}

func (l *loader) environment(f file, toInherit []string, directory string) []string {
	variables := map[string]string{}
	for _, name := range toInherit {
		if value, set := os.LookupEnv(name); set {
			variables[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		value := f.Env[name]
		variables[name] = value
		if filepath.IsAbs(value) && !strings.HasPrefix(value, projectedTokens) {
			// It may be no file at all, which is for the child to judge.
			content, _ := l.opts.Inputs.File(value)
			l.secrets = append(l.secrets, secretsIn(string(content))...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.EnvFiles)) {
		if _, twice := f.Env[name]; twice {
			l.report.Faultf("envFiles", "%s is in env too", name)
		}
		variables[name] = l.readValue(directory, f.EnvFiles[name])
	}

	var env []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !variableName.MatchString(name) || strings.Contains(variables[name], "\x00") {
			l.report.Faultf("env", "each entry of env and envFiles must be NAME: VALUE, where the name has only letters, digits and _")
		}
		env = append(env, name+"="+variables[name])
	}
	l.secrets = append(l.secrets, secretsIn(strings.Join(env, "\n"))...)
	return env
}

// readValue returns the text of one of envFiles, which counts as a secret.
func (l *loader) readValue(directory, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(directory, path)
	}
	content, err := l.opts.Inputs.File(path)
	if err != nil {
		l.report.Faultf("envFiles", "%w", err)
	}
	text, err := inputs.Text(content)
	if err != nil {
		l.report.Faultf("envFiles", "%s: %w", path, err)
	}
	l.secrets = append(l.secrets, strings.Fields(text)...)
	return inputs.TrimLineEnd(text)
}
