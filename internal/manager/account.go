package manager

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/multiccm/multiccm/sharding"
)

const (
	// provenAnnotation, on a shard's Lease, is the fingerprint of the last
	// configuration with which the shard has found a machine.
	provenAnnotation = "multiccm.io/proven-configuration"

	// fingerprintRounds makes it slow to guess a password from a fingerprint. It is OWASP's figure for PBKDF2 with SHA-256.
	fingerprintRounds = 600_000
)

// perPodVariable matches the environment variables that differ between Pods of one Deployment.
var perPodVariable = regexp.MustCompile(`^(HOSTNAME|_|PWD|OLDPWD|SHLVL|(POD|NODE|HOST)_\w+|\w+_SERVICE_(HOST|PORT\w*)|\w+_PORT(_\d+_\w+)?)=`)

// accountProof is for a backend that cannot name its account. With the wrong
// account, all machines look missing. So the shard remembers, across restarts, that
// its present configuration has shown a machine. A nil accountProof needs no proof.
type accountProof struct {
	fingerprint string
	found       atomic.Bool
}

// newAccountProof takes a hash of the shard's files. The fingerprint covers the
// environment too, since such a backend may take its credentials from any variable.
func newAccountProof(shard sharding.Name, inputs []byte) (*accountProof, error) {
	variables := slices.DeleteFunc(os.Environ(), perPodVariable.MatchString)
	slices.Sort(variables)
	key, err := pbkdf2.Key(sha256.New, string(inputs)+strings.Join(variables, "\x00"), []byte(provenAnnotation+"/"+shard), fingerprintRounds, 16)
	return &accountProof{fingerprint: hex.EncodeToString(key)}, err
}

func (p *accountProof) machineFound() {
	if p != nil {
		p.found.Store(true)
	}
}

// lacking takes the annotations of the shard's Lease.
func (p *accountProof) lacking(annotations map[string]string) bool {
	return p != nil && !p.found.Load() && annotations[provenAnnotation] != p.fingerprint
}

func (p *accountProof) publish(annotations map[string]string) {
	if p != nil && p.found.Load() {
		annotations[provenAnnotation] = p.fingerprint
	}
}
