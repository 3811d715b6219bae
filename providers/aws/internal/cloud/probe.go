package cloud

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/multiccm/multiccm/providers"
)

const (
	// noInstance is an ID that matches nothing, which keeps a probe's response small.
	noInstance  = "i-00000000000000000"
	minPageSize = 5
)

// Probe checks that the credentials can describe instances, and returns their
// scope if it is known. Once it is, that costs one call.
func (c *Cloud) Probe(ctx context.Context) (string, error) {
	s, err := c.currentSession(ctx)
	if err != nil {
		return "", err
	}
	s.askAccount(ctx, true)
	if s.scope() == "" {
		err = s.findOwner(ctx)
	} else {
		err = s.describeNothing(ctx)
	}
	if errors.Is(err, providers.ErrRejected) {
		s.forgetCredentials()
	}
	if err != nil {
		return s.scope(), err
	}
	return s.Admit()
}

// describeNothing makes the cheapest call that needs the right to describe instances.
// While a zone is down, EC2 answers only the form that names IDs.
func (s *Session) describeNothing(ctx context.Context) error {
	_, err := s.FilterInstances(ctx, FilterInstanceID, []string{noInstance})
	if !IsOutage(err) {
		return err
	}
	_, namedErr := s.NamedInstances(ctx, []string{noInstance})
	if Code(namedErr) == codeUnknownInstance {
		return nil
	}
	return err
}

// findOwner learns the account ID from the owner of any one instance.
func (s *Session) findOwner(ctx context.Context) error {
	_, err := s.ShowsAnyInstance(ctx)
	return err
}

// forgetCredentials invalidates the cached credentials, so that revoked ones are
// replaced before they expire.
func (s *Session) forgetCredentials() {
	if cache, ok := s.source.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
}
