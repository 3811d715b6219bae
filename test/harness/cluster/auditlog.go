package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// A policy cannot select by outcome, so seeing every forbidden request means
// logging every request.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
- level: None
  users: [system:apiserver]
- level: None
  nonResourceURLs: [/healthz*, /readyz*, /livez*]
- level: Request
  verbs: [create, update, patch, delete, deletecollection]
  resources:
  - {group: "", resources: [nodes, nodes/*, services, services/*, events]}
  - {group: coordination.k8s.io, resources: [leases]}
  - {group: events.k8s.io, resources: [events]}
- level: Metadata
`

// auditLog follows the log file and joins each request's stages into one entry.
// A nil auditLog is one that is turned off.
type auditLog struct {
	path string

	mu      sync.Mutex
	offset  int64
	entries []AuditEntry
	// open maps the requests that have not completed to their index in entries.
	open map[types.UID]int
}

func newAuditLog(dir string, flags *envtest.Arguments) (*auditLog, error) {
	log := &auditLog{path: filepath.Join(dir, "audit.log"), open: map[types.UID]int{}}
	policy := filepath.Join(dir, "audit-policy.yaml")
	flags.Set("audit-policy-file", policy).
		Set("audit-log-path", log.path).
		Set("audit-log-mode", "blocking").
		Set("audit-log-maxsize", "1000000") // In megabytes: never rotate.
	return log, errors.Join(os.WriteFile(policy, []byte(auditPolicy), 0o600), os.WriteFile(log.path, nil, 0o600))
}

// settled returns the requests that have arrived by now, once they have answers.
func (l *auditLog) settled(ctx context.Context) ([]AuditEntry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.read(); err != nil {
		return nil, err
	}
	arrived := len(l.entries)
	err := Poll(ctx, func(context.Context) error {
		if err := l.read(); err != nil {
			return err
		}
		for _, i := range l.open {
			if entry := l.entries[i]; i < arrived && entry.Code == 0 && entry.Verb != "watch" {
				return fmt.Errorf("still in flight: %s", entry)
			}
		}
		return nil
	})
	return slices.Clone(l.entries[:arrived]), err
}

// abandon stops waiting for the requests of an API server that was killed.
func (l *auditLog) abandon() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.read()
	clear(l.open)
	// The kill may have left half a line, to which the next server would append.
	return errors.Join(err, os.Truncate(l.path, l.offset))
}

// forget drops everything that has been logged so far.
func (l *auditLog) forget() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.read()
	l.entries = nil
	clear(l.open)
	return err
}

// read takes in the whole lines that are new.
func (l *auditLog) read() error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	reader := bufio.NewReader(file)
	for {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		var event auditv1.Event
		if err := errors.Join(err, json.Unmarshal(line, &event)); err != nil {
			return fmt.Errorf("at byte %d: %w", l.offset, err)
		}
		l.offset += int64(len(line))
		l.add(&event)
	}
}

func (l *auditLog) add(event *auditv1.Event) {
	if event.Stage == auditv1.StageRequestReceived {
		l.open[event.AuditID] = len(l.entries)
		l.entries = append(l.entries, entryOf(event))
		return
	}
	i, ok := l.open[event.AuditID]
	if !ok {
		return // It began before the last Reset.
	}
	l.entries[i] = entryOf(event)
	if event.Stage != auditv1.StageResponseStarted {
		l.entries[i].Completed = event.StageTimestamp.Time
		delete(l.open, event.AuditID)
	}
}

func entryOf(event *auditv1.Event) AuditEntry {
	entry := AuditEntry{
		User:      event.User.Username,
		UserAgent: event.UserAgent,
		Verb:      event.Verb,
		URI:       event.RequestURI,
		Received:  event.RequestReceivedTimestamp.Time,
	}
	if ref := event.ObjectRef; ref != nil {
		entry.Resource, entry.Subresource = ref.Resource, ref.Subresource
		entry.Namespace, entry.Name = ref.Namespace, ref.Name
	}
	if event.ResponseStatus != nil {
		entry.Code = int(event.ResponseStatus.Code)
	}
	if event.RequestObject != nil {
		entry.Body = event.RequestObject.Raw
	}
	return entry
}
