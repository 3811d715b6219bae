// Package inputs reads the files and Secrets that a backend is built from, and
// tells when they have changed.
package inputs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/providers"
)

const secretTimeout = 10 * time.Second

// Tracker implements providers.Inputs for one call of Type.New.
//
// It finds changes by reading everything again and comparing content. That works
// however a file was replaced, and needs only the verb get on a Secret.
type Tracker struct {
	secrets coreclient.SecretsGetter

	mu      sync.Mutex
	sources []source
	named   []types.NamespacedName
	size    int // of all that was read, in bytes
}

var _ providers.Inputs = (*Tracker)(nil)

type content = map[string][]byte

type source struct {
	read func(context.Context) (content, error)
	sum  digest
}

type digest [sha256.Size]byte

// NewTracker returns a Tracker that has read nothing.
func NewTracker(secrets coreclient.SecretsGetter) *Tracker { return &Tracker{secrets: secrets} }

// File implements providers.Inputs.
func (t *Tracker) File(path string) ([]byte, error) {
	files, err := t.track(context.Background(), path, func(context.Context) (content, error) {
		data, err := ReadFile(path)
		return content{path: data}, err
	})
	return files[path], err
}

// Directory implements providers.Inputs.
func (t *Tracker) Directory(path string) (map[string][]byte, error) {
	return t.track(context.Background(), path, func(context.Context) (content, error) { return ReadDirectory(path) })
}

// Secret implements providers.Inputs.
func (t *Tracker) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	t.mu.Lock()
	t.named = append(t.named, types.NamespacedName{Namespace: namespace, Name: name})
	t.mu.Unlock()
	return t.track(ctx, "Secret "+namespace+"/"+name, func(ctx context.Context) (content, error) {
		ctx, cancel := context.WithTimeout(ctx, secretTimeout)
		defer cancel()
		secret, err := t.secrets.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case err == nil && len(secret.Data) > maxKeys:
			return nil, fmt.Errorf("Secret %s/%s %w", namespace, name, LimitError(maxKeys, "keys"))
		case err == nil:
			return secret.Data, nil
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
			return nil, err
		}
		return nil, outageError{err}
	})
}

// Secrets returns the names of the Secrets that the backend has asked for.
func (t *Tracker) Secrets() []types.NamespacedName {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.named)
}

// Digest returns a hash of all that has been read. It may be of secrets, so it must
// not be published as it is.
func (t *Tracker) Digest() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	hash := sha256.New()
	for _, s := range t.sources {
		hash.Write(s.sum[:])
	}
	return hash.Sum(nil)
}

// outageError is a failure to reach the API server. It does not count as a change
// of the Secret, so an outage reloads nothing.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// track reads an input, and remembers how to read it again.
func (t *Tracker) track(ctx context.Context, name string, read func(context.Context) (content, error)) (content, error) {
	if err := t.checkLimits(); err != nil {
		return nil, fmt.Errorf("reading %s %w for all files and Secrets of a shard", name, err)
	}
	files, err := read(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sources = append(t.sources, source{read: read, sum: digestOf(files, err)})
	for _, data := range files {
		t.size += len(data)
	}
	return files, err
}

func (t *Tracker) checkLimits() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(t.sources) >= maxReads:
		return LimitError(maxReads, "reads")
	case t.size >= maxReadSize:
		return SizeError(maxReadSize)
	}
	return nil
}

// Changed reports whether any input differs from when it was last read, here or
// by the backend.
func (t *Tracker) Changed(ctx context.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed := false
	for i := range t.sources {
		s := &t.sources[i]
		files, err := s.read(ctx)
		if errors.As(err, new(outageError)) {
			continue
		}
		sum := digestOf(files, err)
		changed = changed || sum != s.sum
		s.sum = sum
	}
	return changed
}

func digestOf(files content, err error) digest {
	if err != nil {
		return sha256.Sum256([]byte("error " + err.Error()))
	}
	var listing []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		listing = fmt.Appendf(listing, "%q %x\n", name, sha256.Sum256(files[name]))
	}
	return sha256.Sum256(listing)
}
